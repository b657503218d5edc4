"""`jaxpta noise`."""

from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.cli.options import MaxDraws, ModelPath, Out, Overwrite, Ranges, RedBins, Seed
from jaxpta.cli.output import deliver, progress_bars
from jaxpta.cli.reading import Reading, with_reading
from jaxpta.data.dictionaries import read_dictionary
from jaxpta.data.model_file import read_model
from jaxpta.data.processes import USUAL_BINS
from jaxpta.files import require_writable
from jaxpta.pipelines.noise import MAX_DRAWS
from jaxpta.results.base import DICTIONARY
from jaxpta.results.storage import paths_in


@with_reading
def noise(
    data: Annotated[list[Path], typer.Argument(help="Files of TOAs, or their folder.")],
    out: Out,
    red_bins: RedBins = USUAL_BINS,
    ecorr: Annotated[bool, typer.Option(help="Fit ECORR where epochs have several TOAs.")] = True,
    model: ModelPath = None,
    priors: Ranges = None,
    seed: Seed = 0,
    *,
    reading: Reading,
    max_draws: MaxDraws = MAX_DRAWS,
    overwrite: Overwrite = False,
) -> None:
    require_writable(paths_in(out := out.expanduser(), (DICTIONARY,)), overwrite)
    array = reading.array(data, read_model(model) if model else None)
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
    print(f"Noise dictionary: {out.absolute() / DICTIONARY}")
