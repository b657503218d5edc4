"""The evidence of a model without cross terms, by importance sampling pulsar by pulsar.

Given the shared variables, the evidence is a product of one small integral for each pulsar. Each
gets its own average over draws from that pulsar's proposal, so the variance adds over pulsars
where that of plain importance sampling would multiply. The product is an unbiased estimate.
It stays so with a surrogate's integrals, times the exact likelihood's ratio at one of their draws.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxpta.devices import at_once, map_rows, rowwise
from jaxpta.inference.diagnostics import Estimate, log_mean, tail_error
from jaxpta.inference.gibbs import Proposals
from jaxpta.inference.target import Target
from jaxpta.running import sampler_key

_INNER = 32
_OUTER = 32
_MAX_CALLS, _MOST_CORRECTED = 400_000, 600
# The variance of the log-weights that the pulsars' integrals may add. A free spectrum's own weights
# scatter so much that more draws of it are the better buy.
_INNER_VARIANCE, _FREE_INNER_VARIANCE = 0.3, 1.0
# A surrogate that is this far too high, at a draw that counts, would bias its batch low.
_FALSE_PEAK = 5.0


@rowwise
def _log_weights(
    seed: Array, repeats: Array, target: Target, proposals: Proposals
) -> tuple[Array, Array, Array]:
    """For one draw of the shared variables: ln of its weight, and the variance of that.

    Last comes a point, in which each pulsar has one of its draws, chosen by weight.
    """
    (shared,) = proposals.shared.sample(sampler_key(seed - 1), 1)
    log_likelihoods = target.given_shared(shared)

    def log_weight(local: Array) -> Array:
        return log_likelihoods(local) + proposals.local.log_prior_ratio(local)

    def add(repeat: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (before, chosen), (key, lot_key) = state, jax.random.split(sampler_key(seed + repeat))
        weights = lax.map(log_weight, draws := proposals.local.sample(key, _INNER))
        sums = jnp.logaddexp(before, jax.nn.logsumexp(jnp.stack([weights, 2 * weights]), axis=1))
        shares = jnp.exp(weights - sums[0]).cumsum(0)
        at = (shares < jax.random.uniform(lot_key, (len(chosen),))).sum(0)
        return sums, jnp.concatenate([draws, chosen[None]])[at, jnp.arange(len(chosen))]

    shape = target.model.local_shape
    empty = jnp.full((2, shape[0]), -jnp.inf), jnp.zeros(shape)
    (total, squares), chosen = lax.fori_loop(0, repeats, add, empty)
    count = _INNER * repeats
    # Without common processes the shared variables are idle, and integrate to exactly one.
    shared_ratio = jnp.where(
        target.share.any(), proposals.shared.log_prior_ratio(shared).sum(), 0.0
    )
    variance = (jnp.exp(squares - 2 * total) - 1 / count).sum()
    return (total - jnp.log(count)).sum() + shared_ratio, variance, target.values(chosen, shared)


def _weighed(
    target: Target, proposals: Proposals, rng: np.random.Generator, count: int, repeats: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`_log_weights` of so many new draws."""
    seeds, size = rng.integers(2**62, size=count), at_once(1, target.model.working_bytes, _OUTER)
    surrogate = target.trusted_surrogate
    used = target.roughly() if surrogate else target
    log_weights, variances, points = map_rows(
        lambda seed: _log_weights(seed, repeats, used, proposals), seeds, size
    )
    misses = surrogate.misses(target.model, points, target.share) if surrogate else 0.0
    counts = log_weights > np.median(log_weights + misses) - _FALSE_PEAK
    if np.any(counts & (misses < -_FALSE_PEAK)):
        return _weighed(target._replace(surrogate=None), proposals, rng, count, repeats)
    return log_weights + misses, variances, points


def rough_log_evidence(target: Target, proposals: Proposals, rng: np.random.Generator) -> float:
    """ln Z to within a few, from as many likelihoods as a dozen draws of a chain take."""
    return log_mean(_weighed(target, proposals, rng, 6, 1)[0])[0]


def log_evidence(
    target: Target,
    proposals: Proposals,
    rng: np.random.Generator,
    error: float,
    max_draws: int = 0,
    correction: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Estimate:
    """ln Z relative to white noise alone, refined until its error is `error` or the budget ends.

    The error includes that of a heavy tail. A high `max_draws` raises the budget. A
    `correction` gives, for a list of draws, any part of ln L that the target leaves out.
    """
    batch = partial(_weighed, target, proposals, rng)
    repeats, budget = 1, max(_MAX_CALLS, 40 * max_draws)
    allowed = _FREE_INNER_VARIANCE if target.model.free_spectrum else _INNER_VARIANCE
    while repeats < 64 and np.median(batch(4, repeats)[1]) > allowed:
        repeats *= 2
    most = _MOST_CORRECTED if correction else budget / repeats / _INNER

    def more() -> np.ndarray:
        log_weights, _, points = batch(_OUTER, repeats)
        return log_weights + correction(points) if correction else log_weights

    log_weights = more()
    while True:
        log_weights = np.append(log_weights, more())
        value, relative = log_mean(log_weights)
        reached = float(relative.std(ddof=1) / np.sqrt(len(relative)))
        if np.isfinite(value):
            reached = float(np.hypot(reached, tail_error(log_weights)))
        if not reached > error or len(log_weights) > most:
            return Estimate(value, reached)
