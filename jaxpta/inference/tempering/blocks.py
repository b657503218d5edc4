"""Many tempering steps in one compiled call, and tuning the ladder and the moves with them."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.inference.tempering import algorithm
from jaxpta.inference.tempering.algorithm import Jumps, Move, Problem, TemperingState, Tuning
from jaxpta.inference.tempering.ladders import Ladder


class Block(NamedTuple):
    """What is kept of a block of steps. All but the first two fields are means over them."""

    draws: Float[Array, "step dim"]
    log_likelihoods: Float[Array, "step rung"]
    mean: Float[Array, "rung dim"]
    variance: Float[Array, "rung dim"]
    acceptance: Float[Array, " rung"]
    swap_rates: Float[Array, " rung-1"]
    jump_rates: Float[Array, " turn"]
    round_trips: Float[Array, ""]


start = jax.jit(algorithm.init)


@jax.jit
def prior_draws(key: PRNGKeyArray, problem: Problem) -> tuple[Array, Array]:
    """Some draws from the prior, and its log density at them."""
    draws = jax.vmap(problem.sample_prior)(jax.random.split(key, 64))
    return draws, jax.vmap(problem.log_prior)(draws)


@partial(jax.jit, static_argnames=("move", "steps"))
def run_block(
    key: PRNGKeyArray,
    state: TemperingState,
    tuning: Tuning,
    gain: float,
    problem: Problem,
    jumps: Jumps,
    move: Move,
    steps: int,
) -> tuple[TemperingState, Tuning, Block]:
    """With a `gain` above 0, each rung's step size adapts towards the move's best acceptance."""
    kernel = algorithm.build_kernel(problem, move, jumps)

    def step(carry: tuple[TemperingState, Tuning], key: PRNGKeyArray) -> tuple[tuple, tuple]:
        state, tuning = carry
        state, info = kernel(key, state, tuning)
        step_sizes = tuning.step_sizes * jnp.exp(gain * (info.acceptance - move.acceptance))
        return (state, tuning._replace(step_sizes=step_sizes)), (
            state.positions,
            state.log_likelihoods,
            info,
        )

    (state, tuning), (positions, log_likelihoods, info) = lax.scan(
        step, (state, tuning), jax.random.split(key, steps)
    )
    means = (positions.mean(0), positions.var(0), *(field.astype(float).mean(0) for field in info))
    return state, tuning, Block(positions[:, 0], log_likelihoods, *means)


def retuned(
    state: TemperingState, tuning: Tuning, blocks: list[Block], ladder: Ladder
) -> tuple[np.ndarray, Tuning]:
    """Positions and tuning for the ladder and the scales that these blocks suggest."""
    stacked = jax.tree.map(lambda *rows: np.stack(rows), *blocks)
    # A rung that was stuck has no spread, so a scale shrinks only so far at a time.
    scales = np.maximum(
        np.sqrt(stacked.variance.mean(0) + stacked.mean.var(0)), tuning.scales / 100
    )
    step_sizes = np.asarray(tuning.step_sizes) * np.exp(np.log(tuning.scales / scales).mean(-1))
    betas = ladder.refined(np.asarray(tuning.betas), stacked.swap_rates.mean(0))
    old, new = (np.arcsinh(values / ladder.floor) for values in (np.asarray(tuning.betas), betas))
    nearest = np.abs(new[:, None] - old).argmin(axis=1)
    return np.asarray(state.positions)[nearest], Tuning(
        *jax.device_put((betas, step_sizes[nearest], scales[nearest]))
    )
