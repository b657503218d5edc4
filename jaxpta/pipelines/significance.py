"""`null_distribution`: from a stored detection to every null, without sampling its data again."""

import os
import time
from pathlib import Path
from typing import Any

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
from jaxpta.results.significance import LABELS, NULLS
from jaxpta.running import Progress, package_versions, silent
from jaxpta.significance.families import KINDS, random_keys
from jaxpta.significance.independent import MAX_SKIES, independent_skies
from jaxpta.significance.simulated import STATISTICS
from jaxpta.significance.sweep import Scrambles

# So many of the independent skies get a Bayes factor.
_INDEPENDENT_SWEPT = 100
_DEFAULTS = {"scrambles": 1000, "phase_shifts": 1000, "combined": 0, "reanalyses": 0}
_DEFAULTS |= {"os_draws": 100_000, "simulations": 100_000, "independent": 1000}
_MATCH = {"threshold": 0.1, "signed": False, "weighted": True, "search": "rejection"}


def null_distribution(
    result: Detection | Significance | PathLike,
    scrambles: int | None = None,
    phase_shifts: int | None = None,
    seed: int | None = None,
    *,
    combined: int | None = None,
    os_draws: int | None = None,
    simulations: int | None = None,
    reanalyses: int | None = None,
    scramble_file: PathLike | None = None,
    independent: int | None = None,
    threshold: float | None = None,
    signed: bool | None = None,
    weighted: bool | None = None,
    search: str | None = None,
    checkpoint: PathLike | None = None,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Significance:
    """The nulls of a detection's Bayes factor and optimal statistic, and the parts of both.

    The counts are totals: the Bayes factors that `result` holds are used again. A setting left out
    is that of `result`, or else the default. Chunks are kept in the folder `checkpoint` as they
    finish, and go to the workers of a Dask `scheduler` if there is one. Neither changes a number.
    """
    arguments, start = dict(locals()), time.perf_counter()
    detection, settings, known, given = _begun(result)
    if "gw_log10_A" not in detection.priors or detection.spectrum == "own":
        raise InputError(
            f"The nulls need a power law or a broken one, and this result's spectrum is "
            f"{detection.spectrum!r}. `detect` itself gives sky scrambles for any spectrum."
        )
    settings |= {name: arguments[name] for name in settings if arguments[name] is not None}
    for name in _DEFAULTS:
        low, high = (
            1000 * (name == "simulations"),
            MAX_SKIES if name == "independent" else MAX_SCRAMBLES,
        )
        require_count(name, settings[name], low, high)
    require_seed(settings["seed"])
    settings = {name: np.asarray(value).item() for name, value in settings.items()}
    if folder := None if checkpoint is None else Path(checkpoint).expanduser():
        require_writable([folder / "chunk.npz"], overwrite=True)
    if scramble_file is not None:
        given = read_scrambles(scramble_file, detection.array)
        known.pop(("sweep", "file"), None)
    nulls = Nulls(detection, settings["seed"], {"file": given})

    progress(stage := "Seeking independent skies", 0.0)
    sensitivity = mean_sensitivity(nulls)
    found = independent_skies(
        detection.array.positions,
        *(settings[name] for name in ("threshold", "independent", "seed")),
        weights=sensitivity.pair_weights if settings["weighted"] else None,
        signed=settings["signed"],
        method=settings["search"],
    )
    nulls.skies["independent"] = found.positions[:_INDEPENDENT_SWEPT]
    progress(stage, 1.0)

    counts = {("sweep", kind): settings[kind] for kind in KINDS}
    counts |= {(kind, kind): settings[kind] for kind in ("reanalyses", "simulations")}
    counts |= {("optimal", kind): settings["os_draws"] for kind in KINDS}
    keys = {name: random_keys(stream(nulls.seed, *name), count) for name, count in counts.items()}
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
    nulls_of = {name: dict(own) for name, own in samples.items()}
    nulls_of["ln_bf"] |= {kind: table.ln_bf for kind, table in sweeps.items()}
    problems = [
        f"{NULLS[kind]}: {failed:,} values of {label} did not converge."
        for name, label in LABELS.items()
        for kind, values in nulls_of[name].items()
        if (failed := np.isnan(values).sum())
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
        given=given,
        draw_order=nulls.pool.order,
        problems=announced(problems),
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def _begun(
    result: Detection | Significance | PathLike,
) -> tuple[Detection, dict[str, Any], dict[tuple[str, str], Columns], np.ndarray]:
    """The detection, the settings so far, the costly rows that are known, and a file's skies."""
    stored = isinstance(result, str | os.PathLike)
    opened, label = (open_result(result), result) if stored else (result, "This result")
    detection = opened.detection if isinstance(opened, Significance) else opened
    if not isinstance(detection, Detection):
        raise InputError(f"{label} is not a result of detect or of significance.")
    if not detection.converged:
        raise InputError(f"{label} has not converged: {' '.join(detection.problems)}")
    known: dict[tuple[str, str], Columns] = {("sweep", "scrambles"): detection.scrambles}
    if not isinstance(opened, Significance):
        settings = _DEFAULTS | _MATCH | {"seed": detection.settings["seed"]}
        settings["scrambles"] = max(_DEFAULTS["scrambles"], len(detection.scrambles.key))
        return detection, settings, known, np.empty((0, len(detection.array), 3))
    for kind, table in opened.sweeps.items():
        if kind != "independent" and len(table.key) > len(known.get(("sweep", kind), [()])[0]):
            known["sweep", kind] = table
    if "reanalyses" in opened.samples["ln_bf"]:
        columns = (opened.samples[name]["reanalyses"] for name in STATISTICS)
        known["reanalyses", "reanalyses"] = tuple(columns)
    return detection, dict(opened.settings), known, opened.given
