"""Antenna patterns, correlations between pulsars, scrambled skies, and how alike two skies are."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from jaxpta.elementary import log

Positions = Float[Array | np.ndarray, "pulsar 3"]
Correlation = Float[Array, "pulsar pulsar"]


def hellings_downs_curve(cosine: Array | np.ndarray) -> Array:
    """Correlation of an isotropic background between two distinct pulsars at `cos(angle)`.

    It is 1/2 at zero angle. Cornish & Sampson (2016), eq. 1.
    """
    x = (1 - jnp.asarray(cosine)) / 2
    # x ln x vanishes at 0, and the inner `where` keeps its gradient finite there.
    return 0.5 - x / 4 + 1.5 * x * log(jnp.where(x > 0, x, 1.0))


def hellings_downs(positions: Positions) -> Correlation:
    """Correlation of an isotropic background between pulsars at unit vectors `positions`.

    The diagonal is 1, half of it from the pulsar term.
    """
    identity = jnp.eye(len(positions), dtype=bool)
    return jnp.where(identity, 1.0, hellings_downs_curve(dipole(positions)))


def pair_correlations(positions: Float[Array, "3 pulsar sky"]) -> Float[Array, "pair sky"]:
    """The upper triangle of `hellings_downs`, for skies along the last axis, which vectorises."""
    a, b = np.triu_indices(positions.shape[1], 1)
    x, y, z = (axis[a] * axis[b] for axis in positions)
    return hellings_downs_curve(x + y + z)


def uncorrelated(positions: Positions) -> Correlation:
    """The same spectrum in every pulsar, and no cross terms (CURN)."""
    return jnp.eye(len(positions))


def monopole(positions: Positions) -> Correlation:
    """The same delay in every pulsar, as from a clock error."""
    return jnp.ones((len(positions), len(positions)))


def dipole(positions: Positions) -> Correlation:
    """The cosine of each pair's angle, as from an error in the solar-system ephemeris."""
    return jnp.asarray(positions) @ positions.T


PATTERNS: dict[str, Callable[[Positions], Correlation]] = {
    "hd": hellings_downs,
    "curn": uncorrelated,
    "monopole": monopole,
    "dipole": dipole,
}


def off_diagonal(
    correlation: Float[Array | np.ndarray, "*batch p p"],
) -> Float[Array, "*batch p p"]:
    """The cross terms alone."""
    return jnp.where(jnp.eye(correlation.shape[-1], dtype=bool), 0.0, correlation)


def unit_vectors(ascension: ArrayLike, declination: ArrayLike) -> np.ndarray:
    """Equatorial directions along a new last axis, from angles in radians."""
    around, up = np.asarray(ascension, dtype=float), np.asarray(declination, dtype=float)
    parts = np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)


def wave_frames(
    ascension: np.ndarray, declination: np.ndarray, polarisation: np.ndarray
) -> Float[np.ndarray, "3 3 source"]:
    """The direction to each source, and the two axes of its wave's plus polarisation.

    At a `polarisation` angle of 0, the axes point west and north.
    """
    west = unit_vectors(ascension - np.pi / 2, 0.0)
    north = np.cross(west, towards := unit_vectors(ascension, declination))
    cosine, sine = np.cos(polarisation)[:, None], np.sin(polarisation)[:, None]
    return np.stack([towards, cosine * west + sine * north, cosine * north - sine * west]).mT


def antenna_patterns(
    frames: Float[Array, "3 3 source"], position: Float[Array, "3"]
) -> tuple[Array, Array, Array]:
    """A pulsar's response to the plus and cross polarisations, and `1 - cos` of its angle from each
    source. A source right behind the pulsar leaves no trace."""
    along, first, second = (
        x * position[0] + y * position[1] + z * position[2] for x, y, z in frames
    )
    lag = jnp.maximum(1 - along, 1e-15)
    return (first**2 - second**2) / (2 * lag), first * second / lag, lag


def random_positions(key: PRNGKeyArray, count: int) -> Positions:
    """Unit vectors, uniform on the sky: one scramble of an array of `count` pulsars."""
    vectors = jax.random.normal(key, (count, 3))
    return vectors / jnp.linalg.norm(vectors, axis=-1, keepdims=True)


def match(first: Correlation, second: Correlation, weights: Any = 1.0) -> Float[Array, ""]:
    """Cornish & Sampson's M: the cosine between two correlation matrices.

    `weights`, one for each pair of pulsars, give the noise-weighted match of their eq. 7.
    """
    lengths = (weights * first**2).sum(), (weights * second**2).sum()
    return (weights * first * second).sum() / jnp.sqrt(lengths[0]) / jnp.sqrt(lengths[1])


def cross_match(first: Correlation, second: Correlation, weights: Any = 1.0) -> Float[Array, ""]:
    """Cornish & Sampson's M-bar: the match of the cross terms alone."""
    return match(off_diagonal(first), off_diagonal(second), weights)
