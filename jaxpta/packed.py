"""Many small symmetric matrices at once, with the batch axis last, where it fills the SIMD lanes.

Half of each matrix is kept, as a rectangle: row `i` holds the elements `(i, i), (i, i + 1), ...`,
wrapping round, for half a turn. A rank-one update is then a single elementwise loop.
"""

from collections.abc import Callable, Sequence
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

Packed = Float[Array, "n half *batch"]

# Rows taken in one pass over the matrices. More would spill the registers.
_RANK = 4

_at = partial(lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False)


def _take(array: Array, indices: Array | np.ndarray) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _indices(size: int) -> tuple[np.ndarray, np.ndarray]:
    rows, offsets = np.indices((size, size // 2 + 1), dtype=np.int32)
    return rows, (rows + offsets) % size


def _places(size: int) -> Array:
    """Where each element of the square lies in the flattened rectangle."""
    rows, columns = _indices(size)
    places = np.empty((size, size), np.int32)
    places[rows, columns] = places[columns, rows] = np.arange(rows.size).reshape(rows.shape)
    return jnp.asarray(places)


def pack(matrices: Float[Array, "n n *batch"]) -> Packed:
    return matrices[_indices(len(matrices))]


def unpack(matrices: Packed) -> Float[Array, "n n *batch"]:
    return _take(lax.collapse(matrices, 0, 2), _places(len(matrices)))


def identity(size: int) -> Float[np.ndarray, "n half 1"]:
    return np.equal(*_indices(size)).astype(float)[..., None]


def outer(vectors: Float[Array, " n *batch"]) -> Packed:
    """`v v'` for each vector."""
    return vectors[:, None] * _take(vectors, _indices(len(vectors))[1])


def _over_rows[State](step: Callable[[Sequence, State], State], size: int, state: State) -> State:
    """Give `step` the row numbers, a few at a time. The compiled code does not grow with `size`."""
    passes, rest = divmod(size, _RANK)
    state = lax.fori_loop(
        0, passes, lambda n, state: step([n * _RANK + i for i in range(_RANK)], state), state
    )
    return step(range(size - rest, size), state)


def multiply(
    matrices: Packed, vectors: Float[Array, "vector n batch"]
) -> Float[Array, "vector n batch"]:
    """Each matrix times each of its vectors."""
    flat, places = lax.collapse(matrices, 0, 2), _places(len(matrices))

    def add(rows: Sequence, total: Array) -> Array:
        for row in rows:
            total += _take(flat, _at(places, row)) * _at(vectors, row, 1)[:, None]
        return total

    return _over_rows(add, len(matrices), jnp.zeros_like(vectors))


def invert(matrices: Packed) -> tuple[Packed, Float[Array, " batch"]]:
    """The inverse and `ln det` of positive-definite matrices that have a unit diagonal.

    This is an outer-product Cholesky factorisation whose columns have the identity taken off them
    (the sweep operator). The same updates then build `2 I - A^-1` in the rows that are finished.
    """
    size = len(matrices)
    places = _places(size)

    def eliminate(pivots: Sequence, state: tuple[Array, Array]) -> tuple[Array, Array]:
        matrices, log_det = state
        columns: list[Array] = []
        product = jnp.ones_like(log_det)
        for pivot in pivots:
            column = _take(lax.collapse(matrices, 0, 2), _at(places, pivot))
            for earlier in columns:
                column -= _at(earlier, pivot) * earlier
            root = jnp.sqrt(_at(column, pivot))
            product *= root
            # XLA stores the result of a division. Without the barrier it would make this a product,
            # and compute that again for every element of the update, ten times slower.
            divisor = lax.optimization_barrier(jnp.broadcast_to(root, column.shape))
            columns.append((column - (jnp.arange(size) == pivot)[:, None]) / divisor)
        for column in columns:
            matrices -= outer(column)
        return matrices, log_det + 2 * jnp.log(product)

    swept, log_det = _over_rows(eliminate, size, (matrices, jnp.zeros(matrices.shape[-1])))
    return -swept + 2 * identity(size), log_det
