"""`null_distribution`: from a stored detection to every null, without sampling its data again."""

import hashlib
import time
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import jax
import numpy as np

from jaxpta.cluster import run_tasks
from jaxpta.data.archives import open_archive, write_archive
from jaxpta.data.scramble_files import read_scrambles
from jaxpta.errors import InputError, announced, require_count, require_seed
from jaxpta.files import PathLike, require_writable
from jaxpta.inference.diagnostics import effective_size
from jaxpta.pipelines.detection import MAX_SCRAMBLES
from jaxpta.pipelines.null_tasks import SIMULATED_DRAWS, Nulls, Task, stream
from jaxpta.results import Detection, Significance, open_result
from jaxpta.results.significance import NULLS
from jaxpta.running import Progress, package_versions, parallel_map, silent
from jaxpta.significance.components import Components, components
from jaxpta.significance.contributions import Contributions, contributions
from jaxpta.significance.families import KINDS, random_keys
from jaxpta.significance.independent import independent_skies
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.simulated import STATISTICS, Tail, exact_nulls, tail
from jaxpta.significance.sweep import Scrambles

# The names of the chunks in a checkpoint's folder.
CHUNK_FILES = "chunk-*.npz"
# So many of the independent skies get a Bayes factor, and so many draws give the contributions.
_INDEPENDENT_SWEPT, _CORRELATED_DRAWS = 100, 128

Columns = tuple[np.ndarray, ...]


