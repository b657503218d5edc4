"""The factorised sampler: Metropolis-within-Gibbs for a likelihood that is a product over pulsars.

Every variable has a standard normal prior. One likelihood call updates all pulsars' own variables,
each accepted on its own, and a second updates the shared ones.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.devices import on_gpu, switch
from jaxpta.inference.mixture import Mixture

LogLikelihoods = Callable[[Array, Array], Float[Array, " pulsar"]]

# The share of proposals drawn afresh from the mixture. They cross between a posterior's plateau
# and its peak; the rest are local steps, which follow the peak as the other variables move it.
_FRESH_LOCAL, _FRESH_SHARED = 0.7, 0.75
_CANDIDATES = 12
_STAY, _LOCAL, _SHARED, _WALK = range(4)
# The plain steps reach wherever the stand-in is wrong.
_WITH_WALKS = np.array([_STAY, _LOCAL, _WALK, _SHARED, _WALK])
_WALKED_SWEEPS = 6

_Proposed = tuple[Array, Array, Array]
"""Local and shared variables, and the gain in ln L that they must exceed to be accepted."""
_Move = Callable[[Array, Array, Array, Array], _Proposed]


class GibbsState(NamedTuple):
    local: Float[Array, "pulsar own"]
    shared: Float[Array, "block shared"]
    log_likelihoods: Float[Array, " pulsar"]

    @classmethod
    def at(cls, local: Array, shared: Array) -> GibbsState:
        """With likelihoods that are not yet known."""
        return cls(local, shared, jnp.full(len(local), jnp.nan, float))


class Proposals(NamedTuple):
    local: Mixture
    shared: Mixture


class Shortcut(NamedTuple):
    """A cheap stand-in for the likelihoods, and whether to use it."""

    log_likelihoods: LogLikelihoods
    taken: Array | np.ndarray | bool


def sweeps(
    key: PRNGKeyArray,
    state: GibbsState,
    log_likelihoods: LogLikelihoods,
    proposals: Proposals,
    count: int,
    known: Array | bool = False,
    idle: Array | bool = False,
    moves_shared: bool = True,
    shortcut: Shortcut | None = None,
) -> GibbsState:
    """So many sweeps over all variables, or over the local ones alone.

    Unless the state's likelihoods are `known`, a first step finds them. All steps share one call
    of the likelihood, which is then compiled once. `idle` shared variables do not enter it.
    With a `shortcut`, one sweep and two walks on that stand-in take the place of them all.
    """
    kinds: Any = np.array([_STAY, *[_LOCAL, _SHARED][: 1 + moves_shared] * count])
    moves, end = _moves(proposals)[: 2 + moves_shared], len(kinds)
    if shortcut is not None:
        key, walk_key = jax.random.split(key)
        moves.append(partial(_walk, walk_key, shortcut.log_likelihoods, proposals))
        kinds = jnp.where(shortcut.taken, np.resize(_WITH_WALKS, end), kinds)
        end = jnp.where(shortcut.taken, len(_WITH_WALKS), end)
    # A GPU needs no word from the host in a loop of fixed length.
    first = 0 if on_gpu() else jnp.asarray(known, int)
    return lax.fori_loop(
        first, end, _stepper(key, state, log_likelihoods, moves, kinds, idle), state
    )


def _moves(proposals: Proposals) -> list[_Move]:
    def stay(local: Array, shared: Array, levels: Array, index: Array) -> _Proposed:
        return local, shared, jnp.zeros(len(local))

    def move_local(local: Array, shared: Array, levels: Array, index: Array) -> _Proposed:
        moved, threshold = _propose(proposals.local, local, levels, _FRESH_LOCAL)
        return moved, shared, threshold

    def move_shared(local: Array, shared: Array, levels: Array, index: Array) -> _Proposed:
        moved, threshold = _propose(proposals.shared, shared, levels[:1], _FRESH_SHARED)
        return local, moved, jnp.broadcast_to(threshold, len(local))

    return [stay, move_local, move_shared]


def _walk(
    key: PRNGKeyArray,
    stand_in: LogLikelihoods,
    proposals: Proposals,
    local: Array,
    shared: Array,
    levels: Array,
    index: Array,
) -> _Proposed:
    """A move of all variables, by sweeps on a `stand_in` (Liu 2001, "surrogate transitions").

    Its steps read the same backwards, so it is reversible, and only the stand-in's error is left
    for the exact likelihood to accept.
    """
    kinds = np.array([_LOCAL, *[_SHARED, _LOCAL] * _WALKED_SWEEPS])
    start = GibbsState(local, shared, stand_in(local, shared))
    step = _stepper(jax.random.fold_in(key, index), start, stand_in, _moves(proposals), kinds)
    end = lax.fori_loop(0, len(kinds), step, start)
    threshold = (end.log_likelihoods - start.log_likelihoods).sum() + jnp.log(levels[0, 0])
    return end.local, end.shared, jnp.broadcast_to(threshold, len(local))


def _stepper(
    key: PRNGKeyArray,
    like: GibbsState,
    log_likelihoods: LogLikelihoods,
    moves: list[_Move],
    kinds: Array | np.ndarray,
    idle: Array | bool = False,
) -> Callable[[Array, GibbsState], GibbsState]:
    """The body of a loop over the `kinds` of `moves`."""
    width = 4 + max(like.local.shape[1], like.shared.shape[1])
    levels = jax.random.uniform(key, (len(kinds), len(like.local), width), minval=1e-300)

    def step(index: Array, state: GibbsState) -> GibbsState:
        (local, shared, current), kind = state, jnp.asarray(kinds)[index]
        new_local, new_shared, threshold = switch(kind, moves, local, shared, levels[index], index)
        needless = jnp.asarray(idle & (kind == _SHARED), int)
        proposed = switch(needless, [log_likelihoods, lambda *_: current], new_local, new_shared)
        gains = jnp.where(kind >= _SHARED, (proposed - current).sum(), proposed - current)
        accepted = (kind == _STAY) | (gains > threshold)
        return GibbsState(
            jnp.where(accepted[:, None], new_local, local),
            jnp.where(accepted[0], new_shared, shared),
            jnp.where(accepted, proposed, current),
        )

    return step


def jump(
    key: PRNGKeyArray, local: Array, shared: Array, log_likelihoods: LogLikelihoods, wide: Proposals
) -> tuple[Array, Array]:
    """Redraw the shared variables together with every pulsar's own.

    Sweeps cannot hand power from a common process to all the pulsars' red noise at once. Here each
    pulsar holds several candidates, one of them its present value. The shared variables move with
    the candidates summed over, and each pulsar then picks one (Neal 2011, "ensemble MCMC").
    """
    keys = jax.random.split(key, 3)
    own, priors, lots = candidates(keys[0], wide.local, local, _CANDIDATES)
    both, ratios, _ = candidates(keys[1], wide.shared, shared, 2)

    def weights(shared: Array) -> Array:
        return priors + lax.map(lambda local: log_likelihoods(local, shared), own)

    old, new = lax.map(weights, both)
    gain = (jax.nn.logsumexp(new, 0) - jax.nn.logsumexp(old, 0)).sum()
    accepted = gain + (ratios[1] - ratios[0]).sum() > -jax.random.exponential(keys[2])
    chosen = (jnp.where(accepted, new, old) + lots).argmax(0)
    return own[chosen, jnp.arange(len(local))], jnp.where(accepted, both[1], shared)


def candidates(
    key: PRNGKeyArray, mixture: Mixture, x: Array, count: int
) -> tuple[Array, Array, Array]:
    """For each row of `x`, itself and draws from its mixture, with ln(prior / mixture) and lots.

    Choosing the largest sum of ln L, that ratio and the Gumbel lot leaves the posterior as it is.
    """
    levels = jax.random.uniform(key, (count, len(x), 2 + x.shape[1]), minval=1e-300)
    means, offsets = jax.vmap(mixture.parts)(levels[..., 0], ndtri(levels[..., 2:]))
    found = (means + offsets).at[0].set(x)
    return found, jax.vmap(mixture.log_prior_ratio)(found), -jnp.log(-jnp.log(levels[..., 1]))


def _propose(mixture: Mixture, x: Array, levels: Array, fresh_share: float) -> tuple[Array, Array]:
    """A proposal for each row of `x`, and the gain in ln L that it must exceed to be accepted."""
    kind, component, size, acceptance = levels[:, :4].T
    mean, offset = mixture.parts(component, ndtri(levels[:, 4 : 4 + x.shape[1]]))
    fresh = kind < fresh_share
    # Mostly near the component's size, sometimes a hundredth of it. Neither depends on x, so the
    # step is symmetric.
    step = 1.8 * 10 ** (-2 * size[:, None] ** 3) * offset
    moved = jnp.where(fresh[:, None], mean + offset, x + step)
    log_ratio = jnp.where(
        fresh,
        mixture.log_prior_ratio(moved) - mixture.log_prior_ratio(x),
        (x**2 - moved**2).sum(-1) / 2,
    )
    return moved, jnp.log(acceptance) - log_ratio
