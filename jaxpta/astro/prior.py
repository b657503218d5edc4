"""The paper's priors: uniform over the part of a box that lies within the observed bands."""

import math
from collections.abc import Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax import lax
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, PRNGKeyArray
from scipy.stats import qmc

from jaxpta.astro.bands import LOG10_M0, regions
from jaxpta.astro.physics import Parameters
from jaxpta.errors import InputError, nearest
from jaxpta.priors import Fixed, Uniform, as_prior

NAMES = Parameters._fields
_STANDARD = {
    "f0": (0.02, 0.03),
    "alpha_f": (-0.2, 0.2),
    "beta_f": (0.6, 1.0),
    "gamma_f": (-0.2, 0.2),
    "tau0": (0.1, 2.0),
    "alpha_tau": (-0.2, 0.2),
    "beta_tau": (-2.0, 1.0),
    "gamma_tau": (-0.2, 0.2),
    "epsilon": (0.3, 0.5),
    "e0": (0.01, 0.99),
    "log10_zeta0": (-2.0, 2.0),
}
_EXTENDED = _STANDARD | {
    "f0": (0.01, 0.05),
    "alpha_f": (-0.5, 0.5),
    "beta_f": (0.0, 2.0),
    "tau0": (0.1, 10.0),
    "alpha_tau": (-0.5, 0.5),
    "beta_tau": (-3.0, 1.0),
    "epsilon": (0.2, 0.5),
}
RANGES = {"standard": _STANDARD, "extended": _EXTENDED}
_M0 = NAMES.index("log10_m0")

Scores = Float[Array, "18"]


def _places(names: tuple[str, ...]) -> np.ndarray:
    return np.array([NAMES.index(name) for name in names])


class Prior(NamedTuple):
    """The box's edges, in the order of `Parameters`. Build one with `Prior.named`.

    Samplers work on `scores`: 18 unbounded numbers, each close to standard normal.
    """

    low: Float[Array | np.ndarray, "18"]
    high: Float[Array | np.ndarray, "18"]

    @classmethod
    def named(cls, name: str = "standard", ranges: Mapping[str, Any] | None = None) -> Prior:
        """ "standard" or "extended". `ranges` gives parameters another range, or a fixed value."""
        if name not in RANGES:
            raise InputError(f"The prior must be standard or extended, not {name!r}.")
        box = {"log10_m0": LOG10_M0} | RANGES[name]
        for region in regions():
            box |= dict(zip(region.names, map(tuple, region.box.T), strict=True))
        for key, given in (ranges or {}).items():
            if key not in _STANDARD:
                why = "the observed bands set it" if key in NAMES else f"try {nearest(key, NAMES)}"
                raise InputError(f"The range of {key!r} cannot be changed: {why}.")
            if not isinstance(prior := as_prior(key, given), Uniform | Fixed):
                raise InputError(f"The prior of {key} must be a pair (low, high) or a number.")
            box[key] = prior.low, prior.high
        low, high = np.array([box[key] for key in NAMES]).T
        for edge in (low, high):
            Parameters(*edge).check()
        return cls(low, high)

    def from_scores(self, scores: Scores) -> tuple[Parameters, Float[Array, ""]]:
        """The parameters, and the normalised log prior density of the scores."""
        values, log_density = _from_scores(self, scores)
        return Parameters(*jnp.unstack(values)), log_density - _log_norm()

    def to_scores(self, parameters: Parameters) -> Scores:
        """The inverse of `from_scores`. A fixed parameter gets 0."""
        values, width = jnp.stack(parameters), self.high - self.low
        scores = ndtri(jnp.where(width > 0, (values - self.low) / width, 0.5))
        for region in regions():
            places = _places(region.names)
            scores = scores.at[places].set(region.to_vector(values[places], values[_M0]))
        return scores

    def holds(self, parameters: Parameters) -> Array:
        """Whether the prior's density is above zero there."""
        values = jnp.stack(parameters)
        inside = [region.holds(values[_places(region.names)], values[_M0]) for region in regions()]
        return inside[0] & inside[1] & ((self.low <= values) & (values <= self.high)).all()

    def _draw(self, key: PRNGKeyArray) -> tuple[Array, Parameters]:
        def at(levels: Array) -> Parameters:
            return Parameters(*(self.low + (self.high - self.low) * levels))

        def attempt(state: tuple[PRNGKeyArray, Array]) -> tuple[PRNGKeyArray, Array]:
            key, draw_key = jax.random.split(state[0])
            return key, jax.random.uniform(draw_key, (len(NAMES),))

        start = attempt((key, jnp.zeros(())))
        levels = lax.while_loop(lambda state: ~self.holds(at(state[1])), attempt, start)[1]
        return levels, at(levels)

    def sample_scores(self, key: PRNGKeyArray) -> Scores:
        """One exact draw, by rejection."""
        levels, parameters = self._draw(key)
        return jnp.where(self.high > self.low, self.to_scores(parameters), ndtri(levels))

    @partial(jax.jit, static_argnames="count")
    def sample(self, key: PRNGKeyArray, count: int) -> Parameters:
        """`count` exact draws, by rejection."""
        return lax.map(lambda key: self._draw(key)[1], jax.random.split(key, count))


def _from_scores(prior: Prior, scores: Scores) -> tuple[Array, Array]:
    values, log_densities = ndtr(scores) * (prior.high - prior.low) + prior.low, -(scores**2) / 2
    for region in regions():
        places = _places(region.names)
        inside, log_jacobian = region.from_vector(scores[places], values[_M0])
        values = values.at[places].set(inside)
        log_densities = log_densities.at[places].set(log_jacobian / len(places))
    return values, log_densities.sum()


@cache
def _log_norm() -> float:
    """ln of the integral of the scores' density, good to 0.001. It is the same for every box."""
    width = 1.3
    normal = scipy.special.ndtri(qmc.Sobol(len(NAMES), seed=0).random_base2(15))
    in_bands = _places(sum((region.names for region in regions()), ()))
    scores = normal.copy()
    scores[:, in_bands] *= width
    with jax.ensure_compile_time_eval():
        prior = Prior.named()
        found = jax.jit(jax.vmap(lambda z: _from_scores(prior, z)[1]))(scores)
    mean = np.exp(np.asarray(found) + (normal**2).sum(1) / 2).mean()
    return math.log(mean * width ** len(in_bands)) + len(NAMES) / 2 * math.log(2 * math.pi)
