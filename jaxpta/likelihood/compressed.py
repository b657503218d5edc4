"""The likelihood of compressed data without cross terms, which is a product over pulsars.

A pulsar's data are `y = U c + n`, with unit white noise `n` and coefficients `c` of variance `phi`,
so their covariance is `K = I + U phi U'`. Every ln L here is relative to white noise alone.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxpta.likelihood.modes import Modes
from jaxpta.linalg import diagonal, inverse_factor, quadratic_and_log_det, with_spare


class Group(NamedTuple):
    """Pulsars of like rank. Where that is close to the column count, `U'U` and `U'y` are kept."""

    pulsars: Int[Array, " member"]
    basis: Float[Array, "member row+1 column"]
    data: Float[Array, "member row"]
    gram: Float[Array, "member column+1 column+1"] | None = None
    inner: Float[Array, "member column"] | None = None

    def signal(self, variances: Float[Array, "member column"]) -> Array:
        """`U phi U'`, with the spare row and column that the factorisation wants."""
        return (self.basis * variances[:, None, :]) @ self.basis.mT

    def log_likelihoods(self, variances: Array, mean: Array | None) -> Float[Array, " member"]:
        data, inner = self.data, self.inner
        if mean is not None:
            data -= (self.basis[:, :-1, : mean.shape[-1]] * mean[self.pulsars, None]).sum(-1)
            inner = (self.basis[:, :-1] * data[..., None]).sum(-2)
        white = (self.data**2).sum(-1)
        if self.gram is None:
            quadratic, log_det = quadratic_and_log_det(self.signal(variances), data)
            return (white - quadratic - log_det) / 2
        # The same by Woodbury's identity. Scaled by sqrt(phi), a vanishing amplitude stays
        # positive definite. The barrier stops XLA from taking each root once for every element.
        root = lax.optimization_barrier(with_spare(jnp.sqrt(variances + 1e-300)))
        excess = root[:, :, None] * self.gram * root[:, None, :]
        explained, log_det = quadratic_and_log_det(excess, root[:, :-1] * inner)
        return (white - (data**2).sum(-1) + explained - log_det) / 2

    def whiten(self, variances: Array, common: int) -> tuple[Array, Array, Array]:
        size = self.data.shape[-1]
        inverse = inverse_factor(self.signal(variances)[:, :-1, :-1] + jnp.eye(size))
        whitened = (inverse * self.data[:, None, :]).sum(-1)
        log_likelihoods = ((self.data**2 - whitened**2) / 2 + jnp.log(diagonal(inverse))).sum(-1)
        # The common columns are zero but for their last rows, and L^-1 is lower triangular.
        first = max(0, size - common)
        response = inverse[:, first:, first:] @ self.basis[:, first:-1, :common]
        padding = ((0, 0), (max(0, common - size), 0))
        response, whitened = (
            jnp.pad(response, (*padding, (0, 0))),
            jnp.pad(whitened[:, first:], padding),
        )
        return log_likelihoods, response, whitened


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
        variances = lax.optimization_barrier(variances)
        parts = [group.log_likelihoods(variances[group.pulsars], mean) for group in self.groups]
        return jnp.concatenate(parts)[self.order]

    def whiten(
        self, variances: Float[Array, "pulsar column"], common: int
    ) -> tuple[Float[Array, " pulsar"], Modes]:
        """Each pulsar's ln L, and its data and first `common` columns whitened by its `K`."""
        variances = lax.optimization_barrier(variances)
        parts = [group.whiten(variances[group.pulsars], common) for group in self.groups]
        log_likelihoods, *modes = (
            jnp.concatenate(part)[self.order] for part in zip(*parts, strict=True)
        )
        return log_likelihoods, Modes(*modes)
