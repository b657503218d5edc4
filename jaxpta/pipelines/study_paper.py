"""Every figure of Cornish & Sampson (2016): the study's grid, and one data set's scrambles."""

from pathlib import Path
from typing import Any

import numpy as np

from jaxpta import sky
from jaxpta.errors import announced
from jaxpta.files import atomic, require_writable
from jaxpta.inference.correlation import correlation_evidence
from jaxpta.pipelines.study import CELLS, bayes_factors, kept, recalled, run_study
from jaxpta.results.paper_files import paper_paths, write_paper
from jaxpta.results.storage import paths_in
from jaxpta.results.study import Study
from jaxpta.results.study_paper import (
    ARRAYS,
    FIGURES,
    FULL,
    MANY,
    SKIES,
    Paper,
    Scrambled,
    figure,
    tables,
)
from jaxpta.running import Progress
from jaxpta.significance.independent import independent_skies, perturbed
from jaxpta.simulate.design import MAX_DRAWS, Cell, Design

# A thinned sky is fainter, so its noise is lowered to keep the same range of detectability.
_SKIES: tuple[dict, ...] = (
    {},
    {"thin": 10, "noise_factor": 0.3},
    {"thin": 100, "noise_factor": 0.1},
    {"brightest": 10, "noise_factor": 0.3},
)
_TRUE_LN_BF = 12.0
# Scrambles of one match scatter by several times this in ln BF.
_SCRAMBLE_ERROR = 1.0


def design(full: bool, seed: int = 0, max_draws: int = MAX_DRAWS) -> Design:
    """The paper's grid, or a part of it."""
    return Design.of(
        {
            "seed": seed,
            "max_draws": max_draws,
            "realisations": 10 if full else 2,
            "noise": [0.25, 0.5, 1, 2, 4, 8] if full else [0.5, 2, 8],
            "arrays": {n: {"pulsars": p} for n, p in zip(ARRAYS, [5, 20, "ipta"], strict=True)},
            "skies": dict(zip(SKIES, _SKIES, strict=True)),
        }
    )


def _example(grid: Design, study: Study) -> Cell:
    """The full sky in 20 pulsars whose ln BF against the diagonal model is nearest the paper's."""
    cells = [cell for cell in grid.cells if cell[:3] == (MANY, FULL, "population")]
    ln_bf = [study.table.ln_bf_hd_curn.sel(cell._asdict()).item() for cell in cells]
    return cells[np.abs(np.subtract(ln_bf, _TRUE_LN_BF)).argmin()]


def _scrambled(
    grid: Design, cell: Cell, count: int, independent: bool, progress: Progress
) -> dict[str, Any]:
    data, rng = grid.data(cell), np.random.default_rng(grid.seed)
    near = [perturbed(data.positions, angle, rng) for angle in np.linspace(0, 1.2, count) ** 1.5]
    near += list(perturbed(np.zeros((count // 3, len(data), 3)), 1.0, rng))
    others = independent_skies(
        data.positions, 0.0, 1000 * independent, grid.seed, signed=True, patience=100_000
    )
    skies = [*near, *others.positions]
    found, chains, whiten = bayes_factors(grid, data, rng)
    if problems := found["problems"]:
        return found
    rows, true = [], sky.hellings_downs(data.positions)
    for done, pattern in enumerate(map(sky.hellings_downs, skies)):
        progress(f"Scrambles at noise {cell.noise:g}", done / len(skies))
        cross = np.asarray(sky.off_diagonal(pattern))
        error = _SCRAMBLE_ERROR if done else grid.error
        each = correlation_evidence(chains, whiten, cross, rng, error, grid.max_draws)
        rows.append([float(sky.cross_match(pattern, true)), *each.ln_bf])
        problems += [] if each.passed else [f"Scramble {done} is not reliable: {each.ln_bf}."]
    progress(f"Scrambles at noise {cell.noise:g}", 1.0)
    error, against_noise = cell.noise * grid.arrays[MANY].typical, found["ln_bf_curn_noise"].value
    run = Scrambled(error, against_noise, rows[: len(near)], rows[len(near) :])
    return run._asdict() | {"problems": problems}


def reproduce(
    grid: Design, folder: Path, overwrite: bool, progress: Progress, scheduler: str | None = None
) -> tuple[str, ...]:
    """Write the figures, `tables.md` and the study's result; or say what did not converge.

    The work is kept in the folder as it finishes, so a killed run resumes. The grid's cells go to
    the workers of a Dask `scheduler`, if there is one.
    """
    paths = paper_paths(folder, FIGURES)
    require_writable([*paths, *paths_in(folder)], overwrite)
    study = run_study(grid, folder / CELLS, progress, scheduler)
    if not study.converged:
        return study.problems
    cell, count, runs = _example(grid, study), 3 * (grid.realisations + 2), []
    for each in (cell, cell._replace(noise=3 * cell.noise)):
        path = folder / CELLS / f"scrambles-{count}-{grid.key(each)}-{each == cell}.json"
        run = recalled(path, grid.max_draws) or kept(
            path, grid.max_draws, _scrambled(grid, each, count, each == cell, progress)
        )
        if run["problems"]:
            return announced(run["problems"])
        runs.append(Scrambled(*(run[name] for name in Scrambled._fields)))
    paper = Paper(study, grid.population(cell), runs)
    with atomic(paths, overwrite) as drafts:
        write_paper(drafts, FIGURES, lambda n: figure(n, paper), tables(paper), 100, progress)
        study.save(folder, overwrite)
    return ()
