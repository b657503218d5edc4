"""A Bayes factor for every scrambled sky, from one set of draws of the uncorrelated model."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt32

from jaxpta import sky
from jaxpta.inference.chains import CHAINS, Chains
from jaxpta.inference.correlation import correlation_evidence
from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.ratios import PROBES, Ratios, Whitener
from jaxpta.running import Progress, silent
from jaxpta.significance.pool import DrawPool
from jaxpta.significance.weights import WeightTable

STAGE = "Sky scrambles"
ERROR = 0.15
# A sky more than this far from the true one in ln BF may have an error of a fifth of its distance.
_NEAR = 5.0
# Far skies get the smaller error too, if the typical sky needs no more draws than this for it.
_CHEAP_DRAWS = 250
_FIRST_DRAWS = 64
# Skies are taken in chunks whose correlation matrices hold this many numbers, at most this many.
_CHUNK_NUMBERS, _CHUNK_SKIES = 5_000_000, 1024
_KEYS = "threefry2x32"


class Scrambles(NamedTuple):
    """One row for each scrambled sky.

    `draws` says how many of the ordered draws gave its ln BF, and is 0 where a bridge did.
    `passed` says whether its error is small enough to tell it from the true sky.
    """

    key: UInt32[np.ndarray, "sky 2"]
    ln_bf: np.ndarray
    error: np.ndarray
    match: np.ndarray
    cross_match: np.ndarray
    draws: np.ndarray
    passed: np.ndarray


def scramble_keys(rng: np.random.Generator, count: int) -> UInt32[np.ndarray, "sky 2"]:
    """Keys of unfiltered scrambles: choosing them by their match would change the null."""
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


def scramble_positions(key: UInt32[Array, "2"], pulsars: int) -> sky.Positions:
    """The pulsars' false positions in the scramble with this key."""
    return sky.random_positions(jax.random.wrap_key_data(jnp.asarray(key), impl=_KEYS), pulsars)


@jax.jit
def _scrambled(key: UInt32[Array, "2"], true: sky.Correlation) -> tuple[Array, Array, Array]:
    pattern = sky.hellings_downs(scramble_positions(key, len(true)))
    return sky.off_diagonal(pattern), sky.match(pattern, true), sky.cross_match(pattern, true)


def _skies(keys: np.ndarray, true: Array) -> list[np.ndarray]:
    return [np.array(part) for part in zip(*(_scrambled(key, true) for key in keys), strict=True)]


def sweep(
    chains: Chains,
    whiten: Whitener,
    keys: np.ndarray,
    observed: Estimate,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress = silent,
) -> tuple[Scrambles, np.ndarray]:
    """ln BF of each scramble against no correlations, and the (chain, draw) order of the draws.

    `chains` sample the uncorrelated form of a Hellings-Downs model, and are extended if needed,
    up to `max_draws` each. If that is 0, nothing more is sampled. `observed` is the true sky's
    ln BF.
    """
    model, pool = chains.target.model, DrawPool(chains, rng, max_draws)
    true = jnp.asarray(model.cross[0]) + jnp.eye(len(model.pulsars))
    count = len(keys)
    result = Scrambles(keys, *(np.zeros(count, kind) for kind in [float] * 4 + [int, bool]))
    if not count:
        return result, pool.order
    progress(STAGE, 0.0)
    probes = _skies(scramble_keys(rng, PROBES), true)[0]
    ratios = Ratios.calibrate(whiten, pool.draws[:PROBES], probes, many_skies=True)
    size = int(np.clip(_CHUNK_NUMBERS // true.size, 32, _CHUNK_SKIES))
    for start in range(0, count, size):
        part = slice(start, min(start + size, count))

        def advance(fraction: float, part: slice = part) -> None:
            progress(STAGE, 0.99 * (part.start + fraction * (part.stop - part.start)) / count)

        crosses, result.match[part], result.cross_match[part] = _skies(keys[part], true)
        table = WeightTable(ratios, crosses, references=probes[:2])
        result.ln_bf[part], result.error[part] = _estimate(table, pool, observed, rng, advance)
        result.draws[part] = table.used

    result.passed[:] = result.error <= _allowed(result.ln_bf, observed)
    if max_draws and np.isfinite(result.ln_bf).all():
        hard = np.flatnonzero(~result.passed)
        for done, index in enumerate(hard):
            progress("Bridging hard scrambles", done / len(hard))
            (cross,) = _skies(keys[[index]], true)[0]
            allowed = _allowed(result.ln_bf[index] + result.error[index], observed)
            for error in sorted({float(allowed), ERROR}, reverse=True):
                bridged = correlation_evidence(chains, whiten, cross, rng, error, max_draws)
                if close := bridged.ln_bf.error <= _allowed(bridged.ln_bf.value, observed):
                    break
            result.ln_bf[index], result.error[index] = bridged.ln_bf
            result.draws[index], result.passed[index] = 0, bridged.passed and close
            if not result.passed[index]:
                break  # the run cannot converge now, and each bridge is dear
            progress("Bridging hard scrambles", (done + 1) / len(hard))
    progress(STAGE, 1.0)
    return result, pool.order


def _allowed(ln_bf: np.ndarray | float, observed: Estimate) -> np.ndarray:
    distance = np.abs(ln_bf - observed.value)
    return np.where(distance < _NEAR, ERROR, distance / 5)


def _estimate(
    table: WeightTable,
    pool: DrawPool,
    observed: Estimate,
    rng: np.random.Generator,
    advance: Callable[[float], None],
) -> tuple[np.ndarray, np.ndarray]:
    """Give each sky draws until its error is small enough, and check its determinants."""
    goals = np.full(len(table.used), min(_FIRST_DRAWS, len(pool.draws)))
    approximation, checked, cheap, done = np.full(len(goals), 0.02), False, None, 0.0
    while True:
        if (goals > table.used).any():
            table.fill(goals, pool.draws)
            checked = False
        elif not checked:
            approximation, checked = table.check(rng), True
        advance(done := done + (1 - done) / 5)
        ln_bf, error, cautious = np.transpose(list(map(pool.mean, table.log_weights())))
        at_hand = table.used < len(pool.draws)
        # However small its error, a sky that may be on the wrong side of the true one moves the
        # p-value. The true sky's error shows what few draws can miss.
        doubt = np.maximum(error, observed.error * np.sqrt(len(pool.draws) / table.used))
        undecided = at_hand & (np.abs(ln_bf - observed.value) < 3 * doubt)
        error = np.hypot(error, approximation)
        expected = np.maximum(error, cautious * at_hand)
        if cheap is None:
            cheap = np.median(table.used * (expected / ERROR) ** 2) < _CHEAP_DRAWS
        growth = (expected / (ERROR if cheap else _allowed(ln_bf, observed))) ** 2
        reachable = (len(pool.chains) < pool.limit) & (
            table.used * growth < 2 * CHAINS * pool.limit
        )
        short = undecided | ((growth > 1) & (at_hand | reachable))
        if checked and not short.any():
            return ln_bf, error
        if short.any() and not (short & at_hand).any():
            pool.grow()
        wanted = np.minimum(table.used * np.clip(growth, 1.3 + undecided, 4), len(pool.draws))
        goals = np.where(short, wanted, table.used).astype(int)
