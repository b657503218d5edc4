"""Cross terms between pulsars: everything that follows from the whitened common modes.

With each pulsar whitened by its own covariance, the data `y` have covariance `I + M`, where
`M_ab = G_ab R_a R_b'`, `G` is the off-diagonal part of the correlation matrix and `R` the response
to the common coefficients. The likelihood, the optimal statistic and the sweep all start here.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpta.linalg import quadratic_and_log_det
from jaxpta.sky import Correlation


class Modes(NamedTuple):
    """`W_a = R_a' R_a` is `F' C_a^-1 F`, and `x_a = R_a' y_a` is `F' C_a^-1 r`."""

    response: Float[Array, "*draw pulsar mode column"]
    data: Float[Array, "*draw pulsar mode"]

    def scaled(self, variances: Float[Array, " column"]) -> "Modes":
        """The response to a process with these variances, per unit of its standard deviation."""
        response = self.response[..., : len(variances)]
        return Modes(response * jnp.sqrt(variances + 1e-300), self.data)

    def pair_products(self) -> Float[Array, "*draw pulsar pulsar"]:
        """`x_a' x_b`: each pair's cross-correlation, weighted by the noise."""
        x = (self.response * self.data[..., None]).sum(-2)
        return x @ x.mT

    def pair_weights(self) -> Float[Array, "*draw pulsar pulsar"]:
        """`tr(W_a W_b)`: the variance of `x_a' x_b`, and its mean per unit of correlation."""
        w = (self.response.mT @ self.response).reshape(*self.data.shape[:-1], -1)
        return w @ w.mT

    def coupling(self, cross: Correlation, rows: Int[Array, " row"]) -> Float[Array, "row row"]:
        """`M` on some `rows` of the modes, which are counted through all pulsars."""
        _, modes, columns = self.response.shape
        response, pulsars = self.response.reshape(-1, columns)[rows], rows // modes
        return (response @ response.T) * cross[pulsars][:, pulsars]


def log_likelihood_ratio(
    coupling: Float[Array, "row row"], data: Float[Array, " row"]
) -> Float[Array, ""]:
    """ln L with cross terms minus ln L without, exactly."""
    quadratic, log_det = quadratic_and_log_det(coupling + jnp.eye(len(data)), data)
    return (data @ data - quadratic - log_det) / 2
