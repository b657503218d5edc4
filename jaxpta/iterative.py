"""Batched conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

_MAX_CG_STEPS = 200


class _Iterate(NamedTuple):
    steps: Array
    length: Array
    norm: Array
    quadratic: Array
    solution: Array
    residual: Array
    direction: Array
    weighted_direction: Array


def conjugate_gradients(
    outer: Callable[[Array], Array],
    inner: Callable[[Array], Array],
    vectors: Float[Array, "*batch row column"],
    tolerance: float,
) -> tuple[Float[Array, "*batch row column"], Float[Array, "*batch"]]:
    """Solve `(I + G W) s = v` for a batch of `v`, and return `s` and `v' W s`.

    `outer` applies the symmetric `G`, and `inner` the positive semi-definite `W`, once each in a
    step. Each system stops, whatever the others do, once its residual has `r' W r` below
    `tolerance`; `v' W s` is NaN if it never gets there. Under `jit`, an unused `s` costs nothing.
    """

    def dot(left: Array, right: Array) -> Array:
        # XLA sums one axis faster than two.
        return lax.collapse(left * right, left.ndim - 2).sum(-1)[..., None, None]

    def unfinished(state: _Iterate) -> Array:
        return (state.steps < _MAX_CG_STEPS) & (state.norm > tolerance).any()

    def step(state: _Iterate) -> _Iterate:
        image = state.direction + outer(state.weighted_direction)
        active = state.norm > tolerance
        length = jnp.where(active, state.norm / dot(state.weighted_direction, image), 0.0)
        residual = state.residual - length * image
        weighted = inner(residual)
        norm = dot(residual, weighted)
        keep = jnp.where(active, norm / state.norm, 0.0)
        return _Iterate(
            steps=state.steps + 1,
            length=jnp.where(active, length, state.length),
            norm=norm,
            quadratic=state.quadratic + length * state.norm,
            solution=state.solution + length * state.direction,
            residual=residual,
            direction=residual + keep * state.direction,
            weighted_direction=weighted + keep * state.weighted_direction,
        )

    weighted = inner(vectors)
    norm = dot(vectors, weighted)
    scalars = jnp.array(0), jnp.ones_like(norm), norm, jnp.zeros_like(norm)
    start = _Iterate(*scalars, jnp.zeros_like(vectors), vectors, vectors, weighted)
    end = lax.while_loop(unfinished, step, start)
    # The next step would add its length times the norm, and lengths change little: most of that
    # step's gain comes free.
    quadratic = end.quadratic + end.length * end.norm
    return end.solution, jnp.where(end.norm <= tolerance, quadratic, jnp.nan)[..., 0, 0]
