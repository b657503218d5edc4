"""Hamiltonian steps along a thin, curved sheet, where NUTS needs hundreds for each draw.

The density has a factor `exp(-|g(x)|^2 / 2)`, in which a few misfits `g` change hundreds of times
faster than all else. On the surface of points `(x, g(x))` no direction is stiff (Au, Graham &
Thiery 2023). A step moves in its tangent plane and is projected back; it counts only if the same
projection also leads home (Lelievre, Rousset & Stoltz 2019), which makes it exact.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, PRNGKeyArray

Terms = Callable[[Array], tuple[Array, Array]]
"""The stiff misfits and the whole log density at a position. It must be a pytree."""

_MOST_ITERATIONS, _TOLERANCE, _SAME = 20, 1e-5, 1e-3
# Per unit of time: how fast the momentum is renewed, and how fast the bar for acceptance drifts.
_FRICTION, _DRIFT = 0.6, 0.3


class Point(NamedTuple):
    """`place` is a position followed by its misfits. The rows of `normals` are `(dg/dx, -I)`."""

    place: Float[Array, " lifted"]
    normals: Float[Array, "stiff lifted"]
    force: Float[Array, " lifted"]
    log_density: Float[Array, ""]

    @property
    def position(self) -> Array:
        return self.place[..., : -self.normals.shape[-2]]

    def tangent(self, vector: Array) -> Array:
        gram = self.normals @ self.normals.T
        return vector - jnp.linalg.solve(gram, self.normals @ vector) @ self.normals

    def energy(self, momentum: Array) -> Array:
        """The density is spread over more of the surface where that is steep."""
        area = jnp.linalg.slogdet(self.normals @ self.normals.T)[1] / 2
        return momentum @ momentum / 2 - self.log_density + area


@jax.jit
def point_at(terms: Terms, position: Array) -> Point:
    def parts(x: Array) -> tuple[Array, tuple[Array, Array]]:
        misfits, log_density = terms(x)
        return jnp.append(misfits, log_density + misfits @ misfits / 2), (misfits, log_density)

    slopes, (misfits, log_density) = jax.jacrev(parts, has_aux=True)(position)
    normals = jnp.hstack([slopes[:-1], -jnp.eye(len(misfits))])
    # The force leaves out the surface's area, which needs second derivatives. The energy has it.
    force = jnp.append(slopes[-1], -misfits)
    return Point(jnp.append(position, misfits), normals, force, log_density)


@jax.jit
def project(terms: Terms, place: Array, normals: Array) -> tuple[Array, Bool[Array, ""]]:
    """Move `place` along `normals` to the surface by Broyden's method, and say if it arrived."""
    stiff = len(normals)
    # Along these directions, each misfit changes by one if the surface is flat.
    directions = jnp.linalg.solve(normals @ normals.T, normals)

    def iterate(state: tuple) -> tuple:
        count, place, last_gap, move, inverse = state
        place += move @ directions
        gap = terms(place[:-stiff])[0] - place[-stiff:]
        guess, row = inverse @ (gap - last_gap), move @ inverse
        change = jnp.outer(move - guess, row) / (move @ guess)
        inverse += jnp.where(count > 0, change, 0.0)
        return count + 1, place, gap, -inverse @ gap, inverse

    def going(state: tuple) -> Array:
        return (state[0] < _MOST_ITERATIONS) & (state[2] @ state[2] > _TOLERANCE**2)

    start = 0, place, jnp.ones(stiff), jnp.zeros(stiff), jnp.eye(stiff)
    _, place, gap, *_ = lax.while_loop(going, iterate, start)
    return place, gap @ gap <= _TOLERANCE**2


def same(place: Array, other: Array) -> Array:
    return ((place - other) ** 2).sum(-1) < _SAME**2


class State(NamedTuple):
    """`bar` is uniform on (-1, 1). Keeping it between steps groups the rejections (Neal 2020)."""

    point: Point
    momentum: Array
    bar: Array


def init(key: PRNGKeyArray, position: ArrayLike, terms: Terms) -> State:
    point = point_at(terms, position)
    return State(point, *_momentum_and_bar(key, point.place))


@jax.jit
def _momentum_and_bar(key: PRNGKeyArray, place: Array) -> tuple[Array, Array]:
    keys = jax.random.split(key)
    return jax.random.normal(keys[0], place.shape), jax.random.uniform(keys[1], minval=-1)


def step(key: PRNGKeyArray, state: State, terms: Terms, size: Array) -> tuple[State, Array]:
    """The next state, and whether the chain moved. A rejection reverses the momentum."""
    old, kept = state.point, jnp.exp(-_FRICTION * size)
    noise = jax.random.normal(key, old.place.shape)
    momentum = old.tangent(kept * state.momentum + jnp.sqrt(1 - kept**2) * noise)
    bar = (state.bar + 1 + _DRIFT * size) % 2 - 1

    def drift(point: Point, momentum: Array) -> tuple[Array, Array]:
        ahead = point.place + size * point.tangent(momentum + size / 2 * point.force)
        return project(terms, ahead, point.normals)

    place, arrived = drift(old, momentum)
    new = point_at(terms, old._replace(place=place).position)
    pushed = new.tangent((new.place - old.place) / size + size / 2 * new.force)
    raised = bar * jnp.exp(new.energy(pushed) - old.energy(momentum))

    def leads_home() -> Array:
        back, arrived = drift(new, -pushed)
        return arrived & same(back, old.place)

    moved = lax.cond(arrived & (jnp.abs(raised) < 1), leads_home, lambda: jnp.array(False))
    outcomes = State(new, pushed, raised), State(old, -momentum, bar)
    return jax.tree.map(lambda a, b: jnp.where(moved, a, b), *outcomes), moved
