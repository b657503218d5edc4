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
from jaxpta.inference.diagnostics import chain_error, effective_size, log_mean
from jaxpta.inference.ratios import PROBES, Ratios, Whitener
from jaxpta.running import Progress, silent
from jaxpta.significance.weights import WeightTable

STAGE = "Sky scrambles"
ERROR = 0.15
# A sky more than this far from the true one in ln BF may have an error of a fifth of its distance.
_NEAR = 5.0
# Far skies get the smaller error too, if the typical sky needs no more draws than this for it.
_CHEAP_DRAWS = 250
_FIRST_DRAWS = 64
_FEW_WEIGHTS = 20
# The chains are extended for the sweep up to this multiple of their length.
_MOST_GROWTH = 4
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


class _Pool:
    """The chains' draws in a random order, so that any first part is a fair sample."""

    def __init__(self, chains: Chains, rng: np.random.Generator, max_draws: int):
        self.chains, self._rng = chains, rng
        self.limit = min(max_draws, _MOST_GROWTH * len(chains))
        self.order = np.empty((0, 2), dtype=int)
        self._sizes: list[int] = []
        self._take_new()

    def _take_new(self) -> None:
        values = self.chains.values
        new = np.indices(values.shape[:2])[:, :, len(self.order) // len(values) :].reshape(2, -1)
        self.order = np.concatenate([self.order, self._rng.permutation(new.T)])
        self.draws = values[*self.order.T]
        self._sizes.append(len(self.order))
        # Short of a whole series, no weight is taken to decorrelate faster than the slowest common
        # parameter.
        shared = values[..., np.prod(self.chains.target.model.local_shape) :]
        self._autocorrelation = len(self.order) / effective_size(shared).min()

    def grow(self) -> None:
        self.chains.extend(min(len(self.chains) // 2, self.limit - len(self.chains)))
        self._take_new()

    def mean(self, log_weights: np.ndarray) -> tuple[float, float, float]:
        """ln of the mean weight of the first draws; its error; and a cautious error.

        The last is what log-normal weights would give. It does not shrink when a sample happens to
        miss the largest weights, so it guards against stopping early, and it is the floor of the
        error while a few weights dominate.
        """
        value, relative = log_mean(log_weights)
        count = len(relative)
        source = next(size for size in self._sizes if size >= count)
        effective = 1 / (1 / count + (self._autocorrelation - 1) / source)
        error = relative.std(ddof=1) / np.sqrt(effective)
        if count == source:
            series = np.empty((CHAINS, count // CHAINS))
            series[*self.order[:count].T] = relative
            error = chain_error(series)
        spread = np.logaddexp(np.log1p(-1 / effective), log_weights.var() - np.log(effective))
        log_normal = np.sqrt(max(spread, 0.0))
        if count / np.mean(relative**2) < _FEW_WEIGHTS:
            error = max(error, log_normal)
        # Real log-weights have a lighter upper tail than a normal distribution.
        return value, error, 0.8 * log_normal


def sweep(
    chains: Chains,
    whiten: Whitener,
    keys: np.ndarray,
    true_ln_bf: float,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress = silent,
) -> tuple[Scrambles, np.ndarray]:
    """ln BF of each scramble against no correlations, and the (chain, draw) order of the draws.

    `chains` sample the uncorrelated form of a Hellings-Downs model, and are extended if needed,
    up to `max_draws` each. If that is 0, nothing more is sampled.
    """
    model, pool = chains.target.model, _Pool(chains, rng, max_draws)
    true = jnp.asarray(model.cross[0]) + jnp.eye(len(model.pulsars))
    count = len(keys)
    result = Scrambles(keys, *(np.zeros(count, kind) for kind in [float] * 4 + [int, bool]))
    if not count:
        return result, pool.order
    progress(STAGE, 0.0)
    probes = _skies(scramble_keys(rng, PROBES), true)[0]
    ratios = Ratios.calibrate(whiten, pool.draws[:PROBES], probes)
    size = int(np.clip(_CHUNK_NUMBERS // true.size, 32, _CHUNK_SKIES))
    for start in range(0, count, size):
        part = slice(start, min(start + size, count))

        def advance(fraction: float, part: slice = part) -> None:
            progress(STAGE, 0.99 * (part.start + fraction * (part.stop - part.start)) / count)

        crosses, result.match[part], result.cross_match[part] = _skies(keys[part], true)
        table = WeightTable(ratios, crosses, references=probes[:2])
        result.ln_bf[part], result.error[part] = _estimate(table, pool, true_ln_bf, rng, advance)
        result.draws[part] = table.used

    result.passed[:] = result.error <= _allowed(result.ln_bf, true_ln_bf)
    hard = np.flatnonzero(~result.passed) if max_draws else np.empty(0, int)
    for done, index in enumerate(hard):
        progress("Bridging hard scrambles", done / len(hard))
        (cross,) = _skies(keys[[index]], true)[0]
        allowed = _allowed(result.ln_bf[index] + result.error[index], true_ln_bf)
        for error in sorted({float(allowed), ERROR}, reverse=True):
            bridged = correlation_evidence(chains, whiten, cross, rng, error, max_draws)
            result.ln_bf[index], result.error[index] = bridged.ln_bf
            close_enough = bridged.ln_bf.error <= _allowed(bridged.ln_bf.value, true_ln_bf)
            result.draws[index], result.passed[index] = 0, bridged.passed and close_enough
            if close_enough:
                break
        progress("Bridging hard scrambles", (done + 1) / len(hard))
    progress(STAGE, 1.0)
    return result, pool.order


def _allowed(ln_bf: np.ndarray | float, true_ln_bf: float) -> np.ndarray:
    distance = np.abs(ln_bf - true_ln_bf)
    return np.where(distance < _NEAR, ERROR, distance / 5)


def _estimate(
    table: WeightTable,
    pool: _Pool,
    true_ln_bf: float,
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
        error = np.hypot(error, approximation)
        at_hand = table.used < len(pool.draws)
        expected = np.maximum(error, cautious * at_hand)
        if cheap is None:
            cheap = np.median(table.used * (expected / ERROR) ** 2) < _CHEAP_DRAWS
        growth = (expected / (ERROR if cheap else _allowed(ln_bf, true_ln_bf))) ** 2
        reachable = (len(pool.chains) < pool.limit) & (
            table.used * growth < 2 * CHAINS * pool.limit
        )
        short = (growth > 1) & (at_hand | reachable)
        if checked and not short.any():
            return ln_bf, error
        if short.any() and not (short & at_hand).any():
            pool.grow()
        wanted = np.minimum(table.used * np.clip(growth, 1.3, 4), len(pool.draws))
        goals = np.where(short, wanted, table.used).astype(int)
