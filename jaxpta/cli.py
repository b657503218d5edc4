"""The `jaxpta` command."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import jax
import platformdirs
import rich.console
import rich.progress
import typer

import jaxpta
from jaxpta.astro import CASES
from jaxpta.data import AnyArray
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.errors import ConvergenceWarning, InputError
from jaxpta.files import require_writable
from jaxpta.pipelines import astrophysics
from jaxpta.pipelines.detection import MAX_DRAWS
from jaxpta.pipelines.evidences import checkpoints_in
from jaxpta.results.storage import paths_in
from jaxpta.running import Progress

BAD_INPUT, NOT_CONVERGED = 2, 3

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


class Method(StrEnum):
    fast = "fast"
    tempering = "tempering"


class Simulated(StrEnum):
    toas = "toas"
    binned = "binned"
    ipta = "ipta"


_SIMULATORS: dict[Simulated, Callable[..., jaxpta.Simulation]] = {
    Simulated.toas: jaxpta.simulate_array,
    Simulated.binned: jaxpta.simulate_binned,
    Simulated.ipta: partial(jaxpta.simulate_binned, "ipta"),
}


Noise = Annotated[
    Path | None, typer.Option(help="A JSON noise dictionary, in place of all others.")
]
Convention = Annotated[
    str | None,
    typer.Option(help="How EQUAD is meant, whatever its keys say: enterprise or temponest."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Pulsars = Annotated[
    list[str] | None, typer.Option("--pulsar", help="Use only this pulsar. Repeat for more.")
]
Mjd = Annotated[tuple[float, float] | None, typer.Option(help="Use only TOAs in this range.")]


@app.callback()
def _() -> None:
    """Search pulsar timing data for a gravitational-wave background, and interpret it."""


@app.command()
def detect(
    out: Annotated[Path, typer.Option(help="The folder for the result.")],
    data: Annotated[
        list[Path] | None,
        typer.Argument(help="Feather files, their folder, or an .npz file. With none, simulate."),
    ] = None,
    common_bins: Annotated[
        int | None, typer.Option(help="Frequencies of the common process: 14, or all if binned.")
    ] = None,
    red_bins: Annotated[
        int | None, typer.Option(help="Frequencies of each red noise: 30, or all if binned.")
    ] = None,
    gamma: Annotated[
        str | None, typer.Option(help="Fix the common slope, as 4.33 or 13/3.")
    ] = None,
    scrambles: Annotated[int, typer.Option(help="The number of scrambled skies.")] = 1000,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="Tempering is a slow cross-check.")
    ] = Method.fast,
    simulate: Annotated[
        Simulated | None, typer.Option(case_sensitive=False, help="What to simulate without DATA.")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    noise: Noise = None,
    convention: Convention = None,
    priors: Annotated[
        Path | None, typer.Option(help="A JSON file that gives parameters a range or a value.")
    ] = None,
    pulsars: Pulsars = None,
    mjd: Mjd = None,
    max_draws: Annotated[int, typer.Option(help="Give up at this many draws a chain.")] = MAX_DRAWS,
    check_noise: Annotated[bool, typer.Option(help="Refuse noise values that do not fit.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Bayes factors, the posterior of the common process, and a p-value from sky scrambles."""
    out = out.expanduser()
    require_writable(paths_in(out), overwrite)
    checkpoint = out / "checkpoints" if method is Method.tempering else None
    source: AnyArray | jaxpta.Simulation
    if data and simulate:
        raise InputError("Give either DATA or --simulate, not both.")
    if data:
        source = jaxpta.load(data, noise, convention).select(pulsars, mjd)
    elif noise or convention:
        raise InputError("--noise and --convention need DATA; without it, an array is simulated.")
    else:
        print("No DATA given: analysing a simulated array with an injected background.")
        array, injection = _SIMULATORS[simulate or Simulated.toas](seed=seed)
        source = jaxpta.Simulation(array.select(pulsars, mjd), injection)
    with _progress_bars() as progress:
        result = jaxpta.detect(
            source,
            scrambles,
            seed,
            method=method.value,
            common_bins=common_bins,
            red_bins=red_bins,
            gamma=None if gamma is None else _number("--gamma", gamma),
            priors=read_dictionary(priors) if priors else None,
            max_draws=max_draws,
            check_noise=check_noise,
            checkpoint=checkpoint,
            progress=progress,
        )
    _deliver(result, out, overwrite)
    if checkpoint:
        for path in checkpoints_in(checkpoint):
            path.unlink()
        with suppress(OSError):  # it may hold files of the user's
            checkpoint.rmdir()


