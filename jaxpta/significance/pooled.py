"""The noise-marginalised optimal statistic of any false sky, at the cost of one draw of the noise.

Each draw is scaled so that the true sky's statistic has unit variance, and the numerator and the
variance are then averaged over the draws. For the true sky that is the mean S/N.

A bin's sine and cosine are one complex number `z`, and `W z = A z + B conj(z)`. Shifted phases turn
`A_kl` by their difference and `B_kl` by their sum. These are the entries; only `A_kk` is steady.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Complex, Float, Int

from jaxpta import sky
from jaxpta.devices import at_once, over_rows
from jaxpta.elementary import cosine_and_sine
from jaxpta.inference.whitening import Whitened, Whitener
from jaxpta.significance.families import Family, Keys

_MOST_BINS, _LANES, _SCORED_DRAWS, _BATCH = 32, 64, 16, 128
# The weakest entries are left out, up to this relative rms error in the variance.
_ERROR = 2e-3


class Pooled(NamedTuple):
    """Means over the draws, for each pair of pulsars. An entry has bins `k`, `l` and a sign."""

    products: Complex[Array, "bin pulsar pulsar"]
    weights: Float[Array, "pulsar pulsar"]
    steady: Float[Array, "pulsar pulsar"]
    entries: Complex[Array, "entry pulsar pulsar"]
    labels: Int[Array, "3 entry"]


@jax.jit
def _scaled(draw: Whitened, cross: Array, labels: Array) -> tuple[Array, ...]:
    """Each pulsar's `z`, `A_kk` and entries, and the pair weights."""
    modes, scale = draw.modes, (2 * (cross**2 * draw.pair_weights).sum()) ** -0.5
    x, diagonal, w = modes.projection(), modes.diagonal(), modes.information(2 * _MOST_BINS)
    first, second, sign = labels
    (ss, sc), (cs, cc) = [[w[:, 2 * first + i, 2 * second + j] for j in (0, 1)] for i in (0, 1)]
    entries = (ss - sign * cc + 1j * (cs + sign * sc)) * jnp.where(first == second, 0.5, 1) ** 0.5
    steady = (diagonal[:, ::2] + diagonal[:, 1::2]) * 0.5**0.5
    z = (x[:, ::2] + 1j * x[:, 1::2]) * scale**0.5
    return z, scale * steady, scale * entries, scale**2 * draw.pair_weights


def _strong_labels(draws: Sequence[Whitened], cross: Array) -> np.ndarray:
    bins = min(_MOST_BINS, draws[0].modes.projection().shape[1] // 2)
    labels = np.array(
        [(k, m, sign) for m in range(bins) for k in range(m + 1) for sign in (1, -1)[: 1 + (k < m)]]
    ).T
    _, steady, entries, _ = zip(*(_scaled(draw, cross, labels) for draw in draws), strict=True)

    def over_pairs(values: np.ndarray) -> np.ndarray:
        return values.sum(-2) ** 2 - (values**2).sum(-2)

    total = np.mean([over_pairs(np.asarray(part)).sum() for part in steady])
    variances = over_pairs(np.mean(np.abs(entries) ** 2, axis=0)) / total**2
    order = np.argsort(variances)
    count = max(1, int((variances[order].cumsum() > _ERROR**2 / 4).sum()))
    return labels[:, order[::-1][: -(-count // 8) * 8]]


def pool(whiten: Whitener, draws: np.ndarray) -> Pooled:
    """From these draws of the uncorrelated model."""
    cross, bins = jnp.asarray(whiten.model.cross[0]), max(map(whiten.bins, draws))
    labels = _strong_labels(list(map(whiten, draws[:: -(-len(draws) // _SCORED_DRAWS)])), cross)

    def scaled(values: np.ndarray) -> list[np.ndarray]:
        z, steady, *rest = map(np.asarray, _scaled(whiten(values), cross, labels))
        return [*(np.pad(part, ((0, 0), (0, bins - part.shape[1]))) for part in (z, steady)), *rest]

    def pairs(values: np.ndarray) -> np.ndarray:
        values = np.ascontiguousarray(values.T)
        return values @ values.conj().mT

    sums: Any = [0.0] * 4
    for start in range(0, len(draws), _BATCH):
        found = map(scaled, draws[start : start + _BATCH])
        z, steady, entries, weights = map(np.array, zip(*found, strict=True))
        parts = pairs(z), weights.sum(0), pairs(steady).sum(0), pairs(entries)
        sums = [total + part / len(draws) for total, part in zip(sums, parts, strict=True)]
    return Pooled(*jax.device_put((*sums, labels)))


def _snr(pooled: Pooled, family: Family) -> Callable[[Array], Array]:
    a, b = np.triu_indices(len(family.true), 1)
    true, (first, second, sign) = sky.off_diagonal(family.true), pooled.labels

    def turned_sum(terms: Array, power: int) -> Callable[[Array, Array, Array], Array]:
        """To the pairs' sum of `G^power Re(terms u_a conj(u_b))`, for `u = cosine + i sine`."""
        real, imaginary = (true**power * terms).real, (true**power * terms).imag
        matrix = jnp.block([[real, imaginary], [-imaginary, real]]) / 2
        listed = terms.real[:, a, b, None], terms.imag[:, a, b, None]

        def add(total: Array, term: tuple[Array, ...]) -> tuple[Array, None]:
            real, imaginary, c, s = term
            total += c[a] * (real * c[b] + imaginary * s[b])
            return total + s[a] * (real * s[b] - imaginary * c[b]), None

        def summed(cross: Array, cosine: Array, sine: Array) -> Array:
            if not family.moves:  # one matrix then serves every key
                both = jnp.concatenate([cosine, sine], axis=1)
                return (both * (matrix @ both)).sum((0, 1))
            by_pair = lax.scan(add, jnp.zeros_like(cross), (*listed, cosine, sine))[0]
            return jnp.ones(len(a)) @ (cross**power * by_pair)

        return summed

    signal, variance = turned_sum(pooled.products, 1), turned_sum(pooled.entries, 2)

    def snr(keys: Array) -> Array:
        # The keys run along the last axis, where they fill the vector registers.
        cross = true[a, b, None]
        if family.moves or family.shiftable is None:
            positions = lax.optimization_barrier(jax.vmap(family.positions)(keys).T)
            cross = sky.pair_correlations(positions)
        if family.shiftable is None:
            products = pooled.products.real.sum(0)[a, b]
            return products @ cross / jnp.sqrt(pooled.weights[a, b] @ cross**2)
        c, s = cosine_and_sine(jax.vmap(family.phases)(keys).T[: len(pooled.products)])  # pyrefly: ignore[missing-attribute]
        other = sign[:, None, None] * s[second]
        turns = c[first] * c[second] - s[first] * other, s[first] * c[second] + c[first] * other
        total = pooled.steady[a, b] @ cross**2 + variance(cross, *turns)
        return signal(cross, c, s) / jnp.sqrt(total)

    return snr


def null_snr(pooled: Pooled, family: Family, keys: Keys, size: int) -> np.ndarray:
    """The S/N of each key's sky. One compilation serves up to `size` of them."""
    pulsars = len(family.true)
    lanes = at_once(_LANES, 32 * pulsars * (pulsars + len(pooled.entries)), size)
    return over_rows(_snr, (pooled, family), keys, size, lanes)
