"""The posterior of the 18 parameters' scores: where chains start, their sampler, the best fit."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array
from numpyro.infer.util import log_density

from jaxpta.astro import MeasuredSpectrum, Physics, Prior, numpyro_model
from jaxpta.inference.chains import CHAINS
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.inference.hamiltonian.density import Points, at_each, value_and_gradient
from jaxpta.inference.hamiltonian.nuts import NutsSampler
from jaxpta.inference.hamiltonian.sampler import IntegratingSampler
from jaxpta.inference.hamiltonian.sheet import SheetSampler
from jaxpta.inference.optimise import maximise

EFFECTIVE_SIZE = 1000
_PRIOR_DRAWS = 4000
# Climbs from this many of the best prior draws; chains start on those that end near the highest.
_CLIMBS, _NEAR = 16, 10.0
# A combination of bins is stiff if it pins a direction this many times tighter than the prior.
_STIFF = 10.0


class Fitted(NamedTuple):
    """(chain, draw) `scores`, and those of the `best` fit."""

    scores: np.ndarray
    best: np.ndarray
    ln_evidence: Estimate
    convergence: Convergence
    diagnostics: dict[str, Any]
    problems: list[str]


@partial(
    jax.tree_util.register_dataclass, data_fields=["observation", "prior"], meta_fields=["physics"]
)
@dataclass(frozen=True)
class AstroPosterior:
    """Called with scores, it gives their log density in the NumPyro model."""

    observation: Any
    prior: Prior
    physics: Physics

    def __call__(self, scores: Array) -> Array:
        arguments = self.observation, self.prior, self.physics
        return log_density(numpyro_model, arguments, {}, {"scores": scores})[0]

    def misfits(self, scores: Array) -> tuple[Array, Array]:
        """Those of a measured spectrum, and the log density."""
        parameters, log_prior = self.prior.from_scores(scores)
        misfits = self.observation.misfits(parameters, self.physics)
        return misfits, log_prior - misfits @ misfits / 2

    def values(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parameters, along the last axis, and the log prior density of their scores."""
        parameters, log_priors = at_each(Partial(Prior.from_scores, self.prior), scores)
        return np.stack(parameters, axis=-1), log_priors

    def prior_scores(self, rng: np.random.Generator) -> Points:
        return np.asarray(_prior_scores(self.prior, jax.random.key(rng.integers(2**63))))

    def sampler(self, prior_scores: Points, rng: np.random.Generator) -> IntegratingSampler:
        """NUTS, unless the data are so precise that the posterior is a thin sheet."""
        starts = self._starts(prior_scores, rng)
        if isinstance(self.observation, MeasuredSpectrum):
            step, misfits = 1e-5, Partial(AstroPosterior.misfits, self)
            moved = starts[:, None] + step * np.eye(starts.shape[1] + 1)[:, 1:]
            found = at_each(misfits, moved)[0]
            slopes = np.concatenate(found[:, 1:] - found[:, :1]) / (step * len(starts) ** 0.5)
            _, stiffness, combinations = np.linalg.svd(slopes, full_matrices=False)
            if len(stiff := combinations[stiffness > _STIFF]):
                return SheetSampler(Partial(_terms, self, stiff), starts, rng)
        return NutsSampler(self, starts, rng)

    def _starts(self, scores: Points, rng: np.random.Generator) -> Points:
        """Prior draws, chosen by their likelihood. Precise data have poor local modes, so where few
        draws fit, the chains start at the ends of the best climbs."""
        fits = np.nan_to_num(at_each(self, scores) - self.values(scores)[1], nan=-np.inf)
        lots = np.argsort(-(fits + rng.gumbel(size=len(scores))))
        if (fits > fits.max() - 3).sum() >= 4 * _CLIMBS:
            return scores[lots[:CHAINS]]
        climb = partial(value_and_gradient, self)
        starts: np.ndarray = scores[lots[:_CLIMBS]]
        climbs = [maximise(climb, start, 80) for start in starts]
        ends, heights = zip(*climbs, strict=True)
        near = np.array(ends)[np.array(heights) > np.nanmax(heights) - _NEAR]
        return np.resize(near, (CHAINS, scores.shape[1]))

    def best_fit(self, start: np.ndarray) -> tuple[np.ndarray, float]:
        """The scores of greatest likelihood near these, and its logarithm."""

        def terms(w: np.ndarray, prior_share: float) -> tuple[Array, Array]:
            total = jax.device_get(value_and_gradient(self, w))
            own = jax.device_get(value_and_gradient(Partial(_log_prior, self.prior), w))
            return total[0] - (1 - prior_share) * own[0], total[1] - (1 - prior_share) * own[1]

        # A trace of the scores' density picks one point of a flat ridge.
        end = maximise(partial(terms, prior_share=1e-3), start, 300)[0]
        return end, float(terms(end, 0.0)[0])


def _terms(posterior: AstroPosterior, stiff: Array, scores: Array) -> tuple[Array, Array]:
    misfits, log_density = posterior.misfits(scores)
    return stiff @ misfits, log_density


def _log_prior(prior: Prior, scores: Array) -> Array:
    return prior.from_scores(scores)[1]


@jax.jit
def _prior_scores(prior: Prior, key: Array) -> Array:
    return lax.map(prior.sample_scores, jax.random.split(key, _PRIOR_DRAWS))
