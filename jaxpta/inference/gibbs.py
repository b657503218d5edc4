"""The factorised sampler: Metropolis-within-Gibbs for a likelihood that is a product over pulsars.

Every variable has a standard normal prior. One likelihood call updates all pulsars' own variables,
each accepted on its own, and a second updates the shared ones.
"""

from collections.abc import Callable
from typing import NamedTuple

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


def sweeps(
    key: PRNGKeyArray,
    state: GibbsState,
    log_likelihoods: LogLikelihoods,
    proposals: Proposals,
    count: int,
    known: Array | bool = False,
    idle: Array | bool = False,
    moves_shared: bool = True,
) -> GibbsState:
    """So many sweeps over all variables, or over the local ones alone.

    Unless the state's likelihoods are `known`, a first step finds them. All steps share one call
    of the likelihood, which is then compiled once. `idle` shared variables do not enter it.
    """
    kinds = np.array([0, *[1, 2][: 1 + moves_shared] * count])
    width = 4 + max(state.local.shape[1], state.shared.shape[1])
    levels = jax.random.uniform(key, (len(kinds), len(state.local), width), minval=1e-300)

    def step(index: Array, state: GibbsState) -> GibbsState:
        (local, shared, current), kind = state, jnp.asarray(kinds)[index]

        def stay(levels: Array) -> tuple[Array, Array, Array]:
            return local, shared, jnp.zeros_like(current)

        def move_local(levels: Array) -> tuple[Array, Array, Array]:
            moved, threshold = _propose(proposals.local, local, levels, _FRESH_LOCAL)
            return moved, shared, threshold

        def move_shared(levels: Array) -> tuple[Array, Array, Array]:
            moved, threshold = _propose(proposals.shared, shared, levels[:1], _FRESH_SHARED)
            return local, moved, jnp.broadcast_to(threshold, current.shape)

        moves = [stay, move_local, move_shared][: 2 + moves_shared]
        new_local, new_shared, threshold = switch(kind, moves, levels[index])
        needless = jnp.asarray(idle & (kind == 2), int)
        proposed = switch(needless, [log_likelihoods, lambda *_: current], new_local, new_shared)
        gains = jnp.where(kind == 2, (proposed - current).sum(), proposed - current)
        accepted = (kind == 0) | (gains > threshold)
        return GibbsState(
            jnp.where(accepted[:, None], new_local, local),
            jnp.where(accepted[0], new_shared, shared),
            jnp.where(accepted, proposed, current),
        )

    # A GPU needs no word from the host in a loop of fixed length.
    first = 0 if on_gpu() else jnp.asarray(known, int)
    return lax.fori_loop(first, len(kinds), step, state)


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
