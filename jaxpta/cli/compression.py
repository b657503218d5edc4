"""`jaxpta compress`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.cli.options import (
    ModelPath,
    Overwrite,
    RedBins,
)
from jaxpta.cli.output import progress_bars
from jaxpta.cli.reading import Reading, with_reading
from jaxpta.data.model_file import read_model
from jaxpta.data.processes import USUAL_BINS
from jaxpta.files import require_writable


@with_reading
def compress(
    data: Annotated[list[Path], typer.Argument(help="A data release: its folder or its files.")],
    out: Annotated[Path, typer.Option(help="The .npz file to write.")],
    red_bins: RedBins = USUAL_BINS,
    *,
    reading: Reading,
    model: ModelPath = None,
    overwrite: Overwrite = False,
) -> None:
    require_writable([out.expanduser()], overwrite)
    array = reading.array(data, read_model(model) if model else None)
    with progress_bars() as progress:
        small = jaxpta.compress(array, red_bins, progress)
    small.save(out, overwrite)
    for misfit in small.noise_problems:
        print(f"Warning: {misfit}", file=sys.stderr)
    print(f"{len(small)} pulsars, {small.bins} bins: {out}")
