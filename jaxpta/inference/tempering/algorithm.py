"""One step of parallel tempering, in BlackJAX's shape: `init`, and a kernel of a key and a state.

Rung `i` samples `prior x likelihood^betas[i]`, from the posterior at 1 down to the prior at 0.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Position = Float[Array, " dim"]
LogDensity = Callable[[Position], Float[Array, ""]]


class Problem(NamedTuple):
    """What to sample. `sample_prior` must draw from the density that `log_prior` gives."""

    log_prior: LogDensity
    log_likelihood: LogDensity
    sample_prior: Callable[[PRNGKeyArray], Position]


class Move(NamedTuple):
    """A BlackJAX sampler of (log density, step size, dimension), and how to use it."""

    sampler: Callable[[LogDensity, Array, int], Any]
    repeats: int
    acceptance: float


MOVES = {
    "random_walk": Move(lambda f, step, dim: blackjax.normal_random_walk(f, step), 16, 0.25),
    "mala": Move(lambda f, step, dim: blackjax.mala(f, step**2 / 2), 6, 0.57),
    "hmc": Move(lambda f, step, dim: blackjax.hmc(f, step, jnp.ones(dim), 6), 1, 0.75),
}


class Tuning(NamedTuple):
    """Each rung's inverse temperature, and its step along each axis, `step_sizes * scales`."""

    betas: Float[Array, " rung"]
    step_sizes: Float[Array, " rung"]
    scales: Float[Array, "rung dim"]


class TemperingState(NamedTuple):
    """`journey` follows each position: 1 once it has been at the prior, 2 once it has then been
    at the posterior. `parity` alternates the swaps between even and odd pairs."""

    positions: Float[Array, "rung dim"]
    log_likelihoods: Float[Array, " rung"]
    journey: Int[Array, " rung"]
    parity: Int[Array, ""]


class TemperingInfo(NamedTuple):
    """The chance of acceptance of each rung's moves, and of each neighbouring pair's swap."""

    acceptance: Float[Array, " rung"]
    swap_rates: Float[Array, " rung-1"]
    round_trip: Bool[Array, ""]


def init(positions: Float[Array, "rung dim"], problem: Problem) -> TemperingState:
    log_likelihoods = jax.vmap(problem.log_likelihood)(positions)
    return TemperingState(
        positions, log_likelihoods, jnp.zeros(len(positions), int), jnp.zeros((), int)
    )


def build_kernel(
    problem: Problem, move: Move
) -> Callable[[PRNGKeyArray, TemperingState, Tuning], tuple[TemperingState, TemperingInfo]]:
    """Move every rung, draw the last one afresh from the prior, and swap neighbours."""

    def explore(key: PRNGKeyArray, position: Position, tuning: Tuning) -> tuple[Position, Array]:
        def log_density(scaled: Position) -> Array:
            x = scaled * tuning.scales
            value = problem.log_prior(x) + tuning.betas * problem.log_likelihood(x)
            return jnp.where(jnp.isnan(value), -jnp.inf, value)

        jitter_key, *keys = jax.random.split(key, move.repeats + 1)
        # A varying step cannot resonate with the target, and serves modes of several widths.
        step = tuning.step_sizes * jnp.exp(jax.random.uniform(jitter_key, minval=-0.7, maxval=0.3))
        sampler = move.sampler(log_density, step, len(position))
        start = sampler.init(position / tuning.scales)
        end, info = lax.scan(lambda state, key: sampler.step(key, state), start, jnp.stack(keys))
        return end.position * tuning.scales, jnp.nan_to_num(info.acceptance_rate).mean()

    def kernel(
        key: PRNGKeyArray, state: TemperingState, tuning: Tuning
    ) -> tuple[TemperingState, TemperingInfo]:
        keys = jax.random.split(key, len(tuning.betas) + 2)
        positions, acceptance = jax.vmap(explore)(keys[2:], state.positions, tuning)
        positions = positions.at[-1].set(problem.sample_prior(keys[0]))
        log_likelihoods = jax.vmap(problem.log_likelihood)(positions)
        order, swap_rates = swap(keys[1], log_likelihoods, tuning.betas, state.parity)
        journey = state.journey[order]
        round_trip = journey[-1] == 2
        journey = journey.at[-1].set(1).at[0].set(jnp.where(journey[0] > 0, 2, 0))
        state = TemperingState(positions[order], log_likelihoods[order], journey, 1 - state.parity)
        return state, TemperingInfo(acceptance, swap_rates, round_trip)

    return kernel


def swap(
    key: PRNGKeyArray, log_likelihoods: Array, betas: Array, parity: Array
) -> tuple[Int[Array, " rung"], Float[Array, " rung-1"]]:
    """A permutation that exchanges some even or some odd pairs, and every pair's chance of it."""
    log_ratios = -jnp.diff(betas) * jnp.diff(log_likelihoods)
    chances = jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratios, 0.0)))
    offered = jnp.arange(len(chances)) % 2 == parity
    swapped = (offered & (jax.random.uniform(key, chances.shape) < chances)).astype(int)
    return jnp.arange(len(betas)) + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0)), chances
