"""`null_distribution`: from a stored detection to every null, without sampling its data again."""

import time
from pathlib import Path

import numpy as np

from jaxpta.data.scramble_files import read_scrambles
from jaxpta.errors import InputError, announced, require_count, require_seed
from jaxpta.files import PathLike, require_writable
from jaxpta.pipelines.detection import MAX_SCRAMBLES
from jaxpta.pipelines.null_chunks import Columns, filled
from jaxpta.pipelines.null_parts import (
    exact_tails,
    mean_sensitivity,
    pulsar_contributions,
    statistic_parts,
)
from jaxpta.pipelines.null_tasks import Nulls, stream
from jaxpta.results import Detection, Significance, open_result
from jaxpta.results.significance import NULLS
from jaxpta.running import Progress, package_versions, silent
from jaxpta.significance.families import KINDS, random_keys
from jaxpta.significance.independent import independent_skies
from jaxpta.significance.simulated import STATISTICS
from jaxpta.significance.sweep import Scrambles

# So many of the independent skies get a Bayes factor.
_INDEPENDENT_SWEPT = 100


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
    sensitivity = mean_sensitivity(nulls)
    weights = sensitivity.pair_weights if weighted else None
    found = independent_skies(
        positions, threshold, independent, seed, weights=weights, signed=signed, method=search
    )
    nulls.skies["independent"] = found.positions[:_INDEPENDENT_SWEPT]
    progress(stage, 1.0)

    keys = {name: random_keys(stream(seed, *name), count) for name, count in counts.items()}
    for kind, skies in nulls.skies.items():
        keys["sweep", kind] = np.outer(np.arange(len(skies)), [1, 0]).astype(np.uint32)
    tables = filled(nulls, keys, known, folder, scheduler, progress)
    sweeps = {kind: Scrambles(*table) for (job, kind), table in tables.items() if job == "sweep"}
    samples: dict = {name: {} for name in STATISTICS}
    for (job, kind), table in tables.items():
        if job != "sweep":
            for name, values in zip(STATISTICS[-len(table) :], table, strict=True):
                samples[name][kind] = values

    progress(stage := "Exact nulls, and parts", 0.0)
    exact = exact_tails(nulls)
    progress(stage, 0.4)
    parts = statistic_parts(nulls)
    progress(stage, 0.7)
    by_pulsar = pulsar_contributions(nulls)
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
