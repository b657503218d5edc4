"""Cholesky factors of many small matrices on a CPU, four at a time in the lanes of its registers.

LAPACK spends most of a small factorisation on its own calls. XLA compiles these loops, over tiles
of four rows and columns, into one function.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

LANES = _SIDE = 4

Tiles = Float[Array, "rows columns column row lane"]


def _tile(tiles: Tiles, i: Array, j: Array) -> Array:
    sizes = 1, 1, *tiles.shape[2:]
    return lax.dynamic_slice(tiles, (i, j, 0, 0, 0), sizes, allow_negative_indices=False)[0, 0]


def _with_tile(tiles: Tiles, columns: list[Array], i: Array, j: Array) -> Tiles:
    tile = jnp.stack(columns)[None, None]
    return lax.dynamic_update_slice(tiles, tile, (i, j, 0, 0, 0), allow_negative_indices=False)


def _reduced(tiles: Tiles, i: Array, j: Array) -> Array:
    """A tile, less what the finished columns to its left explain."""

    def less(k: Array, rest: Array) -> Array:
        for own, other in zip(_tile(tiles, i, k), _tile(tiles, j, k), strict=True):
            rest -= other[:, None] * own
        return rest

    return lax.fori_loop(0, j, less, _tile(tiles, i, j))


def _finish_column(j: Array, tiles: Tiles) -> Tiles:
    columns: list[Array] = []
    scales = []
    for index, column in enumerate(_reduced(tiles, j, j)):
        for earlier in columns:
            column -= earlier[index] * earlier
        scales.append(1 / jnp.sqrt(column[index]))
        columns.append(column * scales[-1])
    corner, inverse_pivots = jnp.stack(columns), jnp.stack(scales)

    def below(i: Array, tiles: Tiles) -> Tiles:
        solved: list[Array] = []
        for index, column in enumerate(_reduced(tiles, i, j)):
            for place, earlier in enumerate(solved):
                column -= corner[place, index] * earlier
            solved.append(column * inverse_pivots[index])
        return _with_tile(tiles, solved, i, j)

    return lax.fori_loop(j + 1, len(tiles), below, _with_tile(tiles, columns, j, j))


def cholesky(matrices: Float[Array, "batch n n"], use: Callable[[Array], Any]) -> Any:
    """`use` of each lower factor, which comes from the upper triangle.

    What lies above its diagonal is undefined. From a pivot that is not positive onwards, it is NaN.
    """
    count, size, _ = matrices.shape
    side = -(-size // _SIDE)

    def factorise(start: Array) -> Any:
        # The rows that are appended come after the real pivots, so they move nothing.
        some = lax.dynamic_slice_in_dim(matrices, start, LANES, allow_negative_indices=False)
        some = jnp.pad(some, ((0, 0), *[(0, side * _SIDE - size)] * 2))
        tiles = some.reshape(LANES, side, _SIDE, side, _SIDE).transpose(3, 1, 2, 4, 0)
        tiles = lax.fori_loop(0, side, _finish_column, tiles)
        factors = tiles.transpose(4, 0, 3, 1, 2).reshape(some.shape)
        return jax.vmap(use)(factors[:, :size, :size])

    def joined(part: Array) -> Array:
        return jnp.concatenate([lax.collapse(part[:-1], 0, 2), part[-1, -count % LANES :]])

    # The last four may overlap those before them.
    starts = np.minimum(np.arange(0, count, LANES), count - LANES)
    return jax.tree.map(joined, lax.map(factorise, starts))
