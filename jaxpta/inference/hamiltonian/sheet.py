"""Chains on a thin, curved sheet, and its integral. `surface` has their steps."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.hamiltonian import bridge, surface
from jaxpta.inference.hamiltonian.density import Points, at_each
from jaxpta.inference.hamiltonian.sampler import BLOCK, Draws, IntegratingSampler
from jaxpta.inference.hamiltonian.surface import Point, State, Terms
from jaxpta.running import Progress, parallel_map, worker_jit

_STEPS_PER_DRAW, _ACCEPTANCE, _LONGEST_STEP = 8, 0.8, 0.7


@worker_jit
def _run_block(
    key: PRNGKeyArray, chain: tuple[State, Array], terms: Terms, gain: Array
) -> tuple[tuple[State, Array], Draws]:
    def step(chain: tuple[State, Array], key: PRNGKeyArray) -> tuple[tuple, tuple]:
        keys = jax.random.split(key)
        # The shorter steps pass where the sheet bends sharply.
        size = chain[1] * jax.random.uniform(keys[0], minval=0.5, maxval=1.3)
        state, moved = surface.step(keys[1], chain[0], terms, size)
        size = jnp.minimum(chain[1] * jnp.exp(gain / 8 * (moved - _ACCEPTANCE)), _LONGEST_STEP)
        return (state, size), (state.point, moved)

    chain, (points, moved) = lax.scan(step, chain, jax.random.split(key, BLOCK * _STEPS_PER_DRAW))
    points = jax.tree.map(lambda part: part[_STEPS_PER_DRAW - 1 :: _STEPS_PER_DRAW], points)
    # Each step is accepted or refused on its own, so there is no trajectory to diverge.
    steps, divergent = moved.reshape(BLOCK, -1).sum(1), jnp.zeros(BLOCK, bool)
    return chain, Draws(points.position, points.log_density, points, steps, divergent)


def _lift(terms: Terms, centre: Point, flat: Array) -> tuple[Array, Array]:
    """The place on the surface that has the coordinates `flat`, and whether it was found."""
    place = jnp.append(flat, jnp.zeros(len(centre.normals)))
    return surface.project(
        terms, centre.place + centre.tangent(place - centre.place), centre.normals
    )


class SheetSampler(IntegratingSampler):
    """For a density whose scale is about 1 in every direction but those of the stiff misfits."""

    acceptances = (_ACCEPTANCE,)

    def __init__(self, terms: Terms, starts: Points, rng: np.random.Generator):
        super().__init__(starts, 0.2, rng)
        self._terms = terms

    def _start(self, key: PRNGKeyArray, position: np.ndarray) -> State:
        return surface.init(key, position, self._terms)

    def _block(self, key: PRNGKeyArray, chain: tuple, gain: Array) -> tuple[tuple, Draws]:
        return _run_block(key, chain, self._terms, gain)

    def warm_up(self, progress: Progress) -> None:
        progress("Warming up", 0.0)
        self._advance(1, gain=0.8)
        progress("Warming up", 1.0)

    def diagnostics(self, draws: Draws) -> dict[str, Any]:
        return {
            "sampler": "sheet",
            "stiff_directions": draws.local.normals.shape[-2],
            "steps_per_draw": _STEPS_PER_DRAW,
            "acceptance": float(draws.steps.mean() / _STEPS_PER_DRAW),
        }

    def log_evidence(self, draws: Draws, error: float) -> Estimate:
        """The sheet is flat in the coordinates `x + g(x) J`, where `J` is the misfits' mean slope.

        The reference is a Gaussian in those. Where the sheet folds, it covers only the layer that
        `_lift` finds, and the bridge counts the draws on the others.
        """
        early, late = bridge.split(draws.local)
        centre = jax.tree.map(lambda part: part.mean((0, 1)), early)
        slopes = centre.normals[:, : draws.positions.shape[-1]]
        chart = np.vstack([np.eye(slopes.shape[1]), slopes])
        gaussian, lift = bridge.fitted(early.place @ chart), Partial(_lift, self._terms, centre)
        point_at = Partial(surface.point_at, self._terms)

        def log_ratios(points: Point) -> np.ndarray:
            stretch = np.eye(len(slopes)) + points.normals[..., : slopes.shape[1]] @ slopes.T
            reference = gaussian.logpdf(points.place @ chart) + np.linalg.slogdet(stretch)[1]
            return points.log_density - reference

        def draw(count: int) -> np.ndarray:
            places, arrived = at_each(lift, gaussian.rvs(count, self._rng))
            # One at a time, as the chains' starts have compiled it already.
            found = parallel_map(point_at, places[:, : slopes.shape[1]])
            points = jax.tree.map(lambda *parts: np.array(parts), *found)
            with np.errstate(invalid="ignore"):
                return np.where(arrived, log_ratios(points), -np.inf)

        places, arrived = at_each(lift, late.place @ chart)
        covered = arrived & surface.same(places, late.place)
        posterior = np.where(covered, log_ratios(late), np.inf)
        return bridge.log_integral(posterior, draw, error, 1000, 16_000)
