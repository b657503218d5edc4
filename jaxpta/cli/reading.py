"""The options that say how to read data, as one argument of a command."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from jaxpta.data import AnyArray, PulsarArray, load
from jaxpta.data.loading import names_in
from jaxpta.data.model_file import ModelFile
from jaxpta.data.names import indices_of
from jaxpta.data.preparation import with_model
from jaxpta.errors import naming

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
Pulsars = Annotated[
    list[str] | None, typer.Option("--pulsar", help="Use only this pulsar. Repeat for more.")
]
Mjd = Annotated[tuple[float, float] | None, typer.Option(help="Use only TOAs in this range.")]


class Reading(NamedTuple):
    """The options of `load`, and a range of dates."""

    noise: Noise = None
    convention: Convention = None
    par_units: ParUnits = None
    ephemeris: Ephemeris = None
    clocks: Clocks = None
    positions: Positions = None
    pulsars: Pulsars = None
    mjd: Mjd = None

    def array(self, data: list[Path], model: ModelFile | None = None) -> AnyArray:
        options = self._asdict()
        mjd, array = options.pop("mjd"), load(data, **options)
        if not (self.pulsars and model and model.pulsars and isinstance(array, PulsarArray)):
            return with_model(array, model).select(None, mjd)
        # The model may name any pulsar of the data, also one that the selection has left unread.
        names = names_in(data, self.positions)
        with naming(model.label):
            indices_of([*model.pulsars], names)
        return replace(array.with_model(model._replace(pulsars={})), model=model).select(None, mjd)


def with_reading(command: Callable[..., None]) -> Callable[..., None]:
    """Typer has no groups of options, so show it the fields in place of the keyword `reading`."""

    @wraps(command)
    def run(**options: Any) -> None:
        reading = Reading(*map(options.pop, Reading._fields))
        command(reading=reading, **options)

    own, fields = inspect.signature(command), inspect.signature(Reading).parameters
    parameters, at = list(own.parameters.values()), list(own.parameters).index("reading")
    parameters[at : at + 1] = [field.replace(kind=field.KEYWORD_ONLY) for field in fields.values()]
    vars(run)["__signature__"] = own.replace(parameters=parameters)
    return run
