"""Cholesky kernels with closed-form derivatives, and batched conjugate gradients."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

_MAX_CG_STEPS = 200


def _over_batches(factorise: Callable[[Array], Any]) -> Callable[[Array], Any]:
    """Extend a function of one matrix to leading batch axes, those of `vmap` included.

    On the CPU the batch becomes a loop. jaxlib 0.10 shares a batched LAPACK call among the threads
    of the pool that runs the caller, and deadlocks when each of those threads makes one.
    """

    @jax.custom_batching.custom_vmap
    def batched(matrices: Array) -> Any:
        if matrices.ndim == 2:
            return factorise(matrices)
        flat = lax.platform_dependent(
            matrices.reshape(-1, *matrices.shape[-2:]),
            cpu=partial(lax.map, factorise),
            default=jax.vmap(factorise),
        )
        return jax.tree.map(lambda leaf: leaf.reshape(matrices.shape[:-2] + leaf.shape[1:]), flat)

    @batched.def_vmap
    def _(size: int, is_batched: list[bool], matrices: Array) -> tuple[Any, Any]:
        result = batched(matrices)
        return result, jax.tree.map(lambda _: True, result)

    return batched


def _cholesky(matrix: Array) -> Array:
    # A symmetric matrix, transposed, is already in LAPACK's column order: that saves a copy.
    return lax.linalg.cholesky(matrix.T, symmetrize_input=False)


cholesky = _over_batches(_cholesky)


@_over_batches
def _inverse_factor(matrix: Array) -> Array:
    identity = jnp.eye(len(matrix), dtype=matrix.dtype)
    return lax.linalg.triangular_solve(_cholesky(matrix), identity, left_side=True, lower=True)


@jax.custom_jvp
def inverse_factor(matrix: Float[Array, "*batch n n"]) -> Float[Array, "*batch n n"]:
    """`L^-1`, where `L` is the lower Cholesky factor of a positive-definite `matrix`."""
    return _inverse_factor(matrix)


@inverse_factor.defjvp
def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    inverse = inverse_factor(*primals)
    change = inverse @ tangents[0] @ inverse.mT
    size = inverse.shape[-1]
    return inverse, -(change * (jnp.tri(size) - jnp.eye(size) / 2)) @ inverse


def diagonal(matrix: Float[Array, "*batch n n"]) -> Float[Array, "*batch n"]:
    """The diagonal of each matrix."""
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)


@jax.custom_jvp
def quadratic_and_log_det(
    matrix: Float[Array, "*batch n n"], vector: Float[Array, "*batch n"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """`v' A^-1 v` and `ln det A` for a positive-definite `A`, from one factorisation."""
    # With v as a border, the factor's last row is L^-1 v, which saves a second LAPACK call.
    # The corner has only to keep the bordered matrix positive definite.
    corner = jnp.full_like(vector[..., :1], 1e150)
    bordered = jnp.concatenate(
        [
            jnp.concatenate([matrix, vector[..., None]], axis=-1),
            jnp.concatenate([vector, corner], axis=-1)[..., None, :],
        ],
        axis=-2,
    )
    factor = cholesky(bordered)
    return (factor[..., -1, :-1] ** 2).sum(-1), 2 * jnp.log(diagonal(factor)[..., :-1]).sum(-1)


@quadratic_and_log_det.defjvp
def _(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (matrix, vector), (d_matrix, d_vector) = primals, tangents
    inverse = inverse_factor(matrix)
    whitened = (inverse * vector[..., None, :]).sum(-1)
    solved = (inverse * whitened[..., None]).sum(-2)
    outer = solved[..., :, None] * solved[..., None, :]
    values = (whitened**2).sum(-1), -2 * jnp.log(diagonal(inverse)).sum(-1)
    changes = (
        2 * (solved * d_vector).sum(-1) - (outer * d_matrix).sum((-2, -1)),
        ((inverse.mT @ inverse) * d_matrix).sum((-2, -1)),
    )
    return values, changes


def conjugate_gradients(
    multiply: Callable[[Array], Array], vectors: Array, axes: tuple[int, ...], tolerance: float
) -> tuple[Array, Array]:
    """Solve a batch of positive-definite systems `A s = v`, and return `s` and `v' s`.

    One vector spans `axes`, and the other axes are the batch. Steps go on until each residual's
    squared norm is below `tolerance`; `v' s` is then within `tolerance / min eig(A)` of its limit,
    and is NaN for a system that never got there. Under `jit`, an unused `s` costs nothing.
    """

    def dot(left: Array, right: Array) -> Array:
        return (left * right).sum(axes, keepdims=True)

    def unfinished(state: tuple[Array, ...]) -> Array:
        steps, norm = state[:2]
        return (steps < _MAX_CG_STEPS) & (norm > tolerance).any()

    def step(state: tuple[Array, ...]) -> tuple[Array, ...]:
        steps, norm, residual, direction, solution, quadratic = state
        image = multiply(direction)
        active = norm > 0
        length = jnp.where(active, norm / dot(direction, image), 0.0)
        residual = residual - length * image
        new_norm = dot(residual, residual)
        return (
            steps + 1,
            new_norm,
            residual,
            residual + jnp.where(active, new_norm / norm, 0.0) * direction,
            solution + length * direction,
            quadratic + length * norm,
        )

    norm = dot(vectors, vectors)
    start = jnp.array(0), norm, vectors, vectors, jnp.zeros_like(vectors), jnp.zeros_like(norm)
    _, norm, _, _, solution, quadratic = lax.while_loop(unfinished, step, start)
    return solution, jnp.where(norm <= tolerance, quadratic, jnp.nan).squeeze(axes)
