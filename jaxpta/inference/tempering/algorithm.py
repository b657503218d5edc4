"""One step of parallel tempering, in BlackJAX's shape: `init`, and a kernel of a key and a state.

Rung `i` samples `prior x likelihood^betas[i]`, from the posterior at 1 down to the prior at 0.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

Position = Float[Array, " dim"]
LogDensity = Callable[[Position], Float[Array, ""]]
Jump = Callable[[PRNGKeyArray, Position], tuple[Position, Array]]
"""A proposal, and ln of its Hastings ratio: the density of the way back over the way there."""


class Problem(NamedTuple):
    """What to sample. `sample_prior` must draw from the density that `log_prior` gives."""

    log_prior: LogDensity
    log_likelihood: LogDensity
    sample_prior: Callable[[PRNGKeyArray], Position]


class Jumps(NamedTuple):
    """Proposals of a problem's own, and the order in which each step tries them."""

    proposals: tuple[Jump, ...] = ()
    order: Int[Array, " turn"] | None = None


class Move(NamedTuple):
    """A BlackJAX sampler of (log density, step size, dimension), and how to use it.

    Unless `refresh` is off, each step also draws the hottest rung afresh from the prior.
    """

    name: str
    sampler: Callable[[LogDensity, Array, int], Any]
    repeats: int
    acceptance: float
    refresh: bool = True


MOVES = {
    move.name: move
    for move in [
        Move("random_walk", lambda f, step, dim: blackjax.normal_random_walk(f, step), 16, 0.25),
        Move("mala", lambda f, step, dim: blackjax.mala(f, step**2 / 2), 6, 0.57),
        Move("hmc", lambda f, step, dim: blackjax.hmc(f, step, jnp.ones(dim), 6), 1, 0.75),
    ]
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
    """The chance of acceptance of each rung's moves, each pair's swap, and each turn's jump at the
    posterior."""

    acceptance: Float[Array, " rung"]
    swap_rates: Float[Array, " rung-1"]
    jump_rates: Float[Array, " turn"]
    round_trip: Bool[Array, ""]


def init(positions: Float[Array, "rung dim"], problem: Problem) -> TemperingState:
    log_likelihoods = jax.vmap(problem.log_likelihood)(positions)
    return TemperingState(
        positions, log_likelihoods, jnp.zeros(len(positions), int), jnp.zeros((), int)
    )


def build_kernel(
    problem: Problem, move: Move, jumps: Jumps
) -> Callable[[PRNGKeyArray, TemperingState, Tuning], tuple[TemperingState, TemperingInfo]]:
    """Move every rung, draw the last one afresh from the prior, jump, and swap neighbours."""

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

    def leap(
        key: PRNGKeyArray, position: Position, log_likelihood: Array, beta: Array
    ) -> tuple[tuple[Position, Array], Array]:
        def turn(state: tuple, arguments: tuple[PRNGKeyArray, Array]) -> tuple[tuple, Array]:
            jump_key, accept_key = jax.random.split(arguments[0])
            x, log_ratio = lax.switch(arguments[1], jumps.proposals, jump_key, state[0])
            proposed = x, problem.log_likelihood(x), problem.log_prior(x)
            log_ratio += beta * (proposed[1] - state[1]) + proposed[2] - state[2]
            chance = _chance(log_ratio)
            accepted = jax.random.uniform(accept_key) < chance
            return jax.tree.map(partial(jnp.where, accepted), proposed, state), chance

        if jumps.order is None:
            return (position, log_likelihood), jnp.zeros(0)
        start = position, log_likelihood, problem.log_prior(position)
        end, chances = lax.scan(turn, start, (jax.random.split(key, len(jumps.order)), jumps.order))
        return end[:2], chances

    def kernel(
        key: PRNGKeyArray, state: TemperingState, tuning: Tuning
    ) -> tuple[TemperingState, TemperingInfo]:
        keys = jax.random.split(key, 2 * len(tuning.betas) + 2)
        positions, acceptance = jax.vmap(explore)(keys[2::2], state.positions, tuning)
        if move.refresh:
            positions = positions.at[-1].set(problem.sample_prior(keys[0]))
        (positions, log_likelihoods), jump_rates = jax.vmap(leap)(
            keys[3::2], positions, jax.vmap(problem.log_likelihood)(positions), tuning.betas
        )
        order, swap_rates = swap(keys[1], log_likelihoods, tuning.betas, state.parity)
        journey = state.journey[order]
        round_trip = journey[-1] == 2
        journey = journey.at[-1].set(1).at[0].set(jnp.where(journey[0] > 0, 2, 0))
        state = TemperingState(positions[order], log_likelihoods[order], journey, 1 - state.parity)
        return state, TemperingInfo(acceptance, swap_rates, jump_rates[0], round_trip)

    return kernel


def _chance(log_ratio: Array) -> Array:
    """Of acceptance, and none for NaN. In some CPU kernels, the `minimum` of NaN and 0 is 0."""
    return jnp.where(log_ratio < 0, jnp.exp(log_ratio), log_ratio >= 0)


def swap(
    key: PRNGKeyArray, log_likelihoods: Array, betas: Array, parity: Array
) -> tuple[Int[Array, " rung"], Float[Array, " rung-1"]]:
    """A permutation that exchanges some even or some odd pairs, and every pair's chance of it."""
    log_ratios = -jnp.diff(betas) * jnp.diff(log_likelihoods)
    chances = _chance(log_ratios)
    offered = jnp.arange(len(chances)) % 2 == parity
    swapped = (offered & (jax.random.uniform(key, chances.shape) < chances)).astype(int)
    return jnp.arange(len(betas)) + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0)), chances
