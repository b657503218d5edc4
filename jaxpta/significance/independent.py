"""Skies chosen by their match: near the true one, or independent of it and of each other."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray
from numpy.typing import ArrayLike

from jaxpta import sky
from jaxpta.errors import InputError, require_count, require_seed

METHODS = ("rejection", "optimisation")
MAX_SKIES = 10_000
# A batch of candidates has about this many pair correlations.
_BATCH_NUMBERS = 250_000
# The optimiser aims this far below the threshold, and takes at most this many steps at a time.
_MARGIN, _STEPS, _RATE = 0.006, 150, 0.04

Skies = Float[np.ndarray, "sky pulsar 3"]


class IndependentSkies(NamedTuple):
    """The skies' `positions`. `exhausted` says that the search found no more before its `count`."""

    positions: Skies
    exhausted: bool


class _Rule(NamedTuple):
    """`roots` are those of the pair weights. Matches must lie between `low` and `high`."""

    roots: Float[Array, " pair"]
    low: float
    high: float

    def directions(self, skies: Array) -> Float[Array, "sky pair"]:
        """The product of two skies' directions is their match."""
        pairs = self.roots[:, None] * sky.pair_correlations(skies.T)
        return (pairs * lax.rsqrt(jnp.ones(len(pairs)) @ pairs**2)).T

    def allows(self, matches: np.ndarray) -> np.ndarray:
        return (self.low < matches) & (matches < self.high)


_directions = jax.jit(_Rule.directions)


def perturbed(positions: np.ndarray, angle: float, rng: np.random.Generator) -> np.ndarray:
    """Each pulsar moved by about `angle` radians along each axis of the sky."""
    moved = positions + angle * rng.normal(size=positions.shape)
    return moved / np.linalg.norm(moved, axis=-1, keepdims=True)


def _greedy(rule: _Rule, found: np.ndarray, known: np.ndarray, most: int) -> list[int]:
    """In their order, up to `most` of the directions `found` that suit `known` and each other."""
    free, chosen = np.arange(len(found)), list[int]()
    # Most candidates fail early, so the later products are small.
    for part in np.split(known, [16, 48, 144]):
        passed = rule.allows(found @ part.T).all(1)
        free, found = free[passed], found[passed]
    while len(free) and len(chosen) < most:
        chosen.append(int(free[0]))
        passed = rule.allows(found[1:] @ found[0])
        free, found = free[1:][passed], found[1:][passed]
    return chosen


@partial(jax.jit, static_argnames="shape")
def _candidates(key: PRNGKeyArray, rule: _Rule, shape: tuple[int, int]) -> tuple[Array, Array]:
    skies = jnp.reshape(sky.random_positions(key, shape[0] * shape[1]), (*shape, 3))
    return skies, rule.directions(skies)