@app.command()
def astro(
    case_or_file: Annotated[
        str,
        typer.Argument(help=f"A CSV file of a spectrum or limit, or one of {', '.join(CASES)}."),
    ],
    out: Annotated[Path, typer.Option(help="The folder for the result.")],
    prior: Annotated[str, typer.Option(help="standard or extended.")] = "standard",
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    span: Annotated[
        float | None, typer.Option(help="Years of data behind a file's spectrum; 0 for no drop.")
    ] = None,
    ranges: Annotated[
        Path | None, typer.Option(help="A JSON file that gives parameters a range or a value.")
    ] = None,
    max_draws: Annotated[
        int, typer.Option(help="Give up at this many draws a chain.")
    ] = astrophysics.MAX_DRAWS,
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
    with _progress_bars() as progress:
        result = jaxpta.fit_astro(
            data,
            prior.lower(),
            seed,
            ranges=read_dictionary(ranges) if ranges else None,
            max_draws=max_draws,
            progress=progress,
        )
    _deliver(result, out, overwrite)


@app.command()
def astro_paper(
    out: Annotated[Path, typer.Option(help="The folder. Finished fits in it are used again.")],
    seed: Annotated[int, typer.Option(help="The same seed gives the same result.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """The figures and tables of Chen, Sesana & Conselice (2019), from ten fits."""
    from jaxpta.pipelines.astro_paper import reproduce  # matplotlib takes long to import

    with _progress_bars() as progress:
        fits = reproduce(out.expanduser(), seed, overwrite, progress)
    if failed := [name for name, fit in fits.items() if not fit.converged]:
        print(f"Error: these fits did not converge: {', '.join(failed)}.", file=sys.stderr)
        raise typer.Exit(NOT_CONVERGED)
    print(f"Figures and tables: {out.absolute()}")


@app.command()
def compress(
    data: Annotated[list[Path], typer.Argument(help="Feather files or their folder.")],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    red_bins: Annotated[int, typer.Option(help="Frequencies of each pulsar's red noise.")] = 30,
    noise: Noise = None,
    convention: Convention = None,
    pulsars: Pulsars = None,
    mjd: Mjd = None,
    overwrite: Overwrite = False,
) -> None:
    """Reduce TOAs to a small file that `detect` reads."""
    require_writable([out.expanduser()], overwrite)
    array = jaxpta.load(data, noise, convention).select(pulsars, mjd)
    with _progress_bars() as progress:
        small = jaxpta.compress(array, red_bins, progress)
    small.save(out, overwrite)
    for misfit in small.noise_problems:
        print(f"Warning: {misfit}", file=sys.stderr)
    print(f"{len(small)} pulsars, {small.bins} bins: {out}")


def _deliver(result: jaxpta.Detection | jaxpta.AstroFit, out: Path, overwrite: bool) -> None:
    try:
        result.save(out, overwrite)
    finally:  # a full disk must not cost the user the answer too
        print(result)
    print(f"Report: {out.absolute() / 'report.html'}")
    if not result.converged:
        print("Error: the run did not converge. " + " ".join(result.problems), file=sys.stderr)
        raise typer.Exit(NOT_CONVERGED)


def _number(option: str, text: str) -> float:
    try:
        numerator, slash, denominator = text.partition("/")
        return float(numerator) / float(denominator if slash else 1)
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{option} must be a number like 4.33 or 13/3, not {text!r}.") from None


@contextmanager
def _progress_bars() -> Iterator[Progress]:
    columns = rich.progress.Progress.get_default_columns()[:-1]
    console = rich.console.Console(stderr=True)
    with (
        rich.progress.Progress(
            *columns, rich.progress.TimeElapsedColumn(), console=console
        ) as bars,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # `_deliver` says it
    ):
        tasks: dict[str, rich.progress.TaskID] = {}

        def update(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1.0)
            bars.update(tasks[stage], completed=fraction)

        yield update


def main() -> None:
    """Run a command. Bad input ends it with a message and no traceback."""
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", platformdirs.user_cache_dir("jaxpta"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(BAD_INPUT)
