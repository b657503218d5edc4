"""Cholesky kernels with closed-form derivatives, and batched conjugate gradients."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

_MAX_CG_STEPS = 200
# Unrolled factorisations can run on different cores.
_UNROLL = 32
# OpenBLAS keeps a solve on one thread up to the first size; threads pay off towards the second.
_SMALL_SOLVE, _LARGE_SOLVE = 31, 256


def _over_batches(factorise: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Extend a function of one matrix to leading batch axes, those of `vmap` included.

    On the CPU the batch becomes a loop. jaxlib 0.10 shares a batched LAPACK call among the threads
    of the pool that runs the caller, and deadlocks when each of those threads makes one.
    """

    def loop(matrices: Array) -> Array:
        return lax.scan(lambda _, item: (None, factorise(item)), None, matrices, unroll=_UNROLL)[1]

    @jax.custom_batching.custom_vmap
    def batched(matrices: Array) -> Array:
        if matrices.ndim == 2:
            return factorise(matrices)
        flat = matrices.reshape(-1, *matrices.shape[-2:])
        result = lax.platform_dependent(flat, cpu=loop, default=jax.vmap(factorise))
        return result.reshape(matrices.shape[:-2] + result.shape[1:])

    batched.def_vmap(lambda size, is_batched, matrices: (batched(matrices), True))
    return batched


def _cholesky(matrix: Array) -> Array:
    """The lower factor, from the upper triangle. What lies above its diagonal is undefined."""
    # Each saves a copy: the transpose is in LAPACK's column order, and the bare primitive does
    # not clear the other triangle.
    return lax.linalg.cholesky_p.bind(matrix.T)


def _invert_triangle(factor: Array) -> Array:
    """By halves: matrix products are faster than a triangular solve, which also starts threads."""
    size, half = len(factor), len(factor) // 2
    if size <= _SMALL_SOLVE or 4 * _SMALL_SOLVE < size <= _LARGE_SOLVE:
        return lax.linalg.triangular_solve(factor, jnp.eye(size), left_side=True, lower=True)
    first, last = _invert_triangle(factor[:half, :half]), _invert_triangle(factor[half:, half:])
    corner = -last @ factor[half:, :half] @ first
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, last]])


@_over_batches
def _inverse_factor(matrix: Array) -> Array:
    return _invert_triangle(_cholesky(matrix))


@_over_batches
def _last_row_and_pivots(matrix: Array) -> Array:
    columns = _cholesky(matrix).T
    return jnp.stack([columns[:-1, -1], columns.ravel()[: -1 : len(matrix) + 1]])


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


def with_spare(array: Array, axes: int = 1) -> Array:
    """`array` with a zero appended along each of its last `axes` axes."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, 1)] * axes)


@jax.custom_jvp
def quadratic_and_log_det(
    excess: Float[Array, "*batch n+1 n+1"], vector: Float[Array, "*batch n"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """`v' A^-1 v` and `ln det A`, for a positive-definite `A = I + excess`.

    `excess` has a spare last row and column of zeros. With `v` written there, the factor's last
    row is `L^-1 v`, so one LAPACK call does everything, and nothing is copied to make room.
    """
    size = vector.shape[-1]
    # The corner has only to keep the bordered matrix positive definite.
    border = jnp.concatenate([vector, jnp.full_like(vector[..., :1], 1e150)], axis=-1)
    last = jnp.arange(size + 1) == size
    bordered = jnp.where(last, lax.optimization_barrier(border)[..., None], excess + jnp.eye(size + 1))
    whitened, pivots = jnp.moveaxis(_last_row_and_pivots(bordered), -2, 0)
    return (whitened**2).sum(-1), 2 * jnp.log(pivots).sum(-1)


@quadratic_and_log_det.defjvp
def _(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (excess, vector), (d_excess, d_vector) = primals, tangents
    inverse = inverse_factor(excess[..., :-1, :-1] + jnp.eye(vector.shape[-1]))
    whitened = (inverse * vector[..., None, :]).sum(-1)
    solved = (inverse * whitened[..., None]).sum(-2)
    d_matrix = d_excess[..., :-1, :-1]
    values = (whitened**2).sum(-1), -2 * jnp.log(diagonal(inverse)).sum(-1)
    changes = (
        (solved * (2 * d_vector - (d_matrix * solved[..., None, :]).sum(-1))).sum(-1),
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
