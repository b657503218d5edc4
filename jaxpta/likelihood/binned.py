"""The likelihood of evenly sampled data, bin by bin: Cornish & Sampson (2016), eqs. 2 to 4.

The data are each pulsar's sine and cosine coefficients, independent between bins. The timing model
of eq. 3 adds `1/f` to the sines and `1/f^2` to the cosines, and is integrated out.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.data import BinnedArray
from jaxpta.elementary import log
from jaxpta.likelihood import binned_cross
from jaxpta.likelihood.modes import Modes, Template
from jaxpta.sky import Correlation

Variances = Float[Array, "pulsar bin"]

# Under any Hellings-Downs sky, the most that the bins beyond `useful_bins` move ln L (rms).
TRUNCATION_ERROR = 0.005
# They move it by the root of half their `tr M^2`, and no correlation exceeds a half.
_NEGLIGIBLE = 8 * TRUNCATION_ERROR**2
_FEWEST_BINS = 32


def _split(columns: Float[Array, "pulsar column"]) -> Float[Array, "2 pulsar bin"]:
    return jnp.moveaxis(columns.reshape(len(columns), -1, 2), -1, 0)


def _interleaved(parts: Float[Array, "2 *axes bin"]) -> Float[Array, "*axes column"]:
    return jnp.moveaxis(parts, 0, -1).reshape(*parts.shape[1:-1], -1)


def _sum_of_logs(weights: Float[Array, "pulsar bin"]) -> Float[Array, " pulsar"]:
    """One logarithm serves four bins, whose product stays far from overflow."""
    padded = jnp.pad(weights, ((0, 0), (0, -weights.shape[-1] % 4)), constant_values=1.0)
    return log(math.prod(jnp.split(padded, 4, axis=-1))).sum(-1)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class BinnedModes(Modes):
    """`W_a = s (I - q q') s` for the sines and again for the cosines, and `x_a = s y`."""

    scales: Float[Array, "pulsar bin"]
    data: Float[Array, "2 pulsar bin"]
    timing: Float[Array, "2 pulsar bin"]
    present: Float[Array, "2 1 bin"]

    def scaled(self, variances: Float[Array, " column"]) -> BinnedModes:
        kept = jax.tree.map(lambda field: field[..., : len(variances) // 2], self)
        return replace(kept, scales=kept.scales * jnp.sqrt(variances[::2] + 1e-300))

    def projection(self) -> Float[Array, "pulsar column"]:
        return _interleaved(self.scales * self.data)

    def noise(self, key: PRNGKeyArray) -> Float[Array, "pulsar column"]:
        normal = jax.random.normal(key, self.data.shape)
        # `q` has unit length over all bins, and these may be only the lowest.
        rest = jnp.maximum(1 - (self.timing**2).sum(-1, keepdims=True), 0.0)
        along = (self.timing * normal).sum(-1, keepdims=True) / (1 + jnp.sqrt(rest))
        return _interleaved(self.scales * self.present * (normal - self.timing * along))

    def weigher(self) -> Callable[[Array], Array]:
        squares = _interleaved(self.scales**2 * self.present)
        timing = _interleaved(self.scales * self.timing)
        parity = jnp.tile(jnp.eye(2), self.scales.shape[-1])
        return lambda vectors: squares * vectors - timing * ((timing * vectors) @ parity.T @ parity)

    def pair_weights(self) -> Float[Array, "pulsar pulsar"]:
        squares, timing = self.scales**2, self.scales * self.timing
        half = (squares * self.present.sum(0) / 2 - (timing**2).sum(0)) @ squares.T
        return half + half.T + ((timing @ timing.mT) ** 2).sum(0)

    def diagonal(self) -> Float[Array, "pulsar column"]:
        return _interleaved(self.scales**2 * (self.present - self.timing**2))

    def determinants(
        self, strong: int | None, pair_weights: Array
    ) -> Callable[[Template], tuple[Array, Array]]:
        bins = self.bins(self.scales[None])

        def terms(template: Template) -> tuple[Array, Array]:
            cross, turns = jnp.asarray(template.cross), template.turns
            if turns is None:
                return binned_cross.log_determinant(bins, cross[None]), jnp.zeros(())
            return binned_cross.turned_log_determinant(bins, cross, turns), jnp.zeros(())

        return terms

    def bins(self, scales: Float[Array, "process pulsar bin"]) -> binned_cross.Bins:
        return binned_cross.Bins(scales, self.data, self.timing, self.present.sum((0, 1)))


class BinnedKernel(NamedTuple):
    """`present` is 0 for the sine at the Nyquist frequency, which no sample sees."""

    data: Float[Array, "2 pulsar bin"]
    timing: Float[Array, "2 1 bin"]
    present: Float[Array, "2 1 bin"]

    @classmethod
    def of(cls, array: BinnedArray) -> BinnedKernel:
        present = array.present.reshape(-1, 2).T[:, None]
        timing = np.arange(1.0, array.bins + 1) ** -np.array([[[1]], [[2]]])
        timing *= present * np.sqrt(present.sum(0))  # the Nyquist bin has its own scale
        timing /= np.linalg.norm(timing, axis=-1, keepdims=True)
        data = np.moveaxis(array.coefficients.reshape(len(array), -1, 2), -1, 0)
        return cls(*jax.device_put((np.ascontiguousarray(data), timing, present)))

    @property
    def bins(self) -> int:
        return self.data.shape[-1]

    @property
    def dense_modes(self) -> int:
        """None: a determinant is cheap enough to be exact."""
        return 0

    def _fit(self, variances: Variances, data: Array) -> tuple[Array, Array, Array]:
        """ln L, the data less their timing fit, and the information in that fit."""
        # The sums are products with a vector: XLA compiles other sums of this size far worse.
        weights, timing, counts = 1 / variances, self.timing[:, 0], self.present.sum((0, 1))
        information = jnp.stack([weights @ column**2 for column in timing])[..., None]
        pulls = [(weights * part) @ column for part, column in zip(data, timing, strict=True)]
        # Subtracted before squaring: where one bin has nearly all the weight, the sum would cancel.
        left = data - jnp.stack(pulls)[..., None] / information * self.timing
        misfit = ((left[0] ** 2 + left[1] ** 2) * weights) @ jnp.sign(counts)
        log_det = (counts[-1] - 2) * log(variances[:, -1]) - 2 * _sum_of_logs(weights)
        samples = counts.sum() + 1
        constant = (samples - 3) * jnp.log(jnp.pi * samples)
        return -(misfit + log_det + log(information).sum((0, 2)) + constant) / 2, left, information

    def log_likelihoods(
        self, variances: Variances, mean: Float[Array, "pulsar common"] | None = None
    ) -> Float[Array, " pulsar"]:
        """Each pulsar's ln L, for coefficients with these variances and, on the lowest, `mean`."""
        if mean is None:
            return self._fit(variances, self.data)[0]
        mean = _split(jnp.pad(mean, ((0, 0), (0, 2 * self.bins - mean.shape[-1]))))
        return self._fit(variances, self.data - mean * self.present)[0]

    def whiten(
        self, variances: Variances, common: int
    ) -> tuple[Float[Array, " pulsar"], BinnedModes]:
        """Each pulsar's ln L, and the modes of its first `common` bins."""
        log_likelihoods, left, information = self._fit(variances, self.data)
        scales = jax.lax.rsqrt(variances)
        timing = self.timing * scales * jax.lax.rsqrt(information)
        modes = BinnedModes(scales, left * scales, timing, self.present)
        return log_likelihoods, jax.tree.map(lambda field: field[..., :common], modes)

    def log_likelihood_ratio(
        self, modes: BinnedModes, terms: Sequence[tuple[Array, Correlation]]
    ) -> Float[Array, ""]:
        """What the cross terms of these pairs of variances and correlations add to ln L."""
        columns = 2 * modes.scales.shape[-1]
        scales = [modes.scaled(jnp.pad(v, (0, columns - len(v)))).scales for v, _ in terms]
        crosses = jnp.stack([cross for _, cross in terms])
        return binned_cross.log_likelihood_ratio(modes.bins(jnp.stack(scales)), crosses)


def useful_bins(shares: Float[np.ndarray, "pulsar bin"]) -> int:
    """How many of the lowest bins hold the cross terms, from the common `shares` of the variance.

    Few counts are possible, since each is compiled anew.
    """
    tails = np.cumsum((shares.sum(0) ** 2 - (shares**2).sum(0))[::-1] * 2)[::-1]
    count = _FEWEST_BINS
    while count < len(tails) and tails[count] > _NEGLIGIBLE * min(1.0, tails[0]):
        count *= 3
    return min(count, len(tails))
