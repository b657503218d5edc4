"""The likelihood of compressed data without cross terms, which is a product over pulsars.

A pulsar's data are `y = U c + n`, with unit white noise `n` and coefficients `c` of variance `phi`,
so their covariance is `K = I + U phi U'`. Every ln L here is relative to white noise alone.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jaxpta import panels
from jaxpta.likelihood.modes import DenseModes
from jaxpta.linalg import product, quadratic_and_log_det, trailing_whitening, whitening, with_spare
from jaxpta.sky import Correlation

# In s^2: far below any variance that matters, and safe to divide by, squared too.
_TINY = 1e-100


class Group(NamedTuple):
    """Pulsars of like rank. Where that is close to the column count, `U'U` and `U'y` are kept.

    `columns` says which of each pulsar's columns these are, unless they are all of them.
    """

    pulsars: Int[Array, " member"]
    basis: Float[Array, "member row+1 column"]
    data: Float[Array, "member row"]
    gram: Float[Array, "member column+1 column+1"] | None = None
    inner: Float[Array, "member column"] | None = None
    columns: Int[Array | np.ndarray, "member column"] | None = None

    @classmethod
    def of(cls, pulsars: Any, basis: Any, data: Any) -> Group:
        """From `U` and `y`, in NumPy or in JAX."""
        pad = basis.__array_namespace__().pad
        group = cls(pulsars, pad(basis, ((0, 0), (0, 1), (0, 0))), data)
        if basis.shape[-2] < basis.shape[-1]:
            return group
        gram = pad(basis.mT @ basis, ((0, 0), (0, 1), (0, 1)))
        return group._replace(gram=gram, inner=(basis * data[..., None]).sum(-2))

    def own(self, variances: Float[Array, "pulsar column"]) -> Float[Array, "member column"]:
        if self.columns is None:
            return variances[self.pulsars]
        return variances[self.pulsars[:, None], self.columns]

    def signal(self, variances: Float[Array, "member column"]) -> Array:
        """`U phi U'`, with the spare row and column that the factorisation wants."""
        return product(self.basis * variances[:, None, :], self.basis.mT)

    def scaled_gram(self, variances: Array) -> tuple[Array, Array]:
        """`phi^1/2 U'U phi^1/2`, with the spare row and column, and `phi^1/2 U'y`.

        Scaled so, a vanishing amplitude leaves `I` plus this positive definite.
        """
        # The barrier stops XLA from taking each root once for every element.
        root = lax.optimization_barrier(with_spare(jnp.sqrt(variances + _TINY)))
        return root[:, :, None] * self.gram * root[:, None, :], root[:, :-1] * self.inner

    def log_likelihoods(self, variances: Array, mean: Array | None) -> Float[Array, " member"]:
        if mean is None:
            return _log_likelihoods(lax.stop_gradient(self), variances)
        basis = self.basis[:, :-1]
        data = self.data - (basis[..., : mean.shape[-1]] * mean[self.pulsars, None]).sum(-1)
        shifted = self._replace(data=data, inner=(basis * data[..., None]).sum(-2))
        return _plain_log_likelihoods(shifted, variances) + (self.data**2 - data**2).sum(-1) / 2

    def relative(self, quadratic: Array, log_det: Array) -> Float[Array, " member"]:
        """ln L, from `y'K^-1 y` and `ln det K`."""
        return ((self.data**2).sum(-1) - quadratic - log_det) / 2

    def whiten(self, variances: Array, common: int) -> tuple[Array, Array, Array]:
        """ln L, and the fields of `DenseModes` for the first `common` columns."""
        # The common columns are zero but for their last rows, and L^-1 is lower triangular.
        size = self.data.shape[-1]
        first, padding = max(0, size - common), ((0, 0), (max(0, common - size), 0))
        inverse, whitened, log_det = trailing_whitening(self.signal(variances), self.data, first)
        response = jnp.pad(product(inverse, self.basis[:, first:-1, :common]), (*padding, (0, 0)))
        log_likelihoods = self.relative((whitened**2).sum(-1), log_det)
        return log_likelihoods, response, jnp.pad(whitened[:, first:], padding)


def _plain_log_likelihoods(group: Group, variances: Array) -> Float[Array, " member"]:
    if group.gram is None:
        return group.relative(*quadratic_and_log_det(group.signal(variances), group.data))
    # The same by Woodbury's identity, which needs no matrix product.
    explained, log_det = quadratic_and_log_det(*group.scaled_gram(variances))
    return (explained - log_det) / 2


_log_likelihoods = jax.custom_jvp(_plain_log_likelihoods)


@_log_likelihoods.defjvp
def _(primals: tuple[Group, Array], tangents: tuple[Group, Array]) -> tuple[Array, Array]:
    """`d ln L / d phi_j = (x_j^2 - W_jj) / 2`, with `x = U'K^-1 y` and `W = U'K^-1 U`."""
    group, variances = primals
    if group.gram is None:
        inverse, whitened, log_det = whitening(group.signal(variances), group.data)
        values = group.relative((whitened**2).sum(-1), log_det)
        response = inverse @ group.basis[:, :-1]
        slopes = (response * whitened[..., None]).sum(-2) ** 2 - (response**2).sum(-2)
    else:
        excess, vector = group.scaled_gram(variances)
        inverse, whitened, log_det = whitening(excess, vector)
        values = ((whitened**2).sum(-1) - log_det) / 2
        # phi_j W_jj is 1 - (S^-1)_jj, for S = I + excess.
        scaled = (inverse * whitened[..., None]).sum(-2) ** 2 + ((inverse**2).sum(-2) - 1)
        slopes = scaled / (variances + _TINY)
    return values, (slopes * tangents[1]).sum(-1) / 2


class CompressedKernel(NamedTuple):
    """All pulsars. `order` undoes the grouping; `live` lists the modes that can be non-zero."""

    groups: tuple[Group, ...]
    order: Int[Array, " pulsar"]
    live: Int[Array, " mode"]

    @property
    def dense_modes(self) -> int:
        """The size of the matrix whose determinant the cross terms need."""
        return len(self.live)

    @property
    def arithmetic(self) -> int:
        """The cubes of the sizes of all pulsars' matrices, summed."""
        return sum(group.data.size * group.data.shape[-1] ** 2 for group in self.groups)

    def log_likelihoods(
        self,
        variances: Float[Array, "pulsar bin"],
        mean: Float[Array, "pulsar common"] | None = None,
    ) -> Float[Array, " pulsar"]:
        """Each pulsar's ln L, for coefficients with these variances and, on the lowest, `mean`."""
        variances = lax.optimization_barrier(jnp.repeat(variances, 2, axis=-1))
        parts = [group.log_likelihoods(group.own(variances), mean) for group in self.groups]
        return jnp.concatenate(parts)[self.order]

    def whiten(
        self, variances: Float[Array, "pulsar bin"], common: int
    ) -> tuple[Float[Array, " pulsar"], DenseModes]:
        """Each pulsar's ln L, and its data and first `common` bins whitened by its `K`."""
        variances = lax.optimization_barrier(jnp.repeat(variances, 2, axis=-1))
        parts = [group.whiten(group.own(variances), 2 * common) for group in self.groups]
        log_likelihoods, *modes = (
            jnp.concatenate(part)[self.order] for part in zip(*parts, strict=True)
        )
        return log_likelihoods, DenseModes(*modes)

    def log_likelihood_ratio(
        self, modes: DenseModes, terms: Sequence[tuple[Array, Correlation]]
    ) -> Float[Array, ""]:
        """What the cross terms of these pairs of variances and correlations add to ln L."""
        blocks = [modes.scaled(variances).blocks(g, self.live) for variances, g in terms]
        data = modes.data.ravel()[self.live]

        def excess(down: slice, across: slice) -> Array:
            return reduce(jnp.add, [block(down, across) for block in blocks])

        quadratic, log_det = panels.quadratic_and_log_det_of_blocks(excess, data)
        return (data @ data - quadratic - log_det) / 2
