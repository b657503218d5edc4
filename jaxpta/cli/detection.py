"""`jaxpta detect`."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

import jaxpta
from jaxpta.cli.options import (
    CheckNoise,
    MaxDraws,
    ModelPath,
    Out,
    Overwrite,
    Ranges,
    Seed,
)
from jaxpta.cli.output import deliver, progress_bars
from jaxpta.cli.reading import Reading, with_reading
from jaxpta.data import AnyArray
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.data.model_file import read_model
from jaxpta.data.white import white_entries
from jaxpta.errors import InputError
from jaxpta.files import require_writable
from jaxpta.pipelines.detection import MAX_DRAWS, METHODS
from jaxpta.pipelines.evidences import checkpoints_in
from jaxpta.results.base import DICTIONARY
from jaxpta.results.storage import paths_in

_SIMULATORS: dict[str, Callable[..., jaxpta.Simulation]] = {
    "toas": jaxpta.simulate_array,
    "binned": jaxpta.simulate_binned,
    "ipta": partial(jaxpta.simulate_binned, "ipta"),
}
Method = Literal[*METHODS]  # pyrefly: ignore[invalid-literal]
Simulated = Literal[*_SIMULATORS]  # pyrefly: ignore[invalid-literal]


@with_reading
def detect(
    out: Out,
    data: Annotated[
        list[Path] | None,
        typer.Argument(
            help="A data release: its folder, its files, or an .npz. With none, simulate."
        ),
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
    spectrum: Annotated[
        str | None, typer.Option(help="The common spectrum: power-law (default), broken or free.")
    ] = None,
    model: ModelPath = None,
    checks: Annotated[
        bool, typer.Option("--checks", help="Test clock, ephemeris and uncorrelated noise too.")
    ] = False,
    upper_limit: Annotated[
        bool | None, typer.Option(help="Limit the amplitude. By default, if nothing is detected.")
    ] = None,
    scrambles: Annotated[int, typer.Option(help="The number of scrambled skies.")] = 1000,
    method: Annotated[
        Method, typer.Option(case_sensitive=False, help="Tempering is a slow cross-check.")
    ] = "fast",
    simulate: Annotated[
        Simulated | None, typer.Option(case_sensitive=False, help="What to simulate without DATA.")
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
    priors: Ranges = None,
    max_draws: MaxDraws = MAX_DRAWS,
    check_noise: CheckNoise = True,
    overwrite: Overwrite = False,
) -> None:
    out = out.expanduser()
    require_writable(paths_in(out), overwrite)
    checkpoint = out / "checkpoints" if method == "tempering" else None
    source: AnyArray | jaxpta.Simulation
    if data and simulate:
        raise InputError("Give either DATA or --simulate, not both.")
    file = read_model(model) if model else None
    if data:
        source = reading.array(data, file)
        if isinstance(source, jaxpta.PulsarArray) and not white_entries(source[0]):
            require_writable([out / DICTIONARY], overwrite)
    elif any(reading._replace(pulsars=None, mjd=None)):
        raise InputError(
            "--noise, --convention and the like need DATA; without it, an array is simulated."
        )
    else:
        print("No DATA given: analysing a simulated array with an injected background.")
        array, injection = _SIMULATORS[simulate or "toas"](seed=seed)
        source = jaxpta.Simulation(array.select(reading.pulsars, reading.mjd), injection)
    with progress_bars() as progress:
        result = jaxpta.detect(
            source,
            scrambles,
            seed,
            method=method,
            common_bins=common_bins,
            red_bins=red_bins,
            gamma=gamma,
            spectrum=spectrum,
            model=file,
            checks=checks,
            upper_limit=upper_limit,
            priors=read_dictionary(priors) if priors else None,
            max_draws=max_draws,
            check_noise=check_noise,
            fit_missing_noise=reading.noise is None,
            checkpoint=checkpoint,
            progress=progress,
        )
    deliver(result, out, overwrite)
    if checkpoint:
        for path in checkpoints_in(checkpoint):
            path.unlink()
        with suppress(OSError):  # it may hold files of the user's
            checkpoint.rmdir()
