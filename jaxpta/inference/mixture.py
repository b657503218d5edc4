"""Gaussian mixtures fitted to draws, as proposals for variables whose prior is standard normal."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.elementary import log

_FITTED = 5
_MOST_POINTS = 2000
_EM_STEPS = 25


class Mixture(NamedTuple):
    """A batch of mixtures. The first component of each is the prior."""

    weights: Float[Array, "batch component"]
    means: Float[Array, "batch component dim"]
    factors: Float[Array, "batch component dim dim"]
    inverse_factors: Float[Array, "batch component dim dim"]

    @classmethod
    def prior(cls, batch: int, dimensions: int) -> Mixture:
        shape = (batch, _FITTED + 1, dimensions)
        identity = np.broadcast_to(np.eye(dimensions), (*shape, dimensions))
        weights = np.full(shape[:2], 1 / shape[1])
        return cls(*jax.device_put((weights, np.zeros(shape), identity, identity)))

    @classmethod
    def fit(
        cls,
        points: Float[np.ndarray, "draw batch dim"],
        prior_weight: float,
        free: np.ndarray | bool = True,
    ) -> Mixture:
        """Maximum likelihood by expectation-maximisation, a little widened.

        The prior keeps at least `prior_weight`, so no region is starved and weights are bounded.
        A variable that is not `free` keeps its prior in every component.
        """
        x = np.moveaxis(points[:: -(-len(points) // _MOST_POINTS)], 0, -1)
        batch, dimensions, count = x.shape
        if dimensions == 0:
            return cls.prior(batch, 0)
        free = np.broadcast_to(free, (batch, dimensions))
        pairs = (free[:, :, None] & free[:, None])[:, None]
        squares = (x[:, :, None] * x[:, None]).reshape(batch, -1, count)
        features = np.concatenate([np.ones((batch, 1, count)), x, squares], axis=1)
        floor = (1e-3 * x.var(axis=-1) + 1e-8)[:, None, :, None] * np.eye(dimensions)
        # Start from slices along the first variable, an amplitude: a plateau, a slope, a peak.
        slices = x[np.arange(batch), free.argmax(axis=1)].argsort().argsort() * _FITTED // count
        shares = (slices[:, None] == np.arange(-1, _FITTED)[:, None]) + 1e-3
        for _ in range(_EM_STEPS):
            sums = shares @ features.mT + 1e-12
            totals = sums[..., :1]
            means = sums[..., 1 : 1 + dimensions] / totals
            covariances = (sums[..., 1 + dimensions :] / totals).reshape(*means.shape, -1)
            covariances += floor - means[..., None] * means[..., None, :]
            # Guards a component that holds a few repeated draws against collapse.
            covariances += 3e3 * floor / (totals[..., None] + 3)
            means *= free[:, None]
            covariances = np.where(pairs, covariances, np.eye(dimensions))
            means[:, 0], covariances[:, 0] = 0.0, np.eye(dimensions)
            weights = (1 - prior_weight) * totals[..., 0] / totals.sum(axis=1)
            weights[:, 0] += prior_weight
            precisions = np.linalg.inv(covariances)
            linear = (precisions @ means[..., None])[..., 0]
            constant = (
                np.log(weights) - (np.linalg.slogdet(covariances)[1] + (linear * means).sum(-1)) / 2
            )
            quadratic = -precisions.reshape(batch, _FITTED + 1, -1) / 2
            logits = np.concatenate([constant[..., None], linear, quadratic], axis=-1) @ features
            shares = np.exp(logits - logits.max(axis=1, keepdims=True))
            shares /= shares.sum(axis=1, keepdims=True)
        factors = np.linalg.cholesky(covariances)
        factors[:, 1:] *= np.where(pairs, 1.1, 1.0)
        return cls(*jax.device_put((weights, means, factors, np.linalg.inv(factors))))

    def blended(self, other: Mixture) -> Mixture:
        """Half of this one, and half of `other`."""
        both = jax.tree.map(lambda *pair: np.concatenate(pair, axis=1), self, other)
        return jax.device_put(both._replace(weights=both.weights / 2))

    def log_prior_ratio(self, x: Float[Array, "batch dim"]) -> Float[Array, " batch"]:
        """ln of the prior's density over the mixture's."""
        scores = (self.inverse_factors * (x[:, None] - self.means)[..., None, :]).sum(-1)
        scale = jnp.diagonal(self.inverse_factors, axis1=-2, axis2=-1).prod(-1)
        exponents = ((x**2).sum(-1, keepdims=True) - (scores**2).sum(-1)) / 2
        # The prior's own term keeps the sum above zero.
        return -log((self.weights * scale * jnp.exp(exponents)).sum(-1))

    def parts(
        self, levels: Float[Array, " batch"], normal: Float[Array, "batch dim"]
    ) -> tuple[Float[Array, "batch dim"], Float[Array, "batch dim"]]:
        """The mean of the component at cumulative weight `levels`, and `normal` in its shape."""
        chosen = (levels[:, None] > self.weights.cumsum(-1)[:, :-1]).sum(-1)
        index = jnp.arange(len(chosen)), chosen
        return self.means[index], (self.factors[index] * normal[:, None, :]).sum(-1)

    def sample(self, key: PRNGKeyArray, count: int) -> Float[Array, "count batch dim"]:
        """Draws that are stratified over the components."""
        batch, _, dimensions = self.means.shape
        # One call for all random numbers, since each call is slow to compile.
        uniform = jax.random.uniform(key, (count, batch, 1 + dimensions), minval=1e-300)
        levels = (jnp.arange(count)[:, None] + uniform[0, :, 0]) / count
        means, offsets = jax.vmap(self.parts)(levels, ndtri(uniform[..., 1:]))
        return means + offsets
