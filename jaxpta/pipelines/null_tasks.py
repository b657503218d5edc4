"""The chunks of a null distribution. Each is worked out from a stored detection, on any machine."""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpta.inference.chains import CHAINS, MIN_EFFECTIVE_SIZE
from jaxpta.inference.correlation import correlation_evidence
from jaxpta.inference.whitening import Whitened, Whitener
from jaxpta.pipelines.detection import MAX_DRAWS
from jaxpta.pipelines.evidences import Sampled
from jaxpta.results import Detection
from jaxpta.running import parallel_map
from jaxpta.significance.families import Family, Keys
from jaxpta.significance.optimal import noise_marginalised
from jaxpta.significance.pool import DrawPool
from jaxpta.significance.pooled import Pooled, null_snr, pool
from jaxpta.significance.simulated import Simulator
from jaxpta.significance.sweep import ERROR, Sweep, chunk_size
from jaxpta.simulate import simulate_like

# The first so many draws of the noise give the parts of the statistic, and seed the simulations.
NOISE_DRAWS, SIMULATED_DRAWS = 256, 32
_CHUNKS = {"sweep": 256, "optimal": 16_384, "simulations": 16_384, "reanalyses": 1}


class Task(NamedTuple):
    """`job` is a key of `_CHUNKS`, and `kind` names the null."""

    job: str
    kind: str
    keys: Keys


def stream(seed: int, *names: str) -> np.random.Generator:
    """Random numbers of their own for each purpose."""
    return np.random.default_rng([seed, *"/".join(names).encode()])


class Nulls:
    """Call it with a `Task` for the columns of that task's rows. `skies` are lists of given ones.

    What the tasks share is built when first needed, on each machine, and is the same on all.
    """

    def __init__(
        self,
        detection: Detection,
        seed: int,
        skies: Mapping[str, np.ndarray],
        sweep_size: int | None = None,
    ):
        self.detection, self.seed, self.skies = detection, seed, dict(skies)
        # It travels with the tasks, since a worker may have other devices than this machine.
        self._sweep_size = sweep_size or chunk_size(len(detection.array), _CHUNKS["sweep"])
        self._built: dict[tuple, Any] = {}
        self._locks: dict[tuple, Any] = {}

    def __reduce__(self) -> tuple:
        return Nulls, (self.detection, self.seed, self.skies, self._sweep_size)

    def _once(self, build: Callable[..., Any], *arguments: str) -> Any:
        with self._locks.setdefault(name := (build.__name__, *arguments), threading.Lock()):
            if name not in self._built:
                self._built[name] = build(*arguments)
        return self._built[name]

    def size(self, job: str) -> int:
        """The most keys that a task may have."""
        return self._sweep_size if job == "sweep" else _CHUNKS[job]

    def tasks(self, job: str, kind: str, keys: Keys) -> list[Task]:
        size = self.size(job)
        return [Task(job, kind, keys[start : start + size]) for start in range(0, len(keys), size)]

    @property
    def whitener(self) -> Whitener:
        return self._once(self._whitener)

    @property
    def pool(self) -> DrawPool:
        """The detection's uncorrelated draws, in the order that its own sweep began."""
        return self._once(self._pool)

    @property
    def noise_draws(self) -> list[Whitened]:
        """The first `NOISE_DRAWS`, with equally many bins."""
        return self._once(self._noise_draws)

    def _whitener(self) -> Whitener:
        return Whitener(self.detection.model())

    def _values(self) -> np.ndarray:
        complete = jax.vmap(jax.vmap(self.whitener.model.space.complete))
        return np.asarray(complete(jnp.asarray(self.detection.curn.draws)))

    def _pool(self) -> DrawPool:
        found = self.detection
        rng = stream(found.settings["seed"], "order")
        return DrawPool(self.whitener.model, self._values(), rng, found.draw_order)

    def _noise_draws(self) -> list[Whitened]:
        draws, whitener = self.pool.draws[:NOISE_DRAWS], self.whitener
        return parallel_map(partial(whitener.on, max(map(whitener.bins, draws))), draws)

    def _pooled(self) -> Pooled:
        """From the very draws that gave the observed S/N."""
        draws = self._values()[:, : self.detection.os_snr_draws.shape[1]]
        return pool(self.whitener, np.concatenate(draws))

    def _family(self, kind: str) -> Family:
        positions = self.detection.array.positions
        return Family.of(self.whitener.model, positions, self.skies.get(kind, kind))

    def _sweep(self, kind: str) -> Sweep:
        family, observed = self._once(self._family, kind), self.detection.ln_bf_hd_curn
        rng = stream(self.seed, "probes", kind)
        return Sweep(self.whitener, self.pool, family, observed, rng, self.size("sweep"))

    def _simulator(self) -> Simulator:
        return Simulator(self.whitener, self.pool.draws[:SIMULATED_DRAWS], self.size("simulations"))

    def _reanalysed(self, key: np.ndarray) -> tuple[float, float]:
        """Both statistics of a new uncorrelated data set; NaN if they do not converge."""
        found, rng = self.detection, np.random.default_rng(key)
        red_bins, names = found.settings["red_bins"], self.whitener.model.space.names
        truth = dict(zip(names, rng.choice(self.pool.draws), strict=True))
        seed = int(rng.integers(2**63))
        data = simulate_like(
            found.array, truth, [found.process("curn")], red_bins, seed, found.priors
        )
        whitener = Whitener(replace(found, array=data).model())
        sampled = Sampled.of(whitener.model, rng, MIN_EFFECTIVE_SIZE, MAX_DRAWS)
        if sampled.problems:
            return np.nan, np.nan
        chains, cross = sampled.chains, np.asarray(whitener.model.cross[0])
        hd = correlation_evidence(chains, whitener, cross, rng, ERROR, MAX_DRAWS, sparing=True)
        draws = chains.values[:, :: max(1, len(chains) * CHAINS // NOISE_DRAWS)]
        snr = noise_marginalised(whitener, data.positions, draws)[1]
        return hd.ln_bf.value if hd.passed else np.nan, snr.value

    def __call__(self, task: Task) -> tuple[np.ndarray, ...]:
        job, kind, keys = task
        if job == "sweep":
            return tuple(self._once(self._sweep, kind)(keys))
        if job == "optimal":
            family = self._once(self._family, kind)
            return (null_snr(self._once(self._pooled), family, keys, self.size(job)),)
        if job == "simulations":
            return tuple(self._once(self._simulator)(keys).T)
        return tuple(np.transpose(list(map(self._reanalysed, keys))))
