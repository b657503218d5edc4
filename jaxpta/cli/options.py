"""Options that several commands take."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.data import AnyArray
from jaxpta.data.loading import names_in
from jaxpta.data.model_file import ModelFile
from jaxpta.data.names import indices_of
from jaxpta.data.preparation import with_model
from jaxpta.errors import naming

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
    typer.Option(help="How noise values are meant, whatever keys say: enterprise or temponest."),
]
ParUnits = Annotated[
    str | None, typer.Option(help="The time scale of par files that name none: tcb or tdb.")
]
Ephemeris = Annotated[
    Path | None, typer.Option(help="For par files: a local solar-system ephemeris (.bsp).")
]
Clocks = Annotated[Path | None, typer.Option(help="For par files: a local folder of clock files.")]
Positions = Annotated[
    Path | None, typer.Option(help="For tables of residuals: the table of the pulsars' positions.")
]
ModelPath = Annotated[Path | None, typer.Option("--model", help="A TOML file that sets the model.")]
CheckNoise = Annotated[bool, typer.Option(help="Refuse noise values that do not fit.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace an earlier result.")]
Pulsars = Annotated[
    list[str] | None, typer.Option("--pulsar", help="Use only this pulsar. Repeat for more.")
]
Mjd = Annotated[tuple[float, float] | None, typer.Option(help="Use only TOAs in this range.")]
Scheduler = Annotated[
    str | None, typer.Option(help="Work on the Dask cluster whose scheduler has this address.")
]


def open_array(
    data: list[Path],
    noise: Path | None = None,
    convention: str | None = None,
    par_units: str | None = None,
    ephemeris: Path | None = None,
    clocks: Path | None = None,
    positions: Path | None = None,
    pulsars: list[str] | None = None,
    mjd: tuple[float, float] | None = None,
    model: ModelFile | None = None,
) -> AnyArray:
    """The array that these options name."""
    array = jaxpta.load(
        data,
        noise,
        convention,
        par_units=par_units,
        ephemeris=ephemeris,
        clocks=clocks,
        positions=positions,
        pulsars=pulsars,
    )
    if not (pulsars and model and model.pulsars and isinstance(array, jaxpta.PulsarArray)):
        return with_model(array, model).select(None, mjd)
    # The model may name any pulsar of the data, also one that the selection has left unread.
    names = names_in(data, positions)
    with naming(model.label):
        indices_of([*model.pulsars], names)
    return replace(array.with_model(model._replace(pulsars={})), model=model).select(None, mjd)
