"""A Bayes factor for every false sky, from one set of draws of the uncorrelated model."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from jaxpta.devices import at_once, replicated
from jaxpta.inference.chains import CHAINS, Chains
from jaxpta.inference.correlation import correlation_evidence
from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.ratios import PROBES, Ratios
from jaxpta.inference.whitening import Whitener
from jaxpta.running import Progress, silent
from jaxpta.significance import rough
from jaxpta.significance.families import Family, Keys, random_keys
from jaxpta.significance.heavy import Apart, HeavySkies
from jaxpta.significance.pool import DrawPool, GrowingPool
from jaxpta.significance.weights import REFERENCES, WeightTable

STAGE = "Sky scrambles"
ERROR = 0.15
# A sky more than this far from the true one in ln BF may have an error of a fifth of its distance.
_NEAR = 5.0
# Far skies get the smaller error too, if the typical sky needs no more draws than this for it.
_CHEAP_DRAWS = 500
_FIRST_DRAWS = 64
# On a CPU, the most numbers in a chunk's correlation matrices, and the most skies.
_CHUNK_NUMBERS, _CHUNK_SKIES = 5_000_000, 1024
# A chunk's table of weights is on the host, which sets this limit for any GPU.
_GPU_CHUNK_SKIES = 4096


class Scrambles(NamedTuple):
    """One row for each false sky.

    `draws` says how many of the ordered draws gave its ln BF, and is 0 where other samples did.
    `passed` says whether its error is small enough to tell it from the true sky.
    """

    key: Keys
    ln_bf: np.ndarray
    error: np.ndarray
    match: np.ndarray
    cross_match: np.ndarray
    draws: np.ndarray
    passed: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Scrambles]) -> Scrambles:
        empty = np.zeros((0, 2), np.uint32), *(np.zeros(0, k) for k in [float] * 4 + [int, bool])
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))


def chunk_size(pulsars: int, most_on_cpu: int | None = None) -> int:
    """The most skies that a `Sweep` should take at once."""
    on_cpu = int(np.clip(_CHUNK_NUMBERS // pulsars**2, 32, most_on_cpu or _CHUNK_SKIES))
    return at_once(on_cpu, 8 * pulsars**2, _GPU_CHUNK_SKIES)


class Sweep:
    """ln BF against no correlations, for up to `size` skies of one family at a time.

    `observed` is the true sky's. All that the skies have in common is settled here, on a dozen
    others, so until the draws run out, a sky's result depends on nothing but its key.
    """

    def __init__(
        self,
        whiten: Whitener,
        pool: DrawPool,
        family: Family,
        observed: Estimate,
        rng: np.random.Generator,
        size: int,
        heavy: HeavySkies | None = None,
    ):
        self._pool, self._family, self._observed, self._heavy = pool, family, observed, heavy
        self._size, self._probes = max(size, PROBES), random_keys(rng, PROBES)
        self._draw_factors: dict[int, float] = {}
        skies = family.templates(self._padded(self._probes))[0]
        self._ratios = Ratios.calibrate(whiten, pool.draws[:PROBES], skies, many_skies=True)
        self._typical = rough.couplings(list(map(whiten, pool.draws[:PROBES])))
        pilot = self._table(self._probes)[0]
        pilot.fill(np.full(PROBES, min(_FIRST_DRAWS, len(pool.draws))), pool.draws)
        pilot.check(np.arange(PROBES), 0.0)
        self._floor = pilot.scatter()
        errors = pilot.summaries(pool.means, np.arange(PROBES))[1:].max(axis=0)
        self._cheap = np.median(pilot.used * (errors / ERROR) ** 2) < _CHEAP_DRAWS

    def _padded(self, keys: Keys) -> Keys:
        """One length for all chunks, which then share their compiled programs."""
        return np.concatenate([np.resize(keys, (self._size, 2)), self._probes[:REFERENCES]])

    def _table(self, keys: Keys) -> tuple[WeightTable, list[np.ndarray]]:
        skies, *matches = self._family.templates(self._padded(keys))
        skies = skies._replace(slopes=rough.slopes(np.asarray(skies.cross), self._typical))
        skies = replicated(self._ratios.rounded(skies), self._size + REFERENCES)
        table = WeightTable(self._ratios, skies, keys, self._draw_factors)
        return table, [np.array(match)[: len(keys)] for match in matches]

    def __call__(self, keys: Keys, advance: Callable[[float], None] | None = None) -> Scrambles:
        """Give each sky draws until its error is small enough, and check its determinants."""
        (table, (match, cross_match)), pool = self._table(keys), self._pool
        goals = np.full(len(keys), min(_FIRST_DRAWS, len(pool.draws)))
        approximation, checked, done = np.full(len(keys), 0.02), np.zeros(len(keys), bool), 0.0
        means = np.zeros((3, len(keys)))
        apart = Apart(self._heavy, table, self._ratios.error, ERROR)
        while not checked.all() or (goals > table.used).any():
            if (changed := goals > table.used).any():
                table.fill(goals, pool.draws)
                checked &= ~changed
            else:
                changed, checked = ~checked, checked | True
                approximation[changed] = table.check(np.flatnonzero(changed), self._floor)
            means[:, changed] = table.summaries(pool.means, np.flatnonzero(changed))
            if advance:
                advance(done := done + (1 - done) / 5)
            goals = self._goals(table.used, means, approximation, apart)
        ln_bf, error, draws = means[0], np.hypot(means[1], approximation), table.used.copy()
        for sky, estimate in apart.found.items():
            (ln_bf[sky], error[sky]), draws[sky] = estimate, 0
        passed = error <= _allowed(ln_bf, self._observed)
        return Scrambles(keys, ln_bf, error, match, cross_match, draws, passed)

    def _goals(
        self, used: np.ndarray, means: np.ndarray, approximation: np.ndarray, apart: Apart
    ) -> np.ndarray:
        """The draws that each sky should have next. If too few are at hand, the pool grows."""
        pool, observed, (ln_bf, sampling, cautious) = self._pool, self._observed, means
        at_hand = used < len(pool.draws)
        # However small its error, a sky that may be on the wrong side of the true one moves the
        # p-value. The true sky's error shows what few draws can miss.
        doubt = np.maximum(sampling, observed.error * np.sqrt(len(pool.draws) / used))
        undecided = at_hand & (np.abs(ln_bf - observed.value) < 3 * doubt)
        expected = np.maximum(np.hypot(sampling, approximation), cautious * at_hand)
        growth = (expected / (ERROR if self._cheap else _allowed(ln_bf, observed))) ** 2
        if not (at_hand & (undecided | (growth > 1))).any():
            apart.sample(pool.draws, growth)
        growth[list(apart.found)], undecided[list(apart.found)] = 0.0, False
        most = CHAINS * pool.limit
        reachable = (len(pool.draws) < most) & (used * growth < 2 * most)
        short = undecided | ((growth > 1) & (at_hand | reachable))
        if short.any() and not (short & at_hand).any():
            pool.grow(1.05 * growth[short].max())
        wanted = np.minimum(used * np.clip(growth, 1.3 + undecided, 4), len(pool.draws))
        return np.where(short, wanted, used).astype(int)


def _allowed(ln_bf: np.ndarray | float, observed: Estimate) -> np.ndarray:
    distance = np.abs(ln_bf - observed.value)
    return np.where(distance < _NEAR, ERROR, distance / 5)


def sweep(
    chains: Chains,
    whiten: Whitener,
    family: Family,
    keys: Keys,
    observed: Estimate,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress = silent,
) -> tuple[Scrambles, np.ndarray]:
    """A `Sweep` of scrambles beside running chains, and the (chain, draw) order of the draws.

    `chains` sample the uncorrelated form of a Hellings-Downs model, and are extended if needed,
    up to `max_draws` each. If that is 0, nothing more is sampled.
    """
    pool, count = GrowingPool(chains, rng, max_draws), len(keys)
    if not count:
        return Scrambles.joined([]), pool.order
    progress(STAGE, 0.0)
    size = min(count, chunk_size(len(family.true)))
    # On the exact likelihood, a heavy sky would cost more than the shared draws that it saves.
    heavy = HeavySkies(chains, rng) if max_draws and chains.target.trusted_surrogate else None
    run, parts = Sweep(whiten, pool, family, observed, rng, size, heavy), []
    for start in range(0, count, size):

        def advance(fraction: float, start: int = start) -> None:
            progress(STAGE, 0.99 * (start + fraction * min(size, count - start)) / count)

        parts.append(run(keys[start : start + size], advance))

    result = Scrambles.joined(parts)
    if max_draws and np.isfinite(result.ln_bf).all():
        hard = np.flatnonzero(~result.passed)
        for done, index in enumerate(hard):
            progress("Bridging hard scrambles", done / len(hard))
            (cross,) = np.asarray(family.templates(keys[[index]])[0].cross)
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
