"""A model's posterior in the form that the factorised sampler needs: a product over pulsars."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.likelihood import Model
from jaxpta.linalg import conjugate_gradients


class Target(NamedTuple):
    """Each pulsar sees `share` of the common variance as its own.

    With cross terms the correlation matrix is split as `share I + root root'`. The second part is a
    latent Gaussian variable, the Earth term; given it, the pulsars are independent again.
    """

    model: Model
    share: Float[Array, ""]
    root: Float[Array, "pulsar pulsar"] | None = None

    @classmethod
    def uncorrelated(cls, model: Model) -> "Target":
        """The model without its cross terms."""
        return cls(model, jax.device_put(np.ones(())))

    @classmethod
    def noise_only(cls, model: Model) -> "Target":
        """The model without its common processes. It runs the same compiled programs."""
        return cls(model, jax.device_put(np.zeros(())))

    @classmethod
    def correlated(cls, model: Model, cross: np.ndarray) -> "Target":
        """A model of one common process, with these off-diagonal correlations."""
        values, vectors = np.linalg.eigh(cross)
        return cls(model, *jax.device_put((1 + values[0], vectors * np.sqrt(values - values[0]))))

    def values(self, local: Array, shared: Array) -> Float[Array, " parameter"]:
        """The model's parameters at the sampler's standard normal variables."""
        return self.model.space.prior.from_normal(jnp.append(local, shared))

    def log_likelihoods(
        self, local: Array, shared: Array, latent: Array | None = None
    ) -> Float[Array, " pulsar"]:
        values = self.values(local, shared)
        if self.root is None or latent is None:
            mean = None
        else:
            (variances,) = self.model.common_variances(values)
            mean = (self.root @ latent) * jnp.sqrt(variances)
        found = self.model.pulsar_log_likelihoods(values, self.share, mean)
        # A chain that starts where the factorisation fails can leave minus infinity, but not NaN.
        return jnp.where(jnp.isnan(found), -jnp.inf, found)

    def draw_latent(self, key: PRNGKeyArray, local: Array, shared: Array) -> Array | None:
        """An exact draw of the latent variable given all others; None without cross terms."""
        if (root := self.root) is None:
            return None
        values = self.values(local, shared)
        (variances,) = self.model.common_variances(values)
        modes = self.model.whiten(values, self.share)[1].scaled(variances)
        # The posterior mean for data and prior that are both perturbed by their own noise.
        data_key, prior_key = jax.random.split(key)
        pull, weigh = root.T @ (modes.projection() + modes.noise(data_key)), modes.weigher()
        pull += jax.random.normal(prior_key, pull.shape)

        def information(latent: Array) -> Array:
            return root.T @ weigh((root @ latent)[None])[0]

        return conjugate_gradients(information, lambda latent: latent, pull, tolerance=1e-6)[0]
