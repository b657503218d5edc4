"""Cholesky kernels with closed-form derivatives."""

from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxpta import tiled
from jaxpta.running import on_one_core

# Larger matrices are factorised by LAPACK, and their triangles are taken by halves.
_SMALL = 128
# On a CPU, XLA gives a product of short rows to its fast library only if the result has so many
# rows and columns. From the first size on, padding up to that pays.
_WORTH_PADDING, _LIBRARY_SIDE, _SHORT_ROW = 24, 33, 128
# The float32 numbers in a CPU's register, and the registers that one sum may take for its factors.
REGISTER, _TERMS = 8, 12


def _over_batches(
    use: Callable[[Array], Any], unroll: int, needs_lapack: bool = True
) -> Callable[[Array], Any]:
    """From a function of one Cholesky factor, one of matrices with any batch axes, `vmap`'s too.

    On a CPU, many small matrices are factorised side by side. Whatever needs LAPACK is a loop:
    jaxlib shares a batched call among the threads of the pool that runs the caller, and deadlocks
    when each of those threads makes one. Unrolled calls can run on different cores, and take longer
    to compile.
    """

    def factorise(matrix: Array) -> Any:
        return use(_cholesky(matrix))

    def loop(matrices: Array) -> Any:
        each: Callable[[Array], Any] = factorise
        copies = 1 if on_one_core.value else unroll
        if len(matrices) >= tiled.LANES and matrices.shape[-1] <= _SMALL:
            if not needs_lapack:
                return tiled.cholesky(matrices, use)
            each, matrices = use, tiled.cholesky(matrices, lambda factor: factor)
        return lax.scan(lambda _, item: (None, each(item)), None, matrices, unroll=copies)[1]

    @jax.custom_batching.custom_vmap
    def batched(matrices: Array) -> Any:
        if matrices.ndim == 2:
            return factorise(matrices)
        flat = matrices.reshape(-1, *matrices.shape[-2:])
        found = lax.platform_dependent(flat, cpu=loop, default=jax.vmap(factorise))
        return jax.tree.map(lambda part: part.reshape(matrices.shape[:-2] + part.shape[1:]), found)

    @batched.def_vmap
    def _(size: int, is_batched: list[bool], matrices: Array) -> tuple[Any, Any]:
        found = batched(matrices)
        return found, jax.tree.map(lambda _: True, found)

    return batched


def _cholesky(matrix: Array) -> Array:
    """The lower factor, from the upper triangle. What lies above its diagonal is undefined."""
    # Each saves a copy: the transpose is in LAPACK's column order, and the bare primitive does
    # not clear the other triangle.
    return lax.linalg.cholesky_p.bind(matrix.T)


def _invert_triangle(factor: Array) -> Array:
    """By halves: matrix products are faster than a large triangular solve."""
    size, half = len(factor), len(factor) // 2
    if size <= _SMALL:
        identity = jnp.eye(size, dtype=factor.dtype)
        return lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    first, last = _invert_triangle(factor[:half, :half]), _invert_triangle(factor[half:, half:])
    corner = -last @ factor[half:, :half] @ first
    return jnp.block([[first, jnp.zeros_like(corner.T)], [corner, last]])


def _gram_of_triangle(lower: Array) -> Array:
    """`L'L` by halves, which skips the zeros: a third of the arithmetic."""
    half = lower.shape[-1] // 2
    if half <= _SMALL:
        return lower.mT @ lower
    left, last = lower[..., half:, :half].mT, lower[..., half:, half:]
    first, corner = _gram_of_triangle(lower[..., :half, :half]) + left @ left.mT, left @ last
    return jnp.block([[first, corner], [corner.mT, _gram_of_triangle(last)]])


_inverse_factor = _over_batches(_invert_triangle, unroll=4)


def _border_and_pivots(factor: Array) -> Array:
    columns = factor.T
    return jnp.stack([columns[:-1, -1], columns.ravel()[: -1 : len(factor) + 1]])


_last_row_and_pivots = _over_batches(_border_and_pivots, unroll=32, needs_lapack=False)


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


def _term_by_term(left: Array, right: Array) -> Array:
    """`left @ right` as elementwise sums, each of as many terms as a CPU has registers for."""

    def terms(start: Array | int, count: int) -> Array:
        some = partial(lax.dynamic_slice_in_dim, start_index=start, slice_size=count)
        columns = some(left, axis=-1, allow_negative_indices=False)
        rows = some(right, axis=-2, allow_negative_indices=False)
        outer = [columns[..., k, None] * rows[..., k, None, :] for k in range(count)]
        return reduce(jnp.add, outer)

    def add(step: Array, sums: Array) -> Array:
        return sums + terms(first + step * _TERMS, _TERMS)

    steps = (left.shape[-1] - 1) // _TERMS
    first = left.shape[-1] - steps * _TERMS
    return lax.fori_loop(0, steps, add, terms(0, first)) if steps else terms(0, first)