def _by_rejection(
    true: np.ndarray, rule: _Rule, count: int, patience: int, rng: np.random.Generator
) -> Skies:
    kept: list[np.ndarray] = []
    known, failures = np.asarray(_directions(rule, true[None])), 0
    shape = int(np.clip(_BATCH_NUMBERS // len(rule.roots), 16, 2000)), len(true)
    while len(kept) < count and failures < patience:
        skies, found = jax.device_get(_candidates(jax.random.key(rng.integers(2**63)), rule, shape))
        chosen = _greedy(rule, found, known, count - len(kept))
        kept, known = [*kept, *skies[chosen]], np.concatenate([known, found[chosen]])
        failures = 0 if chosen else failures + len(skies)
    return np.reshape(kept, (-1, *true.shape))


@jax.jit
def _relaxed(skies: Array, count: int, rule: _Rule) -> tuple[Array, Array]:
    """The first `count` skies, all but the first moved until no two match; and their directions."""
    present, index = jnp.arange(len(skies)) < count, jnp.arange(len(skies))[:, None, None]
    pairs, optimiser = sky.off_diagonal(jnp.outer(present, present)), optax.adam(_RATE)

    def step(state: tuple) -> tuple:
        steps, _, skies, moments = state
        found, pull_back = jax.vjp(rule.directions, skies)
        matches = found @ found.T
        excess = pairs * (matches - jnp.clip(matches, rule.low + _MARGIN, rule.high - _MARGIN))
        # The gradient of the summed squares of the excess, along the sphere.
        (slopes,) = pull_back(excess @ found)
        slopes -= skies * (slopes * skies).sum(-1, keepdims=True)
        moves, moments = optimiser.update(slopes * (index > 0), moments)
        done, moved = jnp.abs(excess).max() < _MARGIN, skies + moves * (1 - steps / _STEPS)
        moved /= jnp.linalg.norm(moved, axis=-1, keepdims=True)
        return steps + 1, done, jnp.where(done, skies, moved), moments

    start = 0, False, skies, optimiser.init(skies)
    skies = lax.while_loop(lambda state: (state[0] < _STEPS) & ~state[1], step, start)[2]
    return skies, rule.directions(skies)


def _by_optimisation(true: np.ndarray, rule: _Rule, count: int, rng: np.random.Generator) -> Skies:
    """Random skies join the set, and all make room. After a failure, fewer join."""
    kept, share = true[None], 0.5
    while len(kept) <= count and share > 0.02:
        total = min(count + 1, len(kept) + max(4, int(share * max(len(kept), 40))))
        size = min(count + 1, 64 * 2 ** max(0, int(np.ceil(np.log2(total / 64)))))
        fresh = perturbed(np.zeros((size - len(kept), *true.shape)), 1.0, rng)
        skies, found = jax.device_get(_relaxed(np.concatenate([kept, fresh]), total, rule))
        chosen = [0, *(1 + index for index in _greedy(rule, found[1:total], found[:1], count))]
        if len(chosen) < total:
            share /= 2
        if len(chosen) > len(kept):
            kept = skies[chosen]
    return kept[1:]


def independent_skies(
    positions: ArrayLike,
    threshold: float = 0.1,
    count: int = 1000,
    seed: int = 0,
    *,
    weights: ArrayLike | None = None,
    signed: bool = False,
    method: str = "rejection",
    patience: int = 10_000,
) -> IndependentSkies:
    """Up to `count` skies whose M-bar with the true sky, and with each other, is below `threshold`.

    The match is noise-weighted with `weights`, and absolute unless `signed`, as in section V of
    Cornish & Sampson (2016). Rejection ends after `patience` random skies in a row have failed.
    """
    require_count("count", count, 0, MAX_SKIES)
    require_count("patience", patience, 1, 10**9)
    require_seed(seed)
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    if not (least := -1 if signed else 0) < threshold <= 1:
        raise InputError(f"threshold must be above {least} and at most 1, not {threshold}.")
    true = np.asarray(positions, float)
    if true.shape[1:] != (3,) or len(true) < 2 or not np.allclose((true**2).sum(-1), 1, atol=1e-3):
        raise InputError(
            "positions must be unit vectors, one row for each of at least two pulsars."
        )
    table = np.ones((len(true),) * 2) if weights is None else np.asarray(weights, float)
    if table.shape != (len(true),) * 2 or not 0 <= table.min() <= table.max() < np.inf:
        raise InputError("weights must be a matrix over the pulsars, finite and not negative.")
    if not (pairs := table[np.triu_indices(len(true), 1)]).any():
        raise InputError("weights must be positive for at least one pair of pulsars.")
    roots, rng = jnp.sqrt(pairs / pairs.max()), np.random.default_rng(seed)
    rule = _Rule(roots, -2.0 if signed else -float(threshold), float(threshold))
    if method == "rejection":
        found = _by_rejection(true, rule, count, patience, rng)
    else:
        found = _by_optimisation(true, rule, count, rng)
    return IndependentSkies(found, len(found) < count)
