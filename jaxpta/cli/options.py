"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The folder for the result.")]
Seed = Annotated[int, typer.Option(help="The same seed gives the same result.")]
MaxDraws = Annotated[int, typer.Option(help="Give up at this many draws a chain.")]
Ranges = Annotated[
    Path | None, typer.Option(help="A JSON file that gives parameters a range or a value.")
]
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
Scheduler = Annotated[
    str | None, typer.Option(help="Work on the Dask cluster whose scheduler has this address.")
]
