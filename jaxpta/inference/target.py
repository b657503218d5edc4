"""A model's posterior in the form that the factorised sampler needs: a product over pulsars."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.inference.surrogate import Surrogate
from jaxpta.inference.tilt import Tilt
from jaxpta.iterative import conjugate_gradients
from jaxpta.likelihood import Model
from jaxpta.likelihood.compressed import Group

# With more free common parameters than this, gradients beat a random walk.
_MOST_WALKED = 4


class Target(NamedTuple):
    """Each pulsar sees `share` of each common process's variance as its own.

    With cross terms the first process's correlation matrix is split as `share I + root root'`. The
    second part is a latent Gaussian variable, the Earth term; given it, the pulsars are independent
    again. A `tilt` stands in for the cross terms instead, and needs a target that `walks`. So does
    a `surrogate`, which `Chains` adds and fits.
    """

    model: Model
    share: Float[Array, " process"]
    root: Float[Array, "pulsar pulsar"] | None = None
    tilt: Tilt | None = None
    surrogate: Surrogate | None = None

    @classmethod
    def uncorrelated(cls, model: Model, tilt: Tilt | None = None) -> Target:
        """The model without its cross terms."""
        return cls(model, jax.device_put(np.ones(len(model.terms))), tilt=jax.device_put(tilt))

    @classmethod
    def noise_only(cls, model: Model) -> Target:
        """The model without its common processes. It runs the same compiled programs."""
        return cls(model, jax.device_put(np.zeros(len(model.terms))))

    @classmethod
    def correlated(cls, model: Model, cross: np.ndarray) -> Target:
        """The model with these off-diagonal correlations in its first common process."""
        (values, vectors), share = np.linalg.eigh(cross), np.ones(len(model.terms))
        share[0] += values[0]
        return cls(model, *jax.device_put((share, vectors * np.sqrt(values - values[0]))))

    @property
    def free(self) -> tuple[np.ndarray, np.ndarray]:
        """Which local and which shared variables matter, in the shapes that the sampler has."""
        model = self.model
        free = np.isin(np.arange(len(model.space.names)), model.space.free)
        local, shared = np.split(free, [np.prod(model.local_shape)])
        shape = (len(shared), 1) if model.free_spectrum else (1, len(shared))
        return local.reshape(model.local_shape), shared.reshape(shape)

    @property
    def needs_gradients(self) -> bool:
        return not self.model.free_spectrum and self.free[1].sum() > _MOST_WALKED

    @property
    def walks(self) -> bool:
        """Whether the shared variables move as the local ones do, by `log_likelihoods`."""
        return not (self.model.free_spectrum or self.needs_gradients)

    @property
    def trusted_surrogate(self) -> Surrogate | None:
        return self.surrogate if self.surrogate and self.surrogate.trusted else None

    def roughly(self) -> Target:
        """With the surrogate in place of the pulsars' likelihoods."""
        model = copy.copy(self.model)
        model.kernel = self.surrogate
        return self._replace(model=model, surrogate=None)

    def values(self, local: Array, shared: Array) -> Float[Array, " parameter"]:
        """The model's parameters at the sampler's standard normal variables."""
        return self.model.space.prior.from_normal(jnp.append(local, shared))

    def _common(self, values: Array, latent: Array | None) -> tuple[Array, Array | None, Array]:
        """The common variances, the mean of their coefficients, and ln of any joint prior."""
        common, mean = self.model.common_bin_variances(values), None
        if self.root is not None and latent is not None:
            mean = (self.root @ latent) * jnp.sqrt(common[0] + 1e-300).repeat(2)
        tie = jnp.where(self.share.any(), self.model.joint_prior(values), 0.0)
        return self.model.summed(common, self.share), mean, tie

    def _pulsars(self, values: Array, common: Array, mean: Array | None, tie: Array) -> Array:
        found = self.model.kernel.log_likelihoods(self.model.own_variances(values) + common, mean)
        if self.tilt is not None:
            found += self.tilt.terms(self.model, values)
        return _never_nan(found + tie / len(found))

    def log_likelihoods(
        self, local: Array, shared: Array, latent: Array | None = None
    ) -> Float[Array, " pulsar"]:
        values = self.values(local, shared)
        return self._pulsars(values, *self._common(values, latent))

    def given_shared(self, shared: Array, latent: Array | None = None) -> Callable[[Array], Array]:
        """`log_likelihoods` of the local variables, with the common spectra worked out once."""
        common = self._common(self.values(jnp.zeros(self.model.local_shape), shared), latent)
        return lambda local: self._pulsars(self.values(local, shared), *common)

    def given_local(
        self, local: Array, shared: Array, latent: Array | None
    ) -> Callable[[Array], Array]:
        """Their sum as a function of the shared variables, less a constant.

        The pulsars' own noise is whitened once, which leaves only the common columns.
        """
        model = self.model
        if model.binned:
            return lambda shared: self.log_likelihoods(local, shared, latent).sum()
        own = model.own_variances(self.values(local, shared))
        modes = model.kernel.whiten(own, model.common_bins)[1]
        group = Group.of(np.arange(len(local)), modes.response, modes.data)

        def log_likelihood(shared: Array) -> Array:
            variances, mean, tie = self._common(self.values(local, shared), latent)
            columns = jnp.tile(variances[: model.common_bins].repeat(2), (len(local), 1))
            return _never_nan(group.log_likelihoods(columns, mean).sum() + tie)

        return log_likelihood

    def draw_latent(self, key: PRNGKeyArray, local: Array, shared: Array) -> Array | None:
        """An exact draw of the latent variable given all others; None without cross terms."""
        if (root := self.root) is None:
            return None
        values = self.values(local, shared)
        variances = self.model.common_variances(values)[0]
        modes = self.model.whiten(values, self.share)[1].scaled(variances)
        # The posterior mean for data and prior that are both perturbed by their own noise.
        data_key, prior_key = jax.random.split(key)
        pull, weigh = root.T @ (modes.projection() + modes.noise(data_key)), modes.weigher()
        pull += jax.random.normal(prior_key, pull.shape)

        def information(latent: Array) -> Array:
            return root.T @ weigh((root @ latent)[None])[0]

        return conjugate_gradients(information, lambda latent: latent, pull, tolerance=1e-6)[0]


def _never_nan(log_likelihoods: Array) -> Array:
    """A chain that starts where the factorisation fails can leave minus infinity, but not NaN."""
    return jnp.where(jnp.isnan(log_likelihoods), -jnp.inf, log_likelihoods)
