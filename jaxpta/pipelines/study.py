"""`run_study`: the Bayes factors of every cell of a design, kept as they finish."""

import json
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.cluster import run_tasks
from jaxpta.data import BinnedArray, Prepared
from jaxpta.errors import announced
from jaxpta.files import PathLike, atomic, require_writable
from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE, Chains
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood import Model, Process
from jaxpta.pipelines import evidences
from jaxpta.results.study import FACTORS, Study
from jaxpta.running import Progress, package_versions, silent
from jaxpta.simulate.design import Cell, Design
from jaxpta.spectra import LOG10_PSD_RANGE

# The folder, beside a result, in which the commands keep finished cells.
CELLS = "cells"
# The paper's range ends at 9 us. A wider one multiplies every evidence by the same factor.
WHITE_NOISE = {"white_noise_log10_psd": (LOG10_PSD_RANGE[0], 12.0)}


def model_of(data: Prepared) -> Model:
    return Model(data, [Process("hd")], priors=WHITE_NOISE if isinstance(data, BinnedArray) else {})


def bayes_factors(
    design: Design, data: Prepared, rng: np.random.Generator
) -> tuple[dict[str, Any], Chains, Whitener]:
    """Each Bayes factor as a value and its error, and the `problems`; and what they came from."""
    (sampling, *rngs), whiten = rng.spawn(3), Whitener(model := model_of(data))
    sampled = evidences.Sampled.of(model, sampling, MIN_EFFECTIVE_SIZE, design.max_draws)
    record: dict[str, Any] = {"problems": sampled.problems}
    if not record["problems"]:
        found = evidences.fast(sampled, whiten, rngs, design.max_draws, only_to=design.error)
        record = {name: getattr(found, name) for name in (*FACTORS, "problems")}
    return record, sampled.chains, whiten


def analyse(design: Design, cell: Cell) -> dict[str, Any]:
    start, rng = time.perf_counter(), np.random.default_rng(int(design.key(cell), 16))
    record = bayes_factors(design, design.data(cell), rng)[0]
    return record | {"cell": cell._asdict(), "seconds": time.perf_counter() - start}


def recalled(path: Path, max_draws: int) -> dict[str, Any] | None:
    """The record at `path`, if this release has put it there whole.

    One with `problems` is dropped once there are more draws to try.
    """
    with suppress(FileNotFoundError, ValueError):
        record = json.loads(path.read_bytes())
        final = not record["problems"] or record["max_draws"] >= max_draws
        return record if final and record["jaxpta"] == version("jaxpta") else None
    return None


def kept(path: Path, max_draws: int, record: dict[str, Any]) -> dict[str, Any]:
    record = record | {"jaxpta": version("jaxpta"), "max_draws": max_draws}
    with atomic([path], overwrite=True) as (draft,):
        draft.write_text(json.dumps(record), encoding="utf-8")
    return record


def run_study(
    config: PathLike | Mapping[str, Any] | Design,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
    scheduler: str | None = None,
) -> Study:
    """Simulate and analyse the grid that a TOML file, or the same as a mapping, describes.

    Each finished cell is kept in the folder `checkpoint`, and is never worked out again: a killed
    study resumes, and a grown one adds only its new cells. The cells go to the workers of a Dask
    `scheduler`, if there is one.
    """
    design = config if isinstance(config, Design) else Design.of(config)
    folder = None if checkpoint is None else Path(checkpoint).expanduser()
    if folder:
        require_writable([folder / "cell.json"], overwrite=True)
    cells, records = design.cells, {}
    paths = {cell: folder / f"{design.key(cell)}.json" for cell in cells} if folder else {}
    for cell, path in paths.items():
        if record := recalled(path, design.max_draws):
            records[cell] = record

    def finished(cell: Cell, record: dict[str, Any]) -> None:
        records[cell] = kept(paths[cell], design.max_draws, record) if paths else record
        progress("Cells", len(records) / len(cells))

    progress("Cells", len(records) / len(cells))
    # Whole realisations first, so that a fault in any array or sky shows early.
    order = sorted((cell for cell in cells if cell not in records), key=lambda c: c.realisation)
    run_tasks(partial(analyse, design), order, finished, scheduler)
    failed = [
        f"{', '.join(f'{name} {value}' for name, value in cell._asdict().items())}: {problem}"
        for cell in cells
        for problem in records[cell]["problems"]
    ]
    problems = [text.replace("--max-draws", "max_draws") for text in failed]
    settings = {name: getattr(design, name) for name in ("seed", "error", "max_draws")}
    return Study(
        _table(design, [records[cell] for cell in cells]),
        settings | {"design": json.loads(json.dumps(design.given, default=str))},
        announced(problems),
        package_versions(),
    )


def _table(design: Design, records: list[dict[str, Any]]) -> xr.Dataset:
    def variable(values: Any) -> tuple:
        return Cell._fields, np.reshape(values, design.shape)

    variables = {"seconds": variable([record["seconds"] for record in records])}
    for name in FACTORS:
        pairs = [(np.nan, np.nan) if record["problems"] else record[name] for record in records]
        variables[name], variables[f"{name}_error"] = map(variable, np.transpose(pairs))
    errors = [array.typical for array in design.arrays.values()]
    factors = [sky.noise_factor for sky in design.skies.values()]
    typical = np.einsum("a,s,n->asn", errors, factors, design.noise)
    return xr.Dataset(variables, design.axes | {"toa_error": (("array", "sky", "noise"), typical)})
