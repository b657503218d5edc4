"""`jaxpta simulate`, `jaxpta study` and `jaxpta study-paper`."""

from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import typer

import jaxpta
from jaxpta.cli.options import MaxDraws, Out, Overwrite, Scheduler, Seed
from jaxpta.cli.output import deliver, not_converged, progress_bars
from jaxpta.cli.reading import Clocks, Ephemeris, Noise, ParUnits, Positions, Reading
from jaxpta.data.dictionaries import files_in, read_dictionary
from jaxpta.data.writing import file_name, is_from_feather, write_pulsar
from jaxpta.errors import InputError, require_seed
from jaxpta.files import atomic, require_writable
from jaxpta.pipelines.study import CELLS
from jaxpta.results.storage import paths_in
from jaxpta.simulate.binned import WEEK, as_toas
from jaxpta.simulate.design import KINDS, MAX_DRAWS, Sky, WeeklyArray
from jaxpta.simulate.skies import band_of
from jaxpta.spectra import YEAR

Kind = Literal[*KINDS]  # pyrefly: ignore[invalid-literal]


def simulate(
    out: Annotated[Path, typer.Option(help="The folder for the data.")],
    pulsars: Annotated[str | None, typer.Option(help="How many (20), or ipta.")] = None,
    sky: Annotated[
        Kind, typer.Option(case_sensitive=False, help="The binaries, or their isotropic twin.")
    ] = "isotropic",
    seed: Seed = 0,
    error_ns: Annotated[float | None, typer.Option(help="The TOA error (100).")] = None,
    samples: Annotated[int | None, typer.Option(help="Weekly TOAs of each pulsar (512).")] = None,
    into: Annotated[
        list[Path] | None, typer.Option(help="Files of TOAs or their folder, to add the sky to.")
    ] = None,
    noise: Noise = None,
    par_units: ParUnits = None,
    ephemeris: Ephemeris = None,
    clocks: Clocks = None,
    positions: Positions = None,
    parameters: Annotated[
        Path | None, typer.Option(help="A JSON file of any of the model's 18 parameters.")
    ] = None,
    catalogue: Annotated[Path | None, typer.Option(help="A CSV file of binaries.")] = None,
    thin: Annotated[float, typer.Option(help="Keep one binary in this many.")] = 1.0,
    brightest: Annotated[int | None, typer.Option(help="Keep only this many binaries.")] = None,
    overwrite: Overwrite = False,
) -> None:
    from jaxpta.results.study_plots import sky_figure  # matplotlib takes long to import

    require_seed(seed)
    out, rng = out.expanduser(), np.random.default_rng(seed)
    drawing, thinning, injecting = rng.integers(2**63, size=3).tolist()
    values = read_dictionary(parameters) if parameters else None
    settings = {"parameters": values, "catalogue": catalogue, "thin": thin, "brightest": brightest}
    source = Sky(settings, Path())
    if into and (pulsars, error_ns, samples) != (None, None, None):
        raise InputError("--into brings its own --pulsars, --error-ns and --samples.")
    if into:
        array = Reading(noise, None, par_units, ephemeris, clocks, positions).array(into)
    elif noise:
        raise InputError("--noise needs --into; simulated pulsars take --error-ns.")
    elif par_units or ephemeris or clocks or positions:
        raise InputError("--par-units, --ephemeris, --clocks and --positions need --into.")
    else:
        count = 20 if pulsars is None else int(pulsars) if pulsars.isdecimal() else pulsars
        weekly = WeeklyArray({"pulsars": count, "error_ns": error_ns, "samples": samples}, Path())
        array = as_toas(*weekly.white(1.0, rng))
    if not isinstance(array, jaxpta.PulsarArray):
        raise InputError("--into needs TOAs, which a saved array lacks.")
    paths = _paths(array, into or [], catalogue, out, overwrite)
    isotropic = sky == "isotropic"
    population = source.population(band_of(array.span, WEEK), drawing, thinning)
    array = jaxpta.inject(array, population, injecting, isotropic=isotropic)
    with atomic(paths, overwrite) as (sources, picture, *drafts):
        for pulsar, draft in zip(array, drafts, strict=True):
            write_pulsar(pulsar, draft)
        population.save(sources)
        sky_figure(population, array.span / YEAR, seed).savefig(picture, format="png")
    print(f"{array} with {'the isotropic twin of ' * isotropic}{population}")
    print(f"Data: {out.absolute()}")


def _paths(
    array: jaxpta.PulsarArray, into: list[Path], catalogue: Path | None, out: Path, overwrite: bool
) -> list[Path]:
    """The catalogue, the maps and the pulsars. No other data may be replaced, or mixed in."""
    found = [(file_name(p), p.origin, is_from_feather(p)) for p in array]
    paths = [out / "sources.csv", out / "sky.png", *(out / name for name, *_ in found)]
    if len(set(paths)) < len(paths):
        raise InputError("Two of the files of --into have the same name.")
    inputs = [Path(path) for path in (catalogue, *(origin for _, origin, _ in found)) if path]
    if lost := {path.resolve() for path in paths} & {p.expanduser().resolve() for p in inputs}:
        raise InputError(f"{min(lost)} is an input, and would be lost. Choose another --out.")
    others = [Path(origin).parent for _, origin, is_feather in found if origin and not is_feather]
    if others and out.resolve() in {path.expanduser().resolve() for path in others + into}:
        raise InputError(f"Feather files in {out} would hide the data there. Choose another --out.")
    require_writable(paths, overwrite)
    if out.is_dir() and (old := set(files_in(out, ".feather")) - set(paths)):
        raise InputError(f"{min(old)} would be read with the new data. Choose another folder.")
    return paths


def study(
    config: Annotated[Path, typer.Argument(help="A TOML file of arrays, skies and noise levels.")],
    out: Out,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    require_writable(paths_in(out := out.expanduser()), overwrite)
    with progress_bars() as progress:
        result = jaxpta.run_study(config, out / CELLS, progress, scheduler)
    deliver(result, out, overwrite)


def study_paper(
    out: Annotated[Path, typer.Option(help="The folder. Finished work in it is used again.")],
    full: Annotated[bool, typer.Option("--full", help="The whole grid: ten times longer.")] = False,
    seed: Seed = 0,
    max_draws: MaxDraws = 5 * MAX_DRAWS,  # one loud cell of the full grid needs more than most
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    from jaxpta.pipelines.study_paper import design, reproduce  # matplotlib takes long to import

    grid, out = design(full, seed, max_draws), out.expanduser()
    with progress_bars() as progress:
        problems = reproduce(grid, out, overwrite, progress, scheduler)
    if problems:
        not_converged("\n".join(["no figure was drawn.", *problems]))
    print(f"Figures and tables: {out.absolute()}")
