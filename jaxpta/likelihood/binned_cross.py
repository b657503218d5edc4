"""Cross terms of evenly sampled data: one small matrix for each frequency bin.

With each pulsar whitened, bin `k` has the covariance `A_k = I + sum of s_k G s_k` over the common
processes. The sines share one timing parameter for each pulsar, and the cosines another, with unit
columns `q`. Integrating them out couples the bins through `T = I + sum of q_k (A_k^-1 - I) q_k`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxpta import packed
from jaxpta.linalg import diagonal, inverse_factor

# A CPU takes enough bins at once to fill its vector registers, and few enough to stay in cache:
# at least this many, and more while their square matrices hold fewer than these many numbers.
_FEWEST_LANES, _TILE_NUMBERS, _GRADIENT_TILE_NUMBERS = 32, 16_000, 120_000


class Bins(NamedTuple):
    """`s`, the whitened data with the timing fit taken off, `q`, and each bin's number of data.

    Bins that are left out have no cross terms.
    """

    scales: Float[Array, "process pulsar bin"]
    data: Float[Array, "2 pulsar bin"]
    timing: Float[Array, "2 pulsar bin"]
    counts: Float[Array, " bin"]


class _Solved(NamedTuple):
    """The two terms; `A^-1 - I`; the timing parameters' new fit, and its covariance `T^-1`."""

    gain: Float[Array, ""]
    log_det: Float[Array, ""]
    changes: Float[Array, "tile pulsar half lane"]
    fit: Float[Array, "2 pulsar"]
    covariance: Float[Array, "2 pulsar pulsar"]


