"""The NumPyro model. Build on `sample_parameters` or on `numpyro_model`."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
from jaxtyping import Array, PRNGKeyArray
from numpyro.distributions import Distribution, constraints

from jaxpta.astro.mergers import PAPER
from jaxpta.astro.observations import Observation
from jaxpta.astro.physics import Parameters, Physics
from jaxpta.astro.prior import NAMES, Prior


class _Scores(Distribution):
    support = constraints.real_vector
    pytree_data_fields = ("prior",)

    def __init__(self, prior: Prior):
        self.prior = prior
        super().__init__(event_shape=(len(NAMES),))

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        keys = jax.random.split(key, sample_shape).reshape(-1, *key.shape)
        return jax.vmap(self.prior.sample_scores)(keys).reshape(*sample_shape, -1)

    def log_prob(self, value: Any, intermediates: Any = None) -> Array:
        return jnp.vectorize(lambda z: self.prior.from_scores(z)[1], signature="(n)->()")(value)


def sample_parameters(prior: Prior) -> Parameters:
    """Inside a NumPyro model: the site `scores`, and a deterministic site for each parameter."""
    parameters = prior.from_scores(numpyro.sample("scores", _Scores(prior)))[0]
    return Parameters(*map(numpyro.deterministic, NAMES, parameters, strict=True))


def numpyro_model(observation: Observation, prior: Prior, physics: Physics = PAPER) -> Parameters:
    """The posterior of the 18 parameters. It returns them, for a larger model to use."""
    parameters = sample_parameters(prior)
    numpyro.factor("strain", observation.log_likelihood(parameters, physics))
    return parameters
