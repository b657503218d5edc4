"""`jaxpta astro` and `jaxpta astro-paper`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.astro import CASES
from jaxpta.cli.options import (
    MaxDraws,
    Out,
    Overwrite,
    Ranges,
    Seed,
)
from jaxpta.cli.output import NOT_CONVERGED, deliver, progress_bars
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.errors import InputError
from jaxpta.files import require_writable
from jaxpta.pipelines import astrophysics
from jaxpta.results.storage import paths_in


def astro(
    case_or_file: Annotated[
        str,
        typer.Argument(help=f"A CSV file of a spectrum or limit, or one of {', '.join(CASES)}."),
    ],
    out: Out,
    prior: Annotated[str, typer.Option(help="standard or extended.")] = "standard",
    seed: Seed = 0,
    span: Annotated[
        float | None, typer.Option(help="Years of data behind a file's spectrum; 0 for no drop.")
    ] = None,
    ranges: Ranges = None,
    max_draws: MaxDraws = astrophysics.MAX_DRAWS,
    overwrite: Overwrite = False,
) -> None:
    """The posterior and evidence of the 18-parameter model of black-hole binaries."""
    out, path = out.expanduser(), Path(case_or_file).expanduser()
    require_writable(paths_in(out), overwrite)
    data: str | jaxpta.astro.Observation = case_or_file
    if case_or_file.lower() not in CASES and (path.is_file() or path.suffix):
        data = jaxpta.astro.read_observation(path, span)
    elif span is not None:
        raise InputError("--span is for a file: each case has its own span.")
    with progress_bars() as progress:
        result = jaxpta.fit_astro(
            data,
            prior.lower(),
            seed,
            ranges=read_dictionary(ranges) if ranges else None,
            max_draws=max_draws,
            progress=progress,
        )
    deliver(result, out, overwrite)


def astro_paper(
    out: Annotated[Path, typer.Option(help="The folder. Finished fits in it are used again.")],
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """The figures and tables of Chen, Sesana & Conselice (2019), from ten fits."""
    from jaxpta.pipelines.astro_paper import reproduce  # matplotlib takes long to import

    with progress_bars() as progress:
        fits = reproduce(out.expanduser(), seed, overwrite, progress)
    if failed := [name for name, fit in fits.items() if not fit.converged]:
        print(f"Error: these fits did not converge: {', '.join(failed)}.", file=sys.stderr)
        raise typer.Exit(NOT_CONVERGED)
    print(f"Figures and tables: {out.absolute()}")
