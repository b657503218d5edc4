"""Moves of many shared variables, given every pulsar's own.

A random walk would take too long over a free spectrum, or over a model with many parameters.
"""

from typing import Any, NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.elementary import log
from jaxpta.inference import gibbs
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.target import Target

# Neighbouring bins trade power, so one pass over them leaves a draw like the last.
_CANDIDATES, _PASSES = 32, 4
_FRESH_TRIES, _MOST_DOUBLINGS = 3, 5


class Tuning(NamedTuple):
    """Of the Hamiltonian move. The step size adapts to this `acceptance`, at the rate `gain`."""

    metric: Float[Array | np.ndarray, "shared shared"]
    gain: Float[Array | np.ndarray, ""]
    acceptance: Float[Array | np.ndarray, ""]


def redraw_bins(
    key: PRNGKeyArray,
    target: Target,
    local: Array,
    shared: Float[Array, "bin 1"],
    latent: Array | None,
    mixture: Mixture,
) -> Float[Array, "bin 1"]:
    """Each bin of a free spectrum in turn picks one of many candidates, itself among them.

    A change in one bin is a rank-two change in each pulsar's covariance, so neither the candidates
    nor the update of `W` and `x` need a factorisation.
    """
    model, bins = target.model, len(shared)
    candidate_key, lot_key = jax.random.split(key)
    candidates, priors, _ = gibbs.candidates(candidate_key, mixture, shared, _CANDIDATES)
    variances = jax.vmap(lambda one: model.common_variances(target.values(local, one))[0][::2])(
        candidates
    )
    modes = model.whiten(target.values(local, shared), target.share)[1]
    w, x = modes.information(2 * bins)[..., : 2 * bins], modes.projection()[:, : 2 * bins]
    earth = jnp.zeros_like(x) if target.root is None or latent is None else target.root @ latent
    x -= jnp.matvec(w, earth * jnp.sqrt(variances[0]).repeat(2))

    def one_bin(state: Any, given: tuple) -> tuple[Any, None]:
        (w, x, chosen), (index, lots) = state, given
        trials, present = variances[:, index], variances[chosen[index], index]
        rows = lax.dynamic_slice_in_dim(w, 2 * index, 2, 1)
        own, z, before = (
            lax.dynamic_slice_in_dim(part, 2 * index, 2, -1) for part in (rows, earth, x)
        )
        added = (target.share[0] * (trials - present))[:, None]
        shift, pull = jnp.sqrt(trials) - jnp.sqrt(present), jnp.matvec(own, z)
        u, v = (before[:, part] - shift[:, None] * pull[:, part] for part in (0, 1))
        a, b, c = 1 + added * own[:, 0, 0], added * own[:, 0, 1], 1 + added * own[:, 1, 1]
        det = a * c - b**2
        gains = (added * (c * u**2 - 2 * b * u * v + a * v**2) / det - log(det)).sum(-1) / 2
        gains += shift * (z * before).sum() - shift**2 * (z * pull).sum() / 2
        at = jnp.argmax(jnp.where(jnp.isnan(gains), -jnp.inf, gains + priors[:, index] + lots))
        inverse = jnp.array([[c[at], -b[at]], [-b[at], a[at]]]) * added[at] / det[at]
        weighted = jnp.add(*(inverse[:, i].T[..., None] * rows[:, None, i] for i in (0, 1)))
        for i, rest in enumerate((u[at], v[at])):
            x -= shift[at] * z[:, i, None] * rows[:, i] + rest[:, None] * weighted[:, i]
            w -= rows[:, i, :, None] * weighted[:, i, None, :]
        return (w, x, chosen.at[index].set(at)), None

    order = jnp.tile(jnp.arange(bins), _PASSES)
    lots = jax.random.gumbel(lot_key, (len(order), _CANDIDATES))
    chosen = lax.scan(one_bin, (w, x, jnp.zeros(bins, int)), (order, lots))[0][2]
    return candidates[chosen, jnp.arange(bins)]


def hamiltonian(
    key: PRNGKeyArray,
    target: Target,
    local: Array,
    shared: Float[Array, "1 shared"],
    latent: Array | None,
    mixture: Mixture,
    step_size: Array,
    tuning: Tuning,
) -> tuple[Array, Array, Array, Array]:
    """A few fresh proposals, then BlackJAX's NUTS. With the step size, gradient and divergence."""
    log_likelihood = target.given_local(local, shared, latent)
    fresh_key, pick_key = jax.random.split(key)
    candidates, priors, lots = gibbs.candidates(fresh_key, mixture, shared, 1 + _FRESH_TRIES)
    start = candidates[jnp.argmax(lax.map(log_likelihood, candidates) + (priors + lots)[:, 0]), 0]

    def log_density(x: Array) -> Array:
        return log_likelihood(x[None]) - x @ x / 2

    state = blackjax.nuts.init(start, log_density)
    state, info = blackjax.nuts.build_kernel()(
        pick_key, state, log_density, step_size, tuning.metric, _MOST_DOUBLINGS
    )
    step_size *= jnp.exp(tuning.gain * (info.acceptance_rate - tuning.acceptance))
    return state.position[None], step_size, state.logdensity_grad, info.is_divergent
