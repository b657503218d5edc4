"""One large Cholesky factorisation for a CPU, panel by panel, of a matrix that is never whole.

jaxlib's LAPACK uses one core. Here nearly all of the arithmetic is in matrix products, which XLA
shares among them, and only a quarter of the factor is held at once.
"""

import math
from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxpta.linalg import diagonal, inverse_factor, quadratic_and_log_det

# Smaller matrices gain too little to pay for the longer compilation.
_WORTHWHILE = 768
# Compilation grows with the number of panels, so beyond the most they widen.
_WIDTH, _MOST = 256, 12


type Blocks = Callable[[slice, slice], Array]


def quadratic_and_log_det_of_blocks(
    excess: Blocks, vector: Float[Array, " n"]
) -> tuple[Float[Array, ""], Float[Array, ""]]:
    """`quadratic_and_log_det`, from a function that gives ranges of the rows and columns."""

    def whole(vector: Array) -> tuple[Array, Array]:
        return quadratic_and_log_det(excess(slice(None), slice(None)), vector)

    if len(vector) < _WORTHWHILE:
        return whole(vector)
    return lax.platform_dependent(vector, cpu=partial(_by_panels, excess), default=whole)


def _by_panels(excess: Blocks, vector: Array) -> tuple[Array, Array]:
    size = len(vector)
    width = math.ceil(size / min(_MOST, math.ceil(size / _WIDTH)))
    # The factor's finished columns, from the next row on. Their last row is `L^-1 v`.
    below, log_det = jnp.zeros((size + 1, 0), vector.dtype), jnp.zeros((), vector.dtype)
    for start in range(0, size, width):
        count = min(width, size - start)
        columns = slice(start, start + count)
        rest = jnp.vstack([excess(slice(start, size), columns), vector[columns]])
        rest -= below @ below[:count].T
        inverse = inverse_factor(rest[:count] + jnp.eye(count, dtype=vector.dtype))
        below = jnp.hstack([below[count:], rest[count:] @ inverse.T])
        log_det -= 2 * jnp.log(diagonal(inverse)).sum()
    return below[0] @ below[0], log_det
