"""The likelihood of compressed data without cross terms, which is a product over pulsars.

A pulsar's data are `y = U c + n`, with unit white noise `n` and coefficients `c` of variance `phi`,
so their covariance is `K = I + U phi U'`. Every ln L here is relative to white noise alone.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxpta.likelihood.modes import Modes
from jaxpta.linalg import inverse_factor, quadratic_and_log_det


class Group(NamedTuple):
    """Pulsars of like rank. `gram` is `U'U`, kept where the rank is close to the column count."""

    pulsars: Int[Array, " member"]
    basis: Float[Array, "member row column"]
    data: Float[Array, "member row"]
    gram: Float[Array, "member column column"] | None

    def covariance(self, variances: Float[Array, "member column"]) -> Array:
        signal = (self.basis * variances[:, None, :]) @ self.basis.mT
        return signal + jnp.eye(signal.shape[-1])

    def log_likelihoods(self, variances: Array, mean: Array | None) -> Float[Array, " member"]:
        data = self.data
        if mean is not None:
            data = data - (self.basis[..., : mean.shape[-1]] * mean[self.pulsars, None]).sum(-1)
        white = (self.data**2).sum(-1)
        if self.gram is None:
            quadratic, log_det = quadratic_and_log_det(self.covariance(variances), data)
            return (white - quadratic - log_det) / 2
        # The same by Woodbury's identity. Scaled by sqrt(phi), a vanishing amplitude stays
        # positive definite.
        root = jnp.sqrt(variances + 1e-300)
        matrix = root[:, :, None] * self.gram * root[:, None, :] + jnp.eye(root.shape[-1])
        inner = (self.basis * data[..., None]).sum(-2)
        explained, log_det = quadratic_and_log_det(matrix, root * inner)
        return (white - (data**2).sum(-1) + explained - log_det) / 2


class CompressedKernel(NamedTuple):
    """All pulsars. `order` undoes the grouping; `live` lists the modes that can be non-zero."""

    groups: tuple[Group, ...]
    order: Int[Array, " pulsar"]
    live: Int[Array, " mode"]

    def log_likelihoods(
        self,
        variances: Float[Array, "pulsar column"],
        mean: Float[Array, "pulsar common"] | None = None,
    ) -> Float[Array, " pulsar"]:
        """Each pulsar's ln L, for coefficients with these variances and, on the lowest, `mean`."""
        parts = [group.log_likelihoods(variances[group.pulsars], mean) for group in self.groups]
        return jnp.concatenate(parts)[self.order]

    def modes(self, variances: Float[Array, "pulsar column"], common: int) -> Modes:
        """The data and the first `common` columns, whitened by each pulsar's whole covariance."""
        responses, data = [], []
        for group in self.groups:
            # The common columns are zero but for their last rows, and L^-1 is lower triangular.
            rows = min(common, group.data.shape[-1])
            inverse = inverse_factor(group.covariance(variances[group.pulsars]))[:, -rows:]
            response = inverse[..., -rows:] @ group.basis[:, -rows:, :common]
            padding = ((0, 0), (common - rows, 0))
            responses.append(jnp.pad(response, (*padding, (0, 0))))
            data.append(jnp.pad((inverse * group.data[:, None, :]).sum(-1), padding))
        return Modes(jnp.concatenate(responses)[self.order], jnp.concatenate(data)[self.order])
