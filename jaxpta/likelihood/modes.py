"""Cross terms between pulsars: everything that follows from the whitened common modes.

Both data models give, for each pulsar, `W_a = F' C_a^-1 F = R_a' R_a` and `x_a = F' C_a^-1 r`. With
each pulsar whitened by its own covariance `C_a`, the data `y` have covariance `I + M`, where
`M_ab = G_ab R_a R_b'` and `G` is the off-diagonal part of the correlation matrix. The optimal
statistic, the Bayes factors and the sweep all start here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpta.linalg import conjugate_gradients, quadratic_and_log_det, with_spare
from jaxpta.sky import Correlation


class Modes(ABC):
    """Each pulsar's `W` and `x`, in whatever form suits the data model."""

    @abstractmethod
    def scaled(self, variances: Float[Array, " column"]) -> Self:
        """For a process with these variances, per unit of its standard deviation."""

    @abstractmethod
    def projection(self) -> Float[Array, "pulsar column"]:
        """`x`."""

    @abstractmethod
    def noise(self, key: PRNGKeyArray) -> Float[Array, "pulsar column"]:
        """A Gaussian draw with the covariance `W`."""

    @abstractmethod
    def weigher(self) -> Callable[[Float[Array, "sky pulsar column"]], Array]:
        """The function that applies `W`."""

    @abstractmethod
    def pair_weights(self) -> Float[Array, "pulsar pulsar"]:
        """`tr(W_a W_b)`: the variance of `x_a' x_b`, and its mean per unit of correlation."""

    @abstractmethod
    def determinants(self, strong: int) -> Callable[[Correlation], tuple[Array, Array]]:
        """From `G` to `ln det(I + M)` and `tr M^2`, on at least the `strong` strongest modes."""

    def pair_products(self) -> Float[Array, "pulsar pulsar"]:
        """`x_a' x_b`: each pair's cross-correlation, weighted by the noise."""
        x = self.projection()
        return x @ x.T

    def quadratic_gains(
        self, crosses: Float[Array, "sky pulsar pulsar"], tolerance: float
    ) -> Float[Array, " sky"]:
        """`y'y - y'(I + M)^-1 y = x'G (I + W G)^-1 x` for each sky, without forming `M`."""
        x, weigh = self.projection(), self.weigher()
        first = crosses @ x
        rest = conjugate_gradients(lambda vectors: crosses @ vectors, weigh, first, tolerance)[1]
        return (first * x).sum((1, 2)) - rest


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseModes(Modes):
    """`R` and `y` themselves."""

    response: Float[Array, "pulsar mode column"]
    data: Float[Array, "pulsar mode"]

    def scaled(self, variances: Float[Array, " column"]) -> "DenseModes":
        response = self.response[..., : len(variances)]
        return DenseModes(response * jnp.sqrt(variances + 1e-300), self.data)

    def projection(self) -> Float[Array, "pulsar column"]:
        return (self.response * self.data[..., None]).sum(-2)

    def noise(self, key: PRNGKeyArray) -> Float[Array, "pulsar column"]:
        return DenseModes(self.response, jax.random.normal(key, self.data.shape)).projection()

    def weigher(self) -> Callable[[Array], Array]:
        w = self.response.mT @ self.response
        return lambda vectors: (vectors.swapaxes(0, 1) @ w).swapaxes(0, 1)

    def pair_weights(self) -> Float[Array, "pulsar pulsar"]:
        w = (self.response.mT @ self.response).reshape(len(self.data), -1)
        return w @ w.T

    def determinants(self, strong: int) -> Callable[[Correlation], tuple[Array, Array]]:
        rows = self.strongest(strong)

        def terms(cross: Correlation) -> tuple[Array, Array]:
            coupling = self.coupling(cross, rows)
            log_det = quadratic_and_log_det(coupling, jnp.zeros(strong))[1]
            return log_det, jnp.vdot(coupling, coupling)

        return terms

    def strongest(self, count: int) -> Int[Array, " count"]:
        """The rows, counted through all pulsars, that respond most, in falling order."""
        return lax.top_k((self.response**2).sum(-1).ravel().astype(jnp.float32), count)[1]

    def coupling(self, cross: Correlation, rows: Int[Array, " row"]) -> Array:
        """`M` on some `rows` of the modes, counted through all pulsars, and a spare row."""
        _, modes, columns = self.response.shape
        response = jnp.pad(self.response.reshape(-1, columns)[rows], ((0, 1), (0, 0)))
        pulsars = with_spare(rows // modes)
        return (response @ response.T) * lax.optimization_barrier(cross[:, pulsars])[pulsars]
