"""A cheap fit to each pulsar's ln L. It only proposes: the exact likelihood corrects every use.

The fit is a sum of smooth steps, `phi / (phi + level)`, in the variances `phi` of a few bins. They
are bounded, so far from where they were fitted they neither vanish nor grow.
"""

from functools import partial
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
# A fit has so many points for each step. Then, in rounds, it gets the best of many `_WIDE` ones.
_NEAR, _ROUNDS, _WIDE = 7, 3, 2000
_RIDGE = 1e-4
# At so many draws, the scatter of the array's ln L about a fit that is kept, and one that is used.
_CHECKS, _GOOD, _USABLE = 48, 0.4, 1.5
_MOST_FITS = 3
# Depths below a pulsar's typical ln L, at which points: count less; set no level; are all alike.
_SOFTNESS, _IRRELEVANT, _DEEPEST = 3.0, 8.0, 30.0
# The cubes of the pulsars' ranks must sum to this, or a fit costs more to compile than it saves.
_WORTHWHILE = 6e6


class Surrogate(NamedTuple):
    """It can stand for a model's kernel. Samplers leave one that is not `trusted` alone."""

    places: Int[Array | np.ndarray, "bin pulsar"]
    levels: Float[Array | np.ndarray, "level bin pulsar"]
    coefficients: Float[Array | np.ndarray, "level bin pulsar"]
    offsets: Float[Array | np.ndarray, " pulsar"]
    trusted: Bool[Array | np.ndarray, ""]
    fits: Int[Array | np.ndarray, ""]

    @classmethod
    def blank(cls, model: Model) -> Surrogate | None:
        """None where the exact likelihood is cheap already, as it is on a GPU.

        Nor does a sum over bins fit a pulsar whose red and DM noise compete.
        """
        if model.binned or on_gpu() or len(model.own) > 1 or model.kernel.arithmetic < _WORTHWHILE:
            return None
        shape = len(model.pulsars), model.bins
        used = [np.broadcast_to(np.asarray(own.widths) > 0, shape) for own in model.own]
        used.append(np.broadcast_to(np.arange(model.bins) < model.common_bins, shape))
        each = [np.unique(np.concatenate([_picks(u[at]) for u in used])) for at in range(shape[0])]
        places = np.transpose([np.resize(own, max(map(len, each))) for own in each])
        zeros = np.zeros((_LEVELS, *places.shape))
        return jax.device_put(
            cls(places, zeros + 1, zeros, zeros[0, 0], np.array(False), np.array(0))
        )

    def _picked(self, variances: Any) -> Any:
        return variances[..., np.arange(len(self.offsets)), self.places]

    def log_likelihoods(self, variances: Float[Array, "pulsar bin"], mean: None) -> Array:
        picked = self._picked(variances)
        steps = self.coefficients * picked / (picked + self.levels)
        return self.offsets + steps.reshape(-1, len(self.offsets)).sum(0)

    def misses(self, model: Model, draws: np.ndarray, share: Array) -> np.ndarray:
        """The whole array's exact ln L less this one, at a list of `draws`."""
        exact, fitted = _both(self, model, _variances(model, draws, share))
        return (exact - fitted).sum(-1)

    def updated(
        self, model: Model, draws: np.ndarray, share: Array, rng: np.random.Generator
    ) -> Surrogate:
        """Checked on the last of a list of `draws`, and if that may help, fitted anew."""
        found, fits, last = self, int(self.fits), draws[-_CHECKS:]
        miss = self.misses(model, last, share).std() if fits else np.inf
        if not miss < _GOOD and fits < _MOST_FITS:
            found, fits = self._fitted(model, draws[len(draws) // 2 :], share, rng), fits + 1
            miss = found.misses(model, last, share).std()
        return jax.device_put(found._replace(trusted=np.array(miss < _USABLE), fits=np.array(fits)))

    def inherited(self) -> Surrogate:
        """For chains on another target, which use it only until they have draws to fit."""
        return self._replace(fits=jax.device_put(np.array(0)))

    def _fitted(
        self, model: Model, draws: np.ndarray, share: Array, rng: np.random.Generator
    ) -> Surrogate:
        """A first fit has false peaks far from the draws, so it is tried where it is highest."""
        host, features = jax.device_get(self), self.levels[..., 0].size
        scores = normal_scores(model, draws)
        near = _variances(model, _around(model, scores, _NEAR * features, 0.2, rng), share)
        wide = _variances(model, _around(model, scores, _WIDE, 1.0, rng), share)
        candidates, pulsars = host._picked(wide), np.arange(len(self.offsets))
        picked, exact = host._picked(near), _both(self, model, near)[0]
        typical = np.quantile(exact, 0.9, axis=0)
        depths = np.fmin(typical - exact, _DEEPEST)
        fits = [_Fit(picked[..., at], depths[:, at]) for at in pulsars]
        for _ in range(_ROUNDS):
            heights = np.transpose(parallel_map(lambda at: fits[at](candidates[..., at]), pulsars))
            chosen = np.argsort(-heights - rng.gumbel(size=heights.shape), axis=0)[: features // 2]
            tried = wide[chosen, pulsars]
            picked = host._picked(tried)
            depths = np.fmin(typical - _both(self, model, tried)[0], _DEEPEST)
            for at, fit in enumerate(fits):
                fit.add(picked[..., at], depths[:, at])
        levels, found = (
            np.stack(part, -1) for part in zip(*[(f.levels, f.found) for f in fits], strict=True)
        )
        parts = levels, found[:-1].reshape(levels.shape), typical + found[-1]
        return jax.device_put(Surrogate(self.places, *parts, self.trusted, self.fits))


class _Fit:
    """Least squares for one pulsar, on rows of variances and the depths of their ln L."""

    def __init__(self, variances: np.ndarray, depths: np.ndarray):
        logs = np.log(variances[depths < _IRRELEVANT] + 1e-300)
        low, high = np.quantile(logs, [0.05, 0.995], axis=0)
        self.levels = np.exp(np.linspace(np.maximum(low, high - _E_FOLDS), high + 1, _LEVELS))
        size = self.levels.size + 1
        self._normal, self._right = _RIDGE * np.eye(size), np.zeros(size)
        self.add(variances, depths, 1e-3)

    def _design(self, variances: np.ndarray) -> np.ndarray:
        steps = variances[:, None] / (variances[:, None] + self.levels)
        return np.column_stack([steps.reshape(len(steps), -1), np.ones(len(steps))])

    def add(self, variances: np.ndarray, depths: np.ndarray, least: float = 1e-2) -> None:
        """Deep points count less, down to the `least` weight."""
        design = self._design(variances)
        weighted = design.T * np.maximum(least, (1 + (depths.clip(0) / _SOFTNESS) ** 2) ** -2)
        self._normal += weighted @ design
        self._right -= weighted @ depths
        self.found = np.linalg.solve(self._normal, self._right)

    def __call__(self, variances: np.ndarray) -> np.ndarray:
        return self._design(variances) @ self.found


def normal_scores(model: Model, draws: np.ndarray) -> np.ndarray:
    """A list of `draws` in the coordinates in which the prior is a unit normal."""
    return at_each(Partial(JointPrior.to_normal, model.space.prior), draws)


def _around(
    model: Model, scores: np.ndarray, count: int, prior_share: float, rng: np.random.Generator
) -> np.ndarray:
    """Points that spread somewhat beyond these `scores`. Some pulsars' noise is the prior's."""
    prior, (pulsars, own) = model.space.prior, model.local_shape
    start, first, second = rng.choice(scores, (3, count))
    points = start + rng.uniform(0, 0.7, (count, 1)) * (first - second)
    local = (rng.random((count, pulsars)) < prior_share).repeat(own, axis=1)
    shared = np.tile(rng.random((count, 1)) < 0.1, points.shape[1] - pulsars * own)
    points = np.where(np.hstack([local, shared]), rng.normal(size=points.shape), points)
    return at_each(Partial(JointPrior.from_normal, prior), points.clip(-8, 8))


def _picks(used: np.ndarray) -> np.ndarray:
    """Some of the `used` bins, evenly spaced in ln of their number."""
    bins = np.flatnonzero(used)
    return bins[np.geomspace(1, len(bins), _PICKS).round().astype(int) - 1] if len(bins) else bins


def _variances(model: Model, draws: np.ndarray, share: Array) -> np.ndarray:
    return at_each(Partial(Model.variances, model, share=share), draws)


@worker_jit
def _at(surrogate: Surrogate, kernel: Any, variances: Array) -> Array:
    exact = jnp.nan_to_num(kernel.log_likelihoods(variances), nan=-1e30)
    return jnp.stack([exact, surrogate.log_likelihoods(variances, None)])


def _both(surrogate: Surrogate, model: Model, variances: np.ndarray) -> np.ndarray:
    """Each pulsar's exact ln L and its fit, at a list of variances."""
    return np.stack(parallel_map(partial(_at, surrogate, model.kernel), variances), axis=1)
