"""The factorised sampler: Metropolis-within-Gibbs for a likelihood that is a product over pulsars.

It has BlackJAX's shape, `init` and a kernel `(key, state) -> (state, info)`. Every variable has a
standard normal prior. One likelihood call updates all pulsars' own variables, each accepted on its
own, and a second updates the shared ones.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.inference.mixture import Mixture

LogLikelihoods = Callable[[Array, Array], Float[Array, " pulsar"]]

# The share of proposals drawn afresh from the mixture. They cross between a posterior's plateau
# and its peak; the rest are local steps, which follow the peak as the other variables move it.
_FRESH_LOCAL, _FRESH_SHARED = 0.7, 0.4
_CANDIDATES = 12


class GibbsState(NamedTuple):
    local: Float[Array, "pulsar own"]
    shared: Float[Array, "1 shared"]
    log_likelihoods: Float[Array, " pulsar"]


class GibbsInfo(NamedTuple):
    local_accepted: Array
    shared_accepted: Array


class Proposals(NamedTuple):
    local: Mixture
    shared: Mixture


def init(local: Array, shared: Array, log_likelihoods: LogLikelihoods) -> GibbsState:
    return GibbsState(local, shared, log_likelihoods(local, shared))


def build_kernel(
    log_likelihoods: LogLikelihoods, proposals: Proposals
) -> Callable[[PRNGKeyArray, GibbsState], tuple[GibbsState, GibbsInfo]]:
    """One sweep over all variables."""

    def kernel(key: PRNGKeyArray, state: GibbsState) -> tuple[GibbsState, GibbsInfo]:
        local, shared, current = state
        # One call for all random numbers: each costs as much as a small pulsar's likelihood.
        width = 4 + max(local.shape[1], shared.shape[1])
        levels = jax.random.uniform(key, (len(local) + 1, width), minval=1e-300)

        moved, threshold = _propose(proposals.local, local, levels[:-1], _FRESH_LOCAL)
        proposed = log_likelihoods(moved, shared)
        local_accepted = proposed - current > threshold
        local = jnp.where(local_accepted[:, None], moved, local)
        current = jnp.where(local_accepted, proposed, current)

        moved, threshold = _propose(proposals.shared, shared, levels[-1:], _FRESH_SHARED)
        proposed = log_likelihoods(local, moved)
        shared_accepted = (proposed - current).sum() > threshold[0]
        shared = jnp.where(shared_accepted, moved, shared)
        current = jnp.where(shared_accepted, proposed, current)
        return GibbsState(local, shared, current), GibbsInfo(local_accepted, shared_accepted)

    return kernel


def jump(
    key: PRNGKeyArray, local: Array, shared: Array, log_likelihoods: LogLikelihoods, wide: Proposals
) -> tuple[Array, Array]:
    """Redraw the shared variables together with every pulsar's own.

    Sweeps cannot hand power from a common process to all the pulsars' red noise at once. Here each
    pulsar holds several candidates, one of them its present value. The shared variables move with
    the candidates summed over, and each pulsar then picks one (Neal 2011, "ensemble MCMC").
    """
    keys = jax.random.split(key, 2)
    shape = _CANDIDATES, len(local), 2 + local.shape[1]
    levels = jax.random.uniform(keys[0], shape, minval=1e-300)
    means, offsets = jax.vmap(wide.local.parts)(levels[..., 0], ndtri(levels[..., 2:]))
    candidates = (means + offsets).at[0].set(local)
    priors = jax.vmap(wide.local.log_prior_ratio)(candidates)
    own_levels = jax.random.uniform(keys[1], (1, 4 + shared.shape[1]), minval=1e-300)
    moved, threshold = _propose(wide.shared, shared, own_levels, 1.0)

    def weights(shared: Array) -> Array:
        return priors + lax.map(lambda local: log_likelihoods(local, shared), candidates)

    old, new = lax.map(weights, jnp.stack([shared, moved]))
    accepted = (jax.nn.logsumexp(new, 0) - jax.nn.logsumexp(old, 0)).sum() > threshold[0]
    lots = jnp.where(accepted, new, old) - jnp.log(-jnp.log(levels[..., 1]))
    return candidates[lots.argmax(0), jnp.arange(len(local))], jnp.where(accepted, moved, shared)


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
