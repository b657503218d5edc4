"""The optimal statistic taken apart: by correlation pattern, by frequency, and by angle.

Each part is a quadratic form `x' B x`. Its variance under Hellings-Downs correlations holds the
covariance between all pairs of pulsars: `2 tr(B S B S)`, with `S = W + W G W`. Random vectors give
those traces without forming `S`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta import sky
from jaxpta.inference.whitening import Whitened
from jaxpta.running import parallel_map, worker_jit
from jaxpta.significance.optimal import angle_bins

PATTERNS = ("hd", "monopole", "dipole")
_MOST_BINS, _VECTORS = 32, 2048


class Parts(NamedTuple):
    """Estimates, one for each part, as means over draws of the noise.

    `error` holds for uncorrelated pulsars, and `correlated_error` if the common process is a
    Hellings-Downs background. Both include the scatter over the draws. `snr` is against no
    correlations, and `snr_sd` is its spread over the draws.
    """

    value: np.ndarray
    error: np.ndarray
    correlated_error: np.ndarray
    snr: np.ndarray
    snr_sd: np.ndarray


class Components(NamedTuple):
    """`patterns` are the `A^2` of `PATTERNS`, fitted together. `spectrum` is each bin's
    correlated variance in s^2. `covariance` is that of the correlations in bins of angle."""

    patterns: Parts
    spectrum: Parts
    covariance: np.ndarray


@worker_jit
def _forms(draw: Whitened, crosses: Array, masks: Array, keys: PRNGKeyArray) -> tuple[Array, ...]:
    """For `B = cross * mask`, with the true sky first: `x'Bx`, and its covariance under HD.
    Then the pair weights; and each bin's response to the whole spectrum, and to its own power."""
    modes, weigh, true = draw.modes, draw.modes.weigher(), crosses[0]
    x, masks = modes.projection(), masks[:, None]

    def add(total: Array, key: PRNGKeyArray) -> tuple[Array, None]:
        noise = modes.noise(key)
        left = masks * (crosses @ (noise + weigh((true @ noise)[None])[0]))
        right = weigh(masks * (crosses @ noise))
        right += weigh(true @ right)
        return total + lax.collapse(left, 1) @ lax.collapse(right, 1).T, None

    traces = lax.scan(add, jnp.zeros((len(crosses),) * 2), keys)[0] / len(keys)
    w = modes.information(2 * _MOST_BINS)
    overlaps = (w * jnp.tensordot(true**2, w, 1)).sum(0)
    overlaps = overlaps.reshape(len(overlaps) // 2, 2, -1, 2).sum((1, 3))
    forms = (masks * (crosses @ x) * x).sum((1, 2))
    return forms, traces + traces.T, draw.pair_weights, overlaps.sum(1), jnp.diagonal(overlaps)


def _parts(values: np.ndarray, null: np.ndarray, correlated: np.ndarray) -> Parts:
    """From (draw, part) estimates and their two variances."""
    if_null, if_correlated = (np.sqrt(own.mean(0) + values.var(0)) for own in (null, correlated))
    snr = values / np.sqrt(null)
    return Parts(values.mean(0), if_null, if_correlated, snr.mean(0), snr.std(0))


def components(
    draws: Sequence[Whitened],
    squares: Float[np.ndarray, " draw"],
    variances: Float[np.ndarray, "draw bin"],
    positions: np.ndarray,
    rng: np.random.Generator,
) -> Components:
    """From draws with equally many bins, and the `A^2` and `variances` of their common process."""
    pairs, _, angles = angle_bins(positions)
    names = PATTERNS if len(angles) >= len(PATTERNS) else PATTERNS[:1]
    patterns = np.array([sky.off_diagonal(sky.PATTERNS[name](positions)) for name in names])
    rings = np.zeros((angles.max() + 1, *patterns.shape[1:]))
    rings[angles, *pairs] = rings[angles, *pairs[::-1]] = 1.0
    columns = draws[0].modes.projection().shape[1]
    bins = min(_MOST_BINS, columns // 2)
    crosses = np.concatenate([patterns, rings, [patterns[0]] * bins])
    masks = np.ones((len(crosses), columns))
    masks[-bins:] = np.eye(bins, columns // 2).repeat(2, axis=1)
    keys = jax.random.split(
        jax.random.key(rng.integers(2**63)), (len(draws), -(-_VECTORS // len(draws)))
    )
    shared = jax.device_put((crosses, masks))
    found = parallel_map(lambda i: _forms(draws[i], *shared, keys[i]), range(len(draws)))
    forms, covariances, weights, responses, own = map(np.array, zip(*found, strict=True))

    count, ring = len(names), slice(len(names), -bins)
    fisher = np.tensordot(weights, patterns[:, None] * patterns, ((1, 2), (2, 3)))
    solve = np.linalg.pinv(fisher, hermitian=True) * squares[:, None, None]
    fitted = _parts(
        np.einsum("dij,dj->di", solve, forms[:, :count]),
        2 * squares[:, None] * np.einsum("dii->di", solve),
        np.einsum("dij,djk,dik->di", solve, covariances[:, :count, :count], solve),
    )
    unit = variances[:, :bins] / responses
    spectrum = _parts(
        unit * forms[:, -bins:],
        2 * unit**2 * own,
        unit**2 * np.einsum("dii->di", covariances)[:, -bins:],
    )
    # Draws count by their weight, as in the binned correlations themselves.
    totals = np.tensordot(weights, rings, ((1, 2), (1, 2)))
    mean, centre = totals.mean(0), forms[:, ring].sum(0) / totals.sum(0)
    misses = (forms[:, ring] - centre * totals) / np.sqrt(totals * mean)
    covariance = covariances[:, ring, ring].mean(0) / np.outer(mean, mean)
    return Components(fitted, spectrum, covariance + misses.T @ misses / len(draws))
