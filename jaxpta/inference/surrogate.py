"""A cheap fit to each pulsar's ln L. It only proposes: the exact likelihood corrects every use.

The fit is a sum of smooth steps, `phi / (phi + level)`, in the variances `phi` of a few bins. They
are bounded, so far from where they were fitted they neither vanish nor grow.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from jaxpta.devices import on_gpu
from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.likelihood import Model
from jaxpta.priors import JointPrior
from jaxpta.running import parallel_map, worker_jit

# The bins that are taken from each process, and the steps in each, over at most so many e-folds.
_PICKS, _LEVELS, _E_FOLDS = 8, 8, 10.0
_POINTS_PER_FEATURE = 9
_RIDGE = 1e-5
# At so many draws, the scatter of the array's ln L about a fit that is kept, and one that is used.
_CHECKS, _GOOD, _USABLE = 48, 0.35, 0.8
# Depths below a pulsar's typical ln L, at which points: count less; set no level; are all alike.
_SOFTNESS, _IRRELEVANT, _DEEPEST = 3.0, 8.0, 30.0
# The cubes of the pulsars' ranks must sum to this, or a fit costs more to compile than it saves.
_WORTHWHILE = 3e6


class Surrogate(NamedTuple):
    """It can stand for a model's kernel. Samplers leave one that is not `trusted` alone."""

    places: Int[Array | np.ndarray, "bin pulsar"]
    levels: Float[Array | np.ndarray, "level bin pulsar"]
    coefficients: Float[Array | np.ndarray, "level bin pulsar"]
    offsets: Float[Array | np.ndarray, " pulsar"]
    trusted: Bool[Array | np.ndarray, ""]

    @classmethod
    def blank(cls, model: Model) -> Surrogate | None:
        """None where the exact likelihood is cheap already, as it is on a GPU."""
        if model.binned or on_gpu() or model.kernel.arithmetic < _WORTHWHILE:
            return None
        shape = len(model.pulsars), model.bins
        used = [np.broadcast_to(np.asarray(own.widths) > 0, shape) for own in model.own]
        used.append(np.broadcast_to(np.arange(model.bins) < model.common_bins, shape))
        each = [np.unique(np.concatenate([_picks(u[at]) for u in used])) for at in range(shape[0])]
        places = np.transpose([np.resize(own, max(map(len, each))) for own in each])
        zeros = np.zeros((_LEVELS, *places.shape))
        return jax.device_put(cls(places, zeros + 1, zeros, zeros[0, 0], np.array(False)))

    def _picked(self, variances: Any) -> Any:
        return variances[..., np.arange(len(self.offsets)), self.places]

    def log_likelihoods(self, variances: Float[Array, "pulsar bin"], mean: None) -> Array:
        picked = self._picked(variances)
        steps = self.coefficients * picked / (picked + self.levels)
        return self.offsets + steps.reshape(-1, len(self.offsets)).sum(0)

    def updated(
        self, model: Model, draws: np.ndarray, share: Array, rng: np.random.Generator
    ) -> Surrogate:
        """Checked on the last of a list of `draws`, and if need be fitted anew around them all."""
        found = self
        if not (miss := self.misses(model, draws[-_CHECKS:], share).std()) < _GOOD:
            count = _POINTS_PER_FEATURE * self.levels[..., 0].size
            found = self._fitted(model, _around(model.space.prior, draws, count, rng), share)
            miss = found.misses(model, draws[-_CHECKS:], share).std()
        return found._replace(trusted=jax.device_put(np.array(miss < _USABLE)))

    def _fitted(self, model: Model, values: np.ndarray, share: Array) -> Surrogate:
        """By least squares, which heed the points where ln L is not far below what is typical."""
        variances, exact, _ = _evaluated(self, model, values, share)
        picked, typical = jax.device_get(self)._picked(variances), np.quantile(exact, 0.9, axis=0)

        def fit(pulsar: int) -> tuple[np.ndarray, np.ndarray, float]:
            own = picked[..., pulsar] + 1e-300
            depths = np.fmin(typical[pulsar] - exact[:, pulsar], _DEEPEST)
            low, high = np.quantile(np.log(own[depths < _IRRELEVANT]), [0.05, 0.995], axis=0)
            levels = np.exp(np.linspace(np.maximum(low, high - _E_FOLDS), high + 1, _LEVELS))
            steps = own[:, None] / (own[:, None] + levels)
            design = np.column_stack([steps.reshape(len(own), -1), np.ones(len(own))])
            weighted = design.T * np.maximum(1e-4, (1 + (depths.clip(0) / _SOFTNESS) ** 2) ** -2)
            normal = weighted @ design + _RIDGE * np.eye(len(weighted))
            *found, offset = np.linalg.solve(normal, weighted @ -depths)
            return levels, np.reshape(found, levels.shape), typical[pulsar] + offset

        parts = zip(*parallel_map(fit, range(len(typical))), strict=True)
        levels, coefficients, offsets = (np.stack(part, axis=-1) for part in parts)
        return jax.device_put(Surrogate(self.places, levels, coefficients, offsets, self.trusted))

    def misses(self, model: Model, values: np.ndarray, share: Array) -> np.ndarray:
        """The whole array's exact ln L less this one, at a list of `values`."""
        return _evaluated(self, model, values, share)[2].sum(-1)


def _around(prior: JointPrior, draws: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Points that spread somewhat beyond the `draws`, and at times over the whole prior."""
    start, first, second = rng.choice(at_each(Partial(JointPrior.to_normal, prior), draws), (3, count))
    points = start + rng.uniform(0, 0.7, (count, 1)) * (first - second)
    points = np.where(rng.random(points.shape) < 0.08, rng.normal(size=points.shape), points)
    return at_each(Partial(JointPrior.from_normal, prior), points.clip(-8, 8))


def _picks(used: np.ndarray) -> np.ndarray:
    """Some of the `used` bins, evenly spaced in ln of their number."""
    bins = np.flatnonzero(used)
    return bins[np.geomspace(1, len(bins), _PICKS).round().astype(int) - 1] if len(bins) else bins


@worker_jit
def _both(surrogate: Surrogate, model: Model, values: Array, share: Array) -> tuple[Array, ...]:
    variances = model.variances(values, share)
    exact = jnp.nan_to_num(model.kernel.log_likelihoods(variances), nan=-1e30)
    return variances, exact, exact - surrogate.log_likelihoods(variances, None)


def _evaluated(surrogate: Surrogate, model: Model, values: np.ndarray, share: Array) -> list:
    found = parallel_map(lambda one: jax.device_get(_both(surrogate, model, one, share)), values)
    return list(map(np.array, zip(*found, strict=True)))
