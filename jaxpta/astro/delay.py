"""When a pair of galaxies merges, and which pairs stall.

A pair seen at `y = ln(1 + z)` merges at the cosmic time `g(y) = age + merger time`. That is convex,
and falls until `y_top`, where it turns up or the model ends. If that is beyond today, they stall.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxpta.astro import cosmology
from jaxpta.astro.physics import SMALLEST_RATIO

Delay = Callable[[Array, Array, Array], Array]
"""The merger time at a log10 mass, a mass ratio and a redshift."""

MASSES = (9.0, 12.0)
_LAST_Y = math.log(1 + 5.0)
_NEWTON_STEPS = 5


def merger_epoch(delay: Callable[[Array], Array], y: Array) -> tuple[Array, Array]:
    """`g(y)` and `-dg/dy`."""
    redshift = jnp.exp(y) - 1
    time, slope = jax.jvp(lambda y: delay(jnp.exp(y) - 1), (y,), (jnp.ones_like(y),))
    return cosmology.age(redshift) + time, cosmology.HUBBLE_TIME / cosmology.expansion(
        redshift
    ) - slope


def pair_redshifts(delay: Callable[[Array], Array], merged: Array) -> tuple[Array, Array]:
    """The least `y` of pairs that merge at the redshifts `merged`, and whether there is one.

    Where there is none, `y` is `y_top`. That needs no derivative: there the integrands vanish, or
    it is the model's end.
    """
    goal = cosmology.age(merged)
    start = jnp.log1p(merged) + jnp.zeros_like(delay(merged))

    def epoch(y: Array) -> tuple[Array, Array]:
        return lax.stop_gradient(merger_epoch(delay, y))

    def towards_top(_: int, y: Array) -> Array:
        # Where g turns, the merger time grows as fast as the age falls. In logarithms, the
        # balance of the two is nearly linear.
        def balance(y: Array) -> Array:
            ageing = cosmology.HUBBLE_TIME / cosmology.expansion(jnp.exp(y) - 1)
            growth = 1 - merger_epoch(delay, y)[1] / ageing
            return jnp.log(jnp.where(growth > 1e-9, growth, 1e-9))

        value, slope = lax.stop_gradient(jax.jvp(balance, (y,), (jnp.ones_like(y),)))
        return jnp.clip(y - value / jnp.where(slope > 0.1, slope, 0.1), 0.0, _LAST_Y)

    top = lax.fori_loop(0, 3, towards_top, jnp.ones_like(start[:1]))
    found = epoch(top)[0] < goal

    def towards_root(_: int, y: Array) -> Array:
        time, fall = epoch(y)
        return jnp.minimum(y + (time - goal) / jnp.maximum(fall, 1e-9), top)

    # From below, Newton's method on a convex function never overshoots.
    y = lax.fori_loop(0, _NEWTON_STEPS, towards_root, lax.stop_gradient(start))
    time, fall = merger_epoch(delay, y)
    implicit = (time - lax.stop_gradient(time)) / lax.stop_gradient(jnp.maximum(fall, 1e-6))
    return jnp.where(found, y + implicit, top), found


def _live_range(points: np.ndarray, margins: Array) -> tuple[Array, Array]:
    """The outermost places where `margins`, linear between the `points` of axis 0, are above 0."""
    left, right = margins[:-1], margins[1:]
    starts, ends = (p.reshape(-1, *[1] * (left.ndim - 1)) for p in (points[:-1], points[1:]))
    crossing = starts + (ends - starts) * left / jnp.where(left * right < 0, left - right, 1.0)
    live = (left > 0) | (right > 0)
    low = jnp.where(live, jnp.where(left > 0, starts, crossing), points[-1]).min(0)
    high = jnp.where(live, jnp.where(right > 0, ends, crossing), points[0]).max(0)
    return jnp.minimum(low, high), high


def _margins(delay: Delay, log10_mass: Array, ratio: Array) -> Array:
    """ln of the factor by which the merger time could grow before the pair stalls."""
    redshift = np.expm1(np.linspace(0, _LAST_Y, 25)[1:])
    lookback = cosmology.age(0.0) - cosmology.age(redshift)
    best = (lookback / delay(log10_mass[..., None], ratio[..., None], jnp.array(redshift))).max(-1)
    return jnp.log(best) + 0.002  # the best redshift lies between those tried


def live_ratios(delay: Delay) -> tuple[Array, Array]:
    """The range of `ln q` in which some pairs merge. Nodes in it meet no kink at the edge."""
    masses, points = jnp.linspace(*MASSES, 4), np.linspace(math.log(SMALLEST_RATIO), 0, 2)
    return _live_range(points, _margins(delay, masses, jnp.exp(points)[:, None]).max(-1))


def live_masses(
    delay: Delay, ratios: Float[Array, " ratio"]
) -> tuple[Float[Array, " ratio"], Float[Array, " ratio"]]:
    """For each ratio, the range of log10 masses in which pairs merge."""
    points = np.linspace(*MASSES, 7)
    return _live_range(points, _margins(delay, jnp.asarray(points)[:, None], ratios))