def _widened(left: Array, right: Array) -> Array:
    """`left @ right`, padded to a size that XLA gives to its library."""

    def padded(matrices: Array, axis: int) -> Array:
        padding = [(0, 0)] * matrices.ndim
        padding[axis] = 0, max(0, _LIBRARY_SIDE - matrices.shape[axis])
        return jnp.pad(matrices, padding)

    whole = lax.optimization_barrier(padded(left, -2) @ padded(right, -1))
    return whole[..., : left.shape[-2], : right.shape[-1]]


def product(left: Array | np.ndarray, right: Array) -> Array:
    """`left @ right` for batches of small matrices.

    In float32, it is fastest if the columns of `right` fill whole registers.
    """
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    if right.dtype == jnp.float32 and columns < _LIBRARY_SIDE and not columns % REGISTER:
        on_cpu = _term_by_term
    elif _WORTH_PADDING <= min(rows, columns) < _LIBRARY_SIDE and inner <= _SHORT_ROW:
        on_cpu = _widened
    else:
        return left @ right
    return lax.platform_dependent(left, right, cpu=on_cpu, default=jnp.matmul)


def diagonal(matrix: Float[Array, "*batch n n"]) -> Float[Array, "*batch n"]:
    """The diagonal of each matrix."""
    return jnp.diagonal(matrix, axis1=-2, axis2=-1)


def with_spare(array: Array, axes: int = 1) -> Array:
    """`array` with a zero appended along each of its last `axes` axes."""
    return jnp.pad(array, [(0, 0)] * (array.ndim - axes) + [(0, 1)] * axes)


def _bordered(excess: Array, vector: Array) -> Array:
    size = vector.shape[-1]
    # The corner has only to keep the bordered matrix positive definite.
    corner = jnp.finfo(excess.dtype).max ** 0.5
    border = jnp.concatenate([vector, jnp.full_like(vector[..., :1], corner)], axis=-1)
    last = jnp.arange(size + 1) == size
    matrix = excess + jnp.eye(size + 1, dtype=excess.dtype)
    return jnp.where(last, lax.optimization_barrier(border)[..., None], matrix)


def whitening(
    excess: Float[Array, "*batch n+1 n+1"], vector: Float[Array, "*batch n"]
) -> tuple[Float[Array, "*batch n n"], Float[Array, "*batch n"], Float[Array, "*batch"]]:
    """`L^-1`, `L^-1 v` and `ln det A`, for `A = L L'` as in `quadratic_and_log_det`."""
    inverse = inverse_factor(excess[..., :-1, :-1] + jnp.eye(vector.shape[-1]))
    whitened = (inverse * vector[..., None, :]).sum(-1)
    return inverse, whitened, -2 * jnp.log(diagonal(inverse)).sum(-1)


@cache
def _trailing_parts(first: int) -> Callable[[Array], tuple[Array, Array]]:
    def parts(factor: Array) -> tuple[Array, Array]:
        return _invert_triangle(factor[first:-1, first:-1]), _border_and_pivots(factor)

    return _over_batches(parts, unroll=4)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def trailing_whitening(excess: Array, vector: Array, first: int) -> tuple[Array, Array, Array]:
    """`whitening`, with only the rows and columns of `L^-1` from `first` on, which is cheaper."""
    inverse, rows = _trailing_parts(first)(_bordered(excess, vector))
    return inverse, rows[..., 0, :], 2 * jnp.log(rows[..., 1, :]).sum(-1)


@trailing_whitening.defjvp
def _(first: int, primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple:
    found = jax.jvp(whitening, primals, tangents)
    return tuple((inverse[..., first:, first:], *rest) for inverse, *rest in found)


@jax.custom_jvp
def quadratic_and_log_det(
    excess: Float[Array, "*batch n+1 n+1"], vector: Float[Array, "*batch n"]
) -> tuple[Float[Array, "*batch"], Float[Array, "*batch"]]:
    """`v' A^-1 v` and `ln det A`, for a positive-definite `A = I + excess`.

    `excess` has a spare last row and column of zeros. With `v` written there, the factor's last
    row is `L^-1 v`, so one LAPACK call does everything, and nothing is copied to make room.
    """
    whitened, pivots = jnp.moveaxis(_last_row_and_pivots(_bordered(excess, vector)), -2, 0)
    return (whitened**2).sum(-1), 2 * jnp.log(pivots).sum(-1)


@quadratic_and_log_det.defjvp
def _(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    (excess, vector), (d_excess, d_vector) = primals, tangents
    inverse, whitened, log_det = whitening(excess, vector)
    solved = (inverse * whitened[..., None]).sum(-2)
    d_matrix = d_excess[..., :-1, :-1]
    values = (whitened**2).sum(-1), log_det
    changes = (
        (solved * (2 * d_vector - (d_matrix * solved[..., None, :]).sum(-1))).sum(-1),
        (_gram_of_triangle(inverse) * d_matrix).sum((-2, -1)),
    )
    return values, changes
