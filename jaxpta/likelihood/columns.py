"""`ln det(I + W G)` at a cost that grows as pulsars cubed, not as (pulsars x columns) cubed.

If all the pulsars' `W` were diagonal in one basis, with diagonals `D`, the determinant would be a
product over its columns `k` of those of `A_k = I + D_k^1/2 G D_k^1/2`. In the eigenbasis of their
mean they nearly are. What is left, the correlations `c_kl` of each `W`, adds nothing at first
order, and at second `-1/2 sum c_kl' (S_k * S_l) c_kl`, with `S = I - A^-1` and `*` elementwise.
"""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxpta.linalg import diagonal, inverse_factor
from jaxpta.sky import Correlation


def log_det_by_column(
    response: Float[Array, "pulsar mode column"], cross: Correlation | np.ndarray
) -> Float[Array, ""]:
    """For `W = R'R`. Its error is of third order, and the caller must measure it."""
    pulsars, _, columns = response.shape
    rows = response.reshape(-1, columns)
    response = response @ jnp.linalg.eigh(rows.T @ rows)[1]
    roots = jnp.sqrt((response**2).sum(1) + 1e-30)
    unit = response / roots[:, None]
    left = (unit.mT @ unit) * (1 - jnp.eye(columns, dtype=unit.dtype))

    identity = jnp.eye(pulsars, dtype=unit.dtype)
    inverse = inverse_factor(identity + roots.T[:, :, None] * cross * roots.T[:, None])
    shares, last = identity - inverse.mT @ inverse, jnp.moveaxis(left, 0, -1)

    def second_order(pulsar: tuple[Array, Array]) -> Array:
        own, row = pulsar
        return jnp.vdot(own, jnp.einsum("klb,kb->kl", last * row, row))

    rest = lax.map(second_order, (left, shares.swapaxes(0, 1))).sum()
    return -2 * jnp.log(diagonal(inverse)).sum() - rest / 2
