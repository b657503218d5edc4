"""Cross terms between pulsars: everything that follows from the whitened common modes.

With each pulsar whitened by its own covariance, the data `y` have covariance `I + M`, where
`M_ab = G_ab R_a R_b'`, `G` is the off-diagonal part of the correlation matrix and `R` the response
to the common coefficients. The likelihood, the optimal statistic and the sweep all start here.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxpta.linalg import conjugate_gradients, quadratic_and_log_det, with_spare
from jaxpta.sky import Correlation


class Modes(NamedTuple):
    """`W_a = R_a' R_a` is `F' C_a^-1 F`, and `x_a = R_a' y_a` is `F' C_a^-1 r`."""

    response: Float[Array, "*draw pulsar mode column"]
    data: Float[Array, "*draw pulsar mode"]

    def scaled(self, variances: Float[Array, " column"]) -> "Modes":
        """The response to a process with these variances, per unit of its standard deviation."""
        response = self.response[..., : len(variances)]
        return Modes(response * jnp.sqrt(variances + 1e-300), self.data)

    def respond(self, coefficients: Float[Array, "*draw pulsar column"]) -> Array:
        """`R_a c_a` for each pulsar."""
        return (self.response * coefficients[..., None, :]).sum(-1)

    def project(self, data: Float[Array, "*draw pulsar mode"]) -> Array:
        """`R_a' y_a` for each pulsar."""
        return (self.response * data[..., None]).sum(-2)

    def pair_products(self) -> Float[Array, "*draw pulsar pulsar"]:
        """`x_a' x_b`: each pair's cross-correlation, weighted by the noise."""
        x = self.project(self.data)
        return x @ x.mT

    def pair_weights(self) -> Float[Array, "*draw pulsar pulsar"]:
        """`tr(W_a W_b)`: the variance of `x_a' x_b`, and its mean per unit of correlation."""
        w = (self.response.mT @ self.response).reshape(*self.data.shape[:-1], -1)
        return w @ w.mT

    def strongest(self, count: int) -> Int[Array, " count"]:
        """The rows, counted through all pulsars, that respond most, in falling order."""
        return lax.top_k((self.response**2).sum(-1).ravel().astype(jnp.float32), count)[1]

    def quadratic_gains(
        self, crosses: Float[Array, "sky pulsar pulsar"], tolerance: float
    ) -> Float[Array, " sky"]:
        """`y'y - y'(I + M)^-1 y = x'G (I + W G)^-1 x` for each sky, without forming `M`."""
        w, x = self.response.mT @ self.response, self.project(self.data)

        def weigh(vectors: Float[Array, "sky pulsar column"]) -> Array:
            return (vectors.swapaxes(0, 1) @ w).swapaxes(0, 1)

        first = crosses @ x
        rest = conjugate_gradients(lambda vectors: crosses @ vectors, weigh, first, tolerance)[1]
        return (first * x).sum((1, 2)) - rest

    def coupling(self, cross: Correlation, rows: Int[Array, " row"]) -> Array:
        """`M` on some `rows` of the modes, counted through all pulsars, and a spare row."""
        _, modes, columns = self.response.shape
        response = jnp.pad(self.response.reshape(-1, columns)[rows], ((0, 1), (0, 0)))
        pulsars = with_spare(rows // modes)
        return (response @ response.T) * lax.optimization_barrier(cross[:, pulsars])[pulsars]


def log_likelihood_ratio(
    coupling: Float[Array, "row+1 row+1"], data: Float[Array, " row"]
) -> Float[Array, ""]:
    """ln L with cross terms minus ln L without, exactly."""
    quadratic, log_det = quadratic_and_log_det(coupling, data)
    return (data @ data - quadratic - log_det) / 2
