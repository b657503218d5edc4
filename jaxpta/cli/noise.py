"""`jaxpta noise`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.cli import options
from jaxpta.cli.output import deliver, progress_bars
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.data.model_file import read_model
from jaxpta.data.processes import USUAL_BINS
from jaxpta.files import require_writable
from jaxpta.pipelines.noise import MAX_DRAWS
from jaxpta.results.base import DICTIONARY
from jaxpta.results.storage import paths_in


def noise(
    data: Annotated[list[Path], typer.Argument(help="Files of TOAs, or their folder.")],
    out: options.Out,
    red_bins: Annotated[int, typer.Option(help="Frequencies of each red noise.")] = USUAL_BINS,
    ecorr: Annotated[bool, typer.Option(help="Fit ECORR where epochs have several TOAs.")] = True,
    model: options.ModelPath = None,
    priors: options.Ranges = None,
    seed: options.Seed = 0,
    noise: options.Noise = None,
    convention: options.Convention = None,
    par_units: options.ParUnits = None,
    ephemeris: options.Ephemeris = None,
    clocks: options.Clocks = None,
    positions: options.Positions = None,
    pulsars: options.Pulsars = None,
    mjd: options.Mjd = None,
    max_draws: options.MaxDraws = MAX_DRAWS,
    overwrite: options.Overwrite = False,
) -> None:
    require_writable(paths_in(out := out.expanduser(), (DICTIONARY,)), overwrite)
    tables = read_model(model) if model else None
    reading = noise, convention, par_units, ephemeris, clocks, positions
    array = options.open_array(data, *reading, pulsars, mjd, tables)
    with progress_bars() as progress:
        result = jaxpta.fit_noise(
            array,
            seed,
            red_bins=red_bins,
            ecorr=ecorr,
            priors=read_dictionary(priors) if priors else None,
            max_draws=max_draws,
            progress=progress,
        )
    deliver(result, out, overwrite)
    print(f"Noise dictionary: {out.absolute() / 'noise.json'}")
