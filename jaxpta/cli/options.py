"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The folder for the result.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
MaxDraws = Annotated[int, typer.Option(help="Give up at this many draws a chain.")]
RedBins = Annotated[int, typer.Option(help="Frequencies of each pulsar's red noise.")]
Ranges = Annotated[
    Path | None, typer.Option(help="A JSON file that gives parameters a range or a value.")
]
ModelPath = Annotated[Path | None, typer.Option("--model", help="A TOML file that sets the model.")]
CheckNoise = Annotated[bool, typer.Option(help="Refuse noise values that do not fit.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Scheduler = Annotated[
    str | None, typer.Option(help="Work on the Dask cluster whose scheduler has this address.")
]
