"""`jaxpta astro` and `jaxpta astro-paper`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import jaxpta
from jaxpta.astro import CASES
from jaxpta.astro.reading import is_free_spectrum, read_free_spectrum
from jaxpta.cli.options import CheckNoise, MaxDraws, ModelPath, Out, Overwrite, Ranges, Seed
from jaxpta.cli.output import deliver, not_converged, progress_bars
from jaxpta.cli.reading import Reading, with_reading
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.data.model_file import read_model
from jaxpta.errors import InputError
from jaxpta.files import require_writable
from jaxpta.pipelines import astrophysics
from jaxpta.results.storage import paths_in


@with_reading
def astro(
    case_or_file: Annotated[
        list[str],
        typer.Argument(
            help="A data release, the folder of a result, a published free spectrum, a CSV file of "
            f"a spectrum or limit, or one of {', '.join(CASES)}."
        ),
    ],
    out: Out,
    prior: Annotated[str, typer.Option(help="standard or extended.")] = "standard",
    seed: Seed = 0,
    span: Annotated[
        float | None,
        typer.Option(help="Years of data behind a CSV file's spectrum; 0 for no drop."),
    ] = None,
    ranges: Ranges = None,
    route: Annotated[
        str | None,
        typer.Option(help="For timing data: timing (their likelihood) or spectrum (a free one)."),
    ] = None,
    correlation: Annotated[str, typer.Option(help="For timing data: hd or curn.")] = "hd",
    common_bins: Annotated[int | None, typer.Option(help="Frequencies to fit: 14.")] = None,
    red_bins: Annotated[int | None, typer.Option(help="Frequencies of each red noise: 30.")] = None,
    model: ModelPath = None,
    *,
    reading: Reading,
    check_noise: CheckNoise = True,
    max_draws: MaxDraws = astrophysics.MAX_DRAWS,
    overwrite: Overwrite = False,
) -> None:
    out, paths = out.expanduser(), [Path(item).expanduser() for item in case_or_file]
    require_writable(paths_in(out), overwrite)
    file, kind = read_model(model) if model else None, _kind(case_or_file[0], paths, reading)
    if any(reading) and kind != "release":
        raise InputError("--noise, --convention, --pulsar and the like are for a data release.")
    if span is not None and kind != "table":
        raise InputError("--span is for a file of a spectrum: a case or an array has its own span.")
    search: dict[str, Any] = {"common_bins": common_bins, "red_bins": red_bins, "model": file}
    search = {name: value for name, value in search.items() if value is not None}
    search |= {} if check_noise else {"check_noise": False}
    data: Any = case_or_file[0]
    read = {}
    if kind == "release":
        data, search["fit_missing_noise"] = reading.array(paths, file), reading.noise is None
    elif kind == "result":
        if paths[0].resolve() in (out.resolve(), paths_in(out.resolve())[0]):
            raise InputError(f"--out would replace the result that is read, {paths[0]}.")
        data = jaxpta.open_result(paths[0])
    elif kind == "free spectrum":
        data = read_free_spectrum(paths[0], search.pop("common_bins", None), correlation.lower())
        read = {} if paths[0].is_dir() else {"correlation": correlation.lower()}
        correlation, route = "hd", None if str(route).lower() == "spectrum" else route
    elif kind == "table":
        data = jaxpta.astro.read_observation(paths[0], span)
    with progress_bars() as progress:
        result = jaxpta.fit_astro(
            data,
            prior.lower(),
            seed,
            ranges=read_dictionary(ranges) if ranges else None,
            route=route,
            correlation=correlation,
            max_draws=max_draws,
            progress=progress,
            **search,
        )
    deliver(replace(result, settings=result.settings | read), out, overwrite)


def _kind(name: str, paths: list[Path], reading: Reading) -> str:
    path, suffix = paths[0], paths[0].suffix.lower()
    if len(paths) > 1 or reading.positions:
        return "release"
    if name.lower() in CASES or not (path.exists() or suffix or len(path.parts) > 1):
        return "case"
    if suffix == ".nc" or paths_in(path)[0].is_file():
        return "result"
    if is_free_spectrum(path):
        return "free spectrum"
    timing = path.is_dir() or suffix in (".feather", ".npz", ".par", ".tim")
    return "release" if timing else "table"


def astro_paper(
    out: Annotated[Path, typer.Option(help="The folder. Finished fits in it are used again.")],
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    from jaxpta.pipelines.astro_paper import reproduce  # matplotlib takes long to import

    with progress_bars() as progress:
        fits = reproduce(out.expanduser(), seed, overwrite, progress)
    if failed := [name for name, fit in fits.items() if not fit.converged]:
        not_converged(f"these fits did not converge: {', '.join(failed)}.")
    print(f"Figures and tables: {out.absolute()}")
