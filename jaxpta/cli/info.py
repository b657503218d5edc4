"""`jaxpta info`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxpta.cli import options
from jaxpta.files import atomic, require_writable
from jaxpta.results.overview import Overview


def info(
    data: Annotated[list[Path], typer.Argument(help="Data files of any kind, or their folder.")],
    out: Annotated[Path | None, typer.Option(help="A folder for a page with plots.")] = None,
    noise: options.Noise = None,
    convention: options.Convention = None,
    par_units: options.ParUnits = None,
    ephemeris: options.Ephemeris = None,
    clocks: options.Clocks = None,
    positions: options.Positions = None,
    pulsars: options.Pulsars = None,
    mjd: options.Mjd = None,
    overwrite: options.Overwrite = False,
) -> None:
    pages = [out.expanduser().absolute() / "overview.html"] if out else []
    require_writable(pages, overwrite)
    array = options.open_array(
        data, noise, convention, par_units, ephemeris, clocks, positions, pulsars, mjd
    )
    print(overview := Overview.of(array))
    if pages:
        with atomic(pages, overwrite) as (draft,):
            draft.write_text(overview.html(), "utf-8")
        print(f"Plots: {pages[0]}")
