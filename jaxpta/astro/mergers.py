"""From pairs of galaxies to the merger rate of black holes, as a weighted set of nodes."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxpta.astro import cosmology, delay
from jaxpta.astro.physics import LN10, Parameters, Physics
from jaxpta.elementary import log
from jaxpta.errors import require_float64

CHIRP_MASSES = (5.0, 11.0)
LAST_MERGER = 1.5


class Grid(NamedTuple):
    """Nodes in galaxy mass, mass ratio, redshift, the black holes' mass ratio, and chirp mass."""

    masses: int = 20
    ratios: int = 4
    redshifts: int = 5
    scatters: int = 4
    chirp_masses: int = 96


PAPER, DEFAULT_GRID = Physics(), Grid()


def _legendre(low: Array, high: Array, count: int) -> tuple[Array, Array]:
    """Nodes and weights, along a new first axis."""
    rule = np.polynomial.legendre.leggauss(count)
    nodes, weights = (part.reshape(-1, *[1] * jnp.ndim(low)) for part in rule)
    return low + (high - low) * (nodes + 1) / 2, (high - low) * weights / 2


def _merger_time(p: Parameters, physics: Physics, *arguments: Array) -> Array:
    """With the shape of all its arguments, even if a user's relation ignores some."""
    shape = jnp.broadcast_shapes(*map(jnp.shape, arguments))
    return jnp.broadcast_to(physics.merger_time(p, *arguments), shape)


class Pairs(NamedTuple):
    """Nodes that cover the pairs of galaxies which merge, with their weights in log10 M and q."""

    log10_mass: Float[Array, " pair"]
    ratio: Float[Array, " pair"]
    weights: Float[Array, " pair"]

    @classmethod
    def of(cls, p: Parameters, physics: Physics, grid: Grid) -> Pairs:
        require_float64()
        time = partial(_merger_time, p, physics)
        log_ratio, ratio_weights = _legendre(*delay.live_ratios(time), grid.ratios)
        ratio = jnp.exp(log_ratio)
        log10_mass, weights = _legendre(*delay.live_masses(time, ratio), grid.masses)
        fields = jnp.broadcast_arrays(log10_mass, ratio, weights * ratio_weights * ratio)
        return cls(*(field.ravel() for field in fields))

    def delay(self, p: Parameters, physics: Physics) -> partial:
        return partial(_merger_time, p, physics, self.log10_mass, self.ratio)

    def mergers_per_redshift(self, p: Parameters, physics: Physics, redshift: Array) -> Array:
        """Per Mpc^3 and unit redshift of the merger, of the pairs seen at `redshift`. Eq. 5."""
        galaxies = physics.mass_function(p, self.log10_mass, redshift) * self.weights
        pairs = galaxies * physics.pair_fraction(p, self.log10_mass, self.ratio, redshift)
        return pairs * cosmology.time_per_redshift(redshift) / self.delay(p, physics)(redshift)

    def mergers_at(
        self, p: Parameters, physics: Physics, merged: Float[Array, " redshift"]
    ) -> Float[Array, "redshift pair"]:
        """Per Mpc^3 and unit redshift, at these redshifts of the merger."""
        merged = 1.0 * merged[:, None]
        y, found = delay.pair_redshifts(self.delay(p, physics), merged)
        rates = self.mergers_per_redshift(p, physics, jnp.exp(y) - 1)
        return rates * (found & (merged >= 0) & (merged <= LAST_MERGER))

    def history(
        self, p: Parameters, physics: Physics, grid: Grid
    ) -> tuple[Float[Array, "redshift pair"], Float[Array, "redshift pair"]]:
        """Nodes in the redshift of the merger, and the mergers per Mpc^3 that each stands for.

        The integral runs over the pair's redshift, between limits that hold the stalling edge. A
        mask would lose that edge's derivative.
        """
        time = self.delay(p, physics)
        low, high = delay.pair_redshifts(time, jnp.array([[0.0], [LAST_MERGER]]))[0]
        y, weights = _legendre(low, high, grid.redshifts)
        epoch, fall = delay.merger_epoch(time, y)
        # A stalled pair has no weight, but its epoch can lie far in the future.
        merged = cosmology.redshift_at(jnp.where(high > low, epoch, 1.0))
        weights *= fall / cosmology.time_per_redshift(merged)
        return merged, weights * self.mergers_per_redshift(p, physics, jnp.exp(y) - 1)

    def chirp_densities(self, p: Parameters, physics: Physics, grid: Grid, at: ArrayLike) -> Array:
        """For each pair, along a new last axis, the density of its log10 chirp mass."""
        means, weights, width = self.chirp_masses(p, physics, grid)
        return (norm.pdf(jnp.asarray(at)[..., None, None], means, width) * weights).sum(-2)

    def chirp_masses(
        self, p: Parameters, physics: Physics, grid: Grid
    ) -> tuple[Float[Array, "scatter pair"], Float[np.ndarray, "scatter 1"], Array]:
        """Each pair's log10 chirp mass as a mixture of normals: their means, weights and width.

        The mean `S` and the difference `D` of the two scattered log10 masses are independent, and
        `log10 Mc = S - 0.2 log10(2 cosh(D ln(10) / 2))`.
        """
        galaxies = jnp.stack([self.log10_mass, self.log10_mass + jnp.log10(self.ratio)])
        first, second = physics.black_hole_mass(p, physics.bulge_mass(p, galaxies))
        nodes, weights = np.polynomial.hermite_e.hermegauss(grid.scatters)
        root = jnp.exp(LN10 / 2 * (first - second + math.sqrt(2) * p.epsilon * nodes[:, None]))
        means = (first + second) / 2 - 0.2 / LN10 * log(root + 1 / root)
        return means, weights[:, None] / weights.sum(), p.epsilon / math.sqrt(2)


