"""A stand-in for what the cross terms add to ln L, which is a sum over the pulsars.

Those terms depend on a pulsar's noise mostly through the common process's share of its variance.
A fit that is linear in those shares, and quadratic in the common spectrum, leaves about a fifth of
their scatter. Every feature is bounded, so a tilted prior can be normalised.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from jax.tree_util import Partial
from jaxtyping import Array, Float

from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.likelihood import Model

# A tilt that leaves more scatter than this is of no use.
WORST_FIT = 0.9
_BINS = np.array([0, 1, 3, 7])
# The spectrum's features level off at this many standard deviations.
_REACH = 4.0
_RIDGE = 0.1
_TINY = 1e-300

Draws = Float[np.ndarray, "*draw parameter"]


class Tilt(NamedTuple):
    """`centre` and `spread` are those of ln of the common variances, in a few bins."""

    centre: Float[Array | np.ndarray, " bin"]
    spread: Float[Array | np.ndarray, " bin"]
    coefficients: Float[Array | np.ndarray, " feature"]

    @classmethod
    def level(cls, model: Model, draws: Draws) -> Tilt:
        """One that is zero everywhere, with features that suit a list of draws."""
        logs = np.log(at_each(Partial(_variances, model), draws)[0])
        bins = logs.shape[1]
        features = bins * (len(model.pulsars) + 1 + bins)
        return cls(logs.mean(0), logs.std(0) + 1e-3, np.zeros(features))

    def _features(self, common: Any, total: Any) -> tuple[Any, Any]:
        """The pulsars' shares and the spectrum's features, in NumPy or in JAX."""
        xp = common.__array_namespace__()
        scores = xp.tanh((xp.log(common) - self.centre) / self.spread / _REACH)
        squares = (scores[..., None] * scores[..., None, :]).reshape(*scores.shape[:-1], -1)
        return common[..., None, :] / total, xp.concat([scores, 2 * squares], axis=-1)

    def terms(self, model: Model, values: Array) -> Float[Array, " pulsar"]:
        """Each pulsar's part. It depends on no other pulsar's parameters."""
        shares, shared = self._features(*_variances(model, values))
        own, rest = self.coefficients[: shares.size], self.coefficients[shares.size :]
        return (shares * own.reshape(shares.shape)).sum(-1) + shared @ rest / len(shares)

    def total(self, model: Model, draws: Draws) -> Float[np.ndarray, "*draw"]:
        """The sum of the `terms` at each draw."""
        return self._design(model, draws) @ self.coefficients

    def _design(self, model: Model, draws: Draws) -> Float[np.ndarray, "*draw feature"]:
        shares, shared = self._features(*at_each(Partial(_variances, model), draws))
        return np.concatenate([shares.reshape(*draws.shape[:-1], -1), shared], axis=-1)

    def fitted(self, model: Model, draws: Draws, ratios: np.ndarray) -> tuple[Tilt, float]:
        """Fitted to the `ratios` of a list of draws, and the scatter that it leaves at new ones."""
        design = self._design(model, draws)
        design, ratios = design - design.mean(0), ratios - ratios.mean()
        normal = design.T @ design + _RIDGE * np.eye(design.shape[1])
        solver = scipy.linalg.solve(normal, design.T, assume_a="pos")
        coefficients, leverages = solver @ ratios, np.vecdot(design, solver.T)
        left_out = (ratios - design @ coefficients) / (1 - leverages)
        return self._replace(coefficients=coefficients), float(left_out.std())

    def towards(self, other: Tilt, fraction: float) -> Tilt:
        step = other.coefficients - self.coefficients
        return self._replace(coefficients=self.coefficients + fraction * step)


def _variances(model: Model, values: Array) -> tuple[Array, Array]:
    common = model.common_bin_variances(values)[0]
    bins = _BINS[: np.searchsorted(_BINS, len(common))]
    return common[bins] + _TINY, model.variances(values)[:, bins] + _TINY