def _lanes(numbers: int, pulsars: int, bins: int) -> int:
    fitting = 2 ** max(numbers // pulsars**2, _FEWEST_LANES).bit_length() // 2
    return min(fitting, bins)


def _solve(bins: Bins, crosses: Array, lanes: int) -> _Solved:
    identity = packed.identity(crosses.shape[-1])
    patterns = [packed.pack(cross)[..., None] for cross in crosses]

    def tiled(field: Array) -> Array:
        field = jnp.pad(field, [(0, 0)] * (field.ndim - 1) + [(0, -field.shape[-1] % lanes)])
        return jnp.moveaxis(field.reshape(*field.shape[:-1], -1, lanes), -2, 0)

    def add(sums: list[Array], tile: Bins) -> tuple[list[Array], tuple[Array, Array, Array]]:
        terms = (
            packed.outer(s) * pattern for s, pattern in zip(tile.scales, patterns, strict=True)
        )
        inverse, log_dets = packed.invert(sum(terms, jnp.asarray(identity)))
        change = inverse - identity
        sums = [
            total + packed.outer(q) * change for total, q in zip(sums, tile.timing, strict=True)
        ]
        return sums, (packed.multiply(change, tile.data), log_dets, change)

    tiles, empty = Bins(*map(tiled, bins)), jnp.zeros((*identity.shape[:2], lanes))
    sums, by_tile = lax.scan(add, [empty, empty], tiles)
    shifts, log_dets, changes = by_tile
    root = inverse_factor(jnp.stack([packed.unpack(s.sum(-1) + identity[..., 0]) for s in sums]))
    covariance, pull = root.mT @ root, (tiles.timing * shifts).sum(0).sum(-1)
    fit = (covariance * pull[:, None]).sum(-1)
    gain = jnp.vdot(fit, pull) - jnp.vdot(tiles.data, shifts)
    log_det = jnp.vdot(tiles.counts, log_dets) - 2 * jnp.log(diagonal(root)).sum()
    return _Solved(gain, log_det, changes, fit, covariance)


def _for_each_platform(function: Callable[[Bins, Array, int], Any]) -> Callable[[Bins, Array], Any]:
    """A CPU goes tile by tile, also through chains and skies; an accelerator takes all at once."""

    def chosen(bins: Bins, crosses: Array) -> Any:
        count = len(bins.counts)
        lanes = _lanes(_TILE_NUMBERS, crosses.shape[-1], count)
        return lax.platform_dependent(
            bins,
            crosses,
            cpu=jax.custom_batching.sequential_vmap(lambda b, c: function(b, c, lanes)),
            default=lambda b, c: function(b, c, count),
        )

    return chosen


@_for_each_platform
def log_determinant(
    bins: Bins, crosses: Float[Array, "process pulsar pulsar"], lanes: int
) -> Array:
    """`ln det(I + M)`."""
    return _solve(bins, crosses, lanes).log_det


def turned_log_determinant(
    bins: Bins, cross: Float[Array, "pulsar pulsar"], turns: Float[Array, "pulsar bin 2"]
) -> Array:
    """The same with shifted phases. They leave `A_k` alone, and mix the two timing parameters."""
    (scales,), size = bins.scales.mT, len(cross)
    root = inverse_factor(scales[:, :, None] * cross * scales[:, None] + jnp.eye(size))
    cosine, sine = turns[:, : len(scales)].T
    rotation = jnp.array([[cosine, -sine], [sine, cosine]])
    timing, changes = rotation * bins.timing.mT, root.mT @ root - jnp.eye(size)
    coupling = jnp.einsum("imka,kab,inkb->manb", timing, changes, timing).reshape(2 * size, -1)
    last = inverse_factor(coupling + jnp.eye(2 * size))
    return -2 * (bins.counts @ jnp.log(diagonal(root)).sum(-1) + jnp.log(diagonal(last)).sum())


@_for_each_platform
def _ratio(bins: Bins, crosses: Array, lanes: int) -> Array:
    solved = _solve(bins, crosses, lanes)
    return (solved.gain - solved.log_det) / 2


@_for_each_platform
def _ratio_and_slopes(bins: Bins, crosses: Array, lanes: int) -> tuple[Array, tuple[Array, ...]]:
    solved, size = _solve(bins, crosses, lanes), crosses.shape[-1]

    def slopes(arguments: tuple[Array, Bins]) -> tuple[Array, ...]:
        change, (scales, data, timing, count) = packed.unpack(arguments[0]), arguments[1]
        inverse, left = change + jnp.eye(size), data - timing * solved.fit
        shift = left @ change
        spread = sum(q[:, None] * c * q for q, c in zip(timing, solved.covariance, strict=True))
        # Twice the derivative with respect to A.
        slope = inverse @ spread @ inverse - count * inverse
        slope += sum(column[:, None] * column for column in left + shift)
        pairs = zip(solved.covariance, timing, strict=True)
        return (
            jnp.stack([(slope * g * s).sum(-1) for g, s in zip(crosses, scales, strict=True)]),
            -shift,
            solved.fit * shift - jnp.stack([(change * c * q).sum(-1) for c, q in pairs]),
        )

    changes = lax.collapse(jnp.moveaxis(solved.changes, -1, 1), 0, 2)[: len(bins.counts)]
    by_bin = jax.tree.map(partial(jnp.moveaxis, source=-1, destination=0), bins)
    batch = max(lanes, _lanes(_GRADIENT_TILE_NUMBERS, size, len(bins.counts)))
    found = lax.map(slopes, (changes, by_bin), batch_size=batch)
    return (solved.gain - solved.log_det) / 2, tuple(jnp.moveaxis(part, 0, -1) for part in found)


@jax.custom_jvp
def log_likelihood_ratio(
    bins: Bins, crosses: Float[Array, "process pulsar pulsar"]
) -> Float[Array, ""]:
    """ln L with cross terms minus ln L without, exactly. `crosses` count as constants."""
    return _ratio(bins, crosses)


@log_likelihood_ratio.defjvp
def _(primals: tuple[Bins, Array], tangents: tuple[Bins, Array]) -> tuple[Array, Array]:
    value, slopes = _ratio_and_slopes(*primals)
    return value, sum(map(jnp.vdot, slopes, tangents[0][:-1], strict=True), jnp.zeros(()))