@partial(jax.jit, static_argnames=("physics", "grid"))
def mergers_by_mass(
    log10_chirp: ArrayLike,
    parameters: Parameters,
    physics: Physics = PAPER,
    grid: Grid = DEFAULT_GRID,
) -> Array:
    """Mergers per Mpc^3 and per decade of chirp mass, over all redshifts."""
    pairs = Pairs.of(parameters, physics, grid)
    densities = pairs.chirp_densities(parameters, physics, grid, log10_chirp)
    return densities @ pairs.history(parameters, physics, grid)[1].sum(0)


@partial(jax.jit, static_argnames=("physics", "grid"))
def mergers_by_redshift(
    redshift: ArrayLike, parameters: Parameters, physics: Physics = PAPER, grid: Grid = DEFAULT_GRID
) -> Array:
    """Mergers per Mpc^3 and unit of their redshift, over all chirp masses."""
    pairs, merged = Pairs.of(parameters, physics, grid), jnp.asarray(redshift)
    means, weights, width = pairs.chirp_masses(parameters, physics, grid)
    low, high = (norm.cdf(edge, means, width) for edge in CHIRP_MASSES)
    rates = pairs.mergers_at(parameters, physics, merged.ravel())
    return (rates @ (weights * (high - low)).sum(0)).reshape(merged.shape)


@partial(jax.jit, static_argnames=("physics", "grid"))
def mergers_by_mass_and_redshift(
    log10_chirp: Float[ArrayLike, " mass"],
    redshift: Float[ArrayLike, " redshift"],
    parameters: Parameters,
    physics: Physics = PAPER,
    grid: Grid = DEFAULT_GRID,
) -> Float[Array, "mass redshift"]:
    """Mergers per Mpc^3, per decade of chirp mass and per unit of their redshift."""
    pairs = Pairs.of(parameters, physics, grid)
    rates = pairs.mergers_at(parameters, physics, jnp.asarray(redshift))
    return pairs.chirp_densities(parameters, physics, grid, log10_chirp) @ rates.T