def null_distribution(
    result: Detection | Significance | PathLike,
    scrambles: int | None = None,
    phase_shifts: int | None = None,
    seed: int | None = None,
    *,
    combined: int | None = None,
    os_draws: int = 100_000,
    simulations: int = 100_000,
    reanalyses: int | None = None,
    scramble_file: PathLike | None = None,
    threshold: float = 0.1,
    signed: bool = False,
    weighted: bool = True,
    search: str = "rejection",
    independent: int = 1000,
    checkpoint: PathLike | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Significance:
    """The nulls of a detection's Bayes factor and optimal statistic, and the parts of both.

    The counts are totals: the Bayes factors that `result` holds are used again, and a count left
    out keeps them all. Chunks are kept in the folder `checkpoint` as they finish, and go to the
    workers of a Dask `scheduler` if there is one. Neither changes a number.
    """
    start = time.perf_counter()
    detection, known, given, seed = _begun(result, seed)

    def counted(name: str, count: int | None, least: int, job: str = "sweep") -> int:
        count = max(least, len(known.get((job, name), [()])[0])) if count is None else count
        require_count(name, count, 0, MAX_SCRAMBLES)
        return int(count)

    require_count("os_draws", os_draws, 0, MAX_SCRAMBLES)
    require_count("simulations", simulations, 1000, MAX_SCRAMBLES)
    require_count("independent", independent, 0, 10_000)
    counts = {
        ("sweep", "scrambles"): counted("scrambles", scrambles, 1000),
        ("sweep", "phase_shifts"): counted("phase_shifts", phase_shifts, 1000),
        ("sweep", "combined"): counted("combined", combined, 0),
        ("reanalyses", "reanalyses"): counted("reanalyses", reanalyses, 0, "reanalyses"),
        ("simulations", "simulations"): int(simulations),
    }
    settings: dict = {kind: count for (_, kind), count in counts.items()}
    settings |= {"os_draws": int(os_draws), "seed": int(seed), "threshold": float(threshold)}
    settings |= {"signed": bool(signed), "weighted": bool(weighted), "search": search}
    counts |= {("optimal", kind): os_draws for kind in KINDS}
    if folder := None if checkpoint is None else Path(checkpoint).expanduser():
        require_writable([folder / "chunk.npz"], overwrite=True)
    nulls, positions = Nulls(detection, seed, {}), detection.array.positions
    nulls.skies["file"] = given
    if scramble_file is not None:
        nulls.skies["file"] = read_scrambles(scramble_file, detection.array)

    progress(stage := "Independent skies", 0.0)
    sensitivity = _sensitivity(nulls)
    weights = sensitivity.pair_weights if weighted else None
    found = independent_skies(
        positions, threshold, independent, seed, weights=weights, signed=signed, method=search
    )
    nulls.skies["independent"] = found.positions[:_INDEPENDENT_SWEPT]
    progress(stage, 1.0)

    keys = {name: random_keys(stream(seed, *name), count) for name, count in counts.items()}
    for kind, skies in nulls.skies.items():
        keys["sweep", kind] = np.outer(np.arange(len(skies)), [1, 0]).astype(np.uint32)
    tables = _filled(nulls, keys, known, folder, scheduler, progress)
    sweeps = {kind: Scrambles(*table) for (job, kind), table in tables.items() if job == "sweep"}
    samples: dict = {name: {} for name in STATISTICS}
    for (job, kind), table in tables.items():
        if job != "sweep":
            for name, values in zip(STATISTICS[-len(table) :], table, strict=True):
                samples[name][kind] = values

    progress(stage := "Exact nulls, and parts", 0.0)
    exact = _exact(nulls)
    progress(stage, 0.4)
    parts = _components(nulls)
    progress(stage, 0.7)
    by_pulsar = _contributions(nulls)
    progress(stage, 1.0)
    failures = {
        name: int(np.isnan(table[-1 if name[0] != "sweep" else 1]).sum())
        for name, table in tables.items()
    }
    problems = [
        f"{NULLS[kind]}: {n:,} could not be computed." for (_, kind), n in failures.items() if n
    ]
    return Significance(
        detection=detection,
        settings=settings,
        sweeps=sweeps,
        samples=samples,
        exact=exact,
        components=parts,
        contributions=by_pulsar,
        sensitivity=sensitivity,
        independent=found,
        given=nulls.skies["file"],
        draw_order=nulls.pool.order,
        problems=announced(problems),
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def _begun(
    result: Detection | Significance | PathLike, seed: int | None
) -> tuple[Detection, dict[tuple[str, str], Columns], np.ndarray, int]:
    """The detection, the costly rows that are known, the skies of an earlier file, and the seed."""
    opened = open_result(result) if isinstance(result, str | Path) else result
    earlier = opened if isinstance(opened, Significance) else None
    detection = earlier.detection if earlier else opened
    label = result if isinstance(result, str | Path) else "This result"
    if not isinstance(detection, Detection):
        raise InputError(f"{label} is not a result of detect or of significance.")
    if not detection.converged:
        raise InputError(f"{label} has not converged: {' '.join(detection.problems)}")
    seed = (earlier or detection).settings["seed"] if seed is None else seed
    require_seed(seed)
    known: dict[tuple[str, str], Columns] = {("sweep", "scrambles"): detection.scrambles}
    if earlier and earlier.converged and earlier.settings["seed"] == seed:
        longer = {k: t for k, t in earlier.sweeps.items() if k in KINDS}
        if len(longer.get("scrambles", [()])[0]) < len(detection.scrambles.key):
            longer.pop("scrambles", None)
        known |= {("sweep", kind): table for kind, table in longer.items()}
        if "reanalyses" in earlier.samples["ln_bf"]:
            columns = (earlier.samples[name]["reanalyses"] for name in STATISTICS)
            known["reanalyses", "reanalyses"] = tuple(columns)
    given = earlier.given if earlier else np.empty((0, len(detection.array), 3))
    return detection, known, given, seed


def _filled(
    nulls: Nulls,
    keys: dict[tuple[str, str], np.ndarray],
    known: dict[tuple[str, str], Columns],
    folder: Path | None,
    scheduler: str | None,
    progress: Progress,
) -> dict[tuple[str, str], Columns]:
    """The columns of every null that has a key: the `known` rows first, and then new ones."""
    plan = {n: nulls.tasks(*n, own[len(known.get(n, [()])[0]) :]) for n, own in keys.items()}
    found, done = nulls.detection, {}
    source = hashlib.sha256(repr((version("jaxpta"), nulls.seed, found.ln_bf_hd_curn)).encode())
    for part in (found.curn.draws, found.draw_order, found.array.positions):
        source.update(part.tobytes())

    def name_of(task: Task) -> str:
        hasher = source.copy()
        hasher.update(task.keys.tobytes() + nulls.skies.get(task.kind, np.empty(0)).tobytes())
        return f"chunk-{task.job}-{task.kind}-{hasher.hexdigest()[:20]}.npz"

    def stage_of(task: Task) -> str:
        return "Optimal statistic" if task.job == "optimal" else NULLS[task.kind]

    # Unlike tasks come side by side, so that no core waits while another builds what they share.
    ranked = [(rank, task) for tasks in plan.values() for rank, task in enumerate(tasks)]
    tasks = [task for _, task in sorted(ranked, key=lambda pair: pair[0])]
    totals, counts = Counter(map(stage_of, tasks)), Counter[str]()

    def take(task: Task, columns: Columns) -> None:
        done[name_of(task)] = columns
        counts[stage := stage_of(task)] += 1
        progress(stage, counts[stage] / totals[stage])

    def finished(task: Task, columns: Columns) -> None:
        if folder:
            named = {f"column_{index}": column for index, column in enumerate(columns)}
            write_archive(folder / name_of(task), True, **named)
        take(task, columns)

    for stage in totals:
        progress(stage, 0.0)
    for task in tasks if folder else []:
        with suppress(InputError), open_archive(folder / name_of(task)) as file:  # type: ignore[operator]
            take(task, tuple(file[name] for name in sorted(file) if name.startswith("column")))
    run_tasks(nulls, [task for task in tasks if name_of(task) not in done], finished, scheduler)
    tables = {}
    for name, own in keys.items():
        parts = [known[name]] if name in known else []
        parts += [done[name_of(task)] for task in plan[name]]
        if len(own):
            tables[name] = tuple(
                np.concatenate(part)[: len(own)] for part in zip(*parts, strict=True)
            )
    return tables


def _sensitivity(nulls: Nulls) -> Sensitivity:
    """The mean over draws, each in units of its own most sensitive pulsar."""
    pairs, own = map(np.array, zip(*map(jax.jit(Sensitivity.of), nulls.noise_draws), strict=True))
    best = own.max(-1, keepdims=True)
    return Sensitivity((pairs / best[..., None] ** 2).mean(0), (own / best).mean(0))


def _exact(nulls: Nulls) -> dict[str, Tail]:
    found, cross = nulls.detection, np.asarray(nulls.whitener.model.cross[0])
    draws = nulls.pool.draws[:SIMULATED_DRAWS]
    each = parallel_map(lambda values: exact_nulls(nulls.whitener(values), cross), draws)
    observed = dict(zip(STATISTICS, (found.ln_bf_hd_curn.value, found.os_snr.value), strict=True))
    tails = parallel_map(lambda name: tail([one[name] for one in each], observed[name]), STATISTICS)
    return dict(zip(STATISTICS, tails, strict=True))


def _components(nulls: Nulls) -> Components:
    model, draws = nulls.whitener.model, nulls.noise_draws
    values = nulls.pool.draws[: len(draws)]
    squares = 100.0 ** values[:, model.space.names.index("gw_log10_A")]
    variances = np.asarray(jax.vmap(model.common_variances)(values)[0])[:, ::2]
    positions = nulls.detection.array.positions
    return components(draws, squares, variances, positions, stream(nulls.seed, "components"))


def _contributions(nulls: Nulls) -> Contributions:
    hd, model = nulls.detection.hd, nulls.whitener.model
    draws, weights = np.concatenate(hd.draws), hd.weights.ravel()
    chosen = stream(nulls.seed, "contributions").choice(
        len(draws), _CORRELATED_DRAWS, p=weights / weights.sum()
    )
    effective = effective_size(hd.draws).min() / np.mean(weights**2)
    values = np.asarray(jax.vmap(model.space.complete)(draws[chosen]))
    return contributions(nulls.whitener, values, effective)
