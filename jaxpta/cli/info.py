"""`jaxpta info`."""

from pathlib import Path
from typing import Annotated

import typer

from jaxpta.cli.options import Overwrite
from jaxpta.cli.reading import Reading, with_reading
from jaxpta.files import atomic, require_writable
from jaxpta.results.overview import Overview


@with_reading
def info(
    data: Annotated[list[Path], typer.Argument(help="Data files of any kind, or their folder.")],
    out: Annotated[Path | None, typer.Option(help="A folder for a page with plots.")] = None,
    *,
    reading: Reading,
    overwrite: Overwrite = False,
) -> None:
    pages = [out.expanduser().absolute() / "overview.html"] if out else []
    require_writable(pages, overwrite)
    print(overview := Overview.of(reading.array(data)))
    if pages:
        with atomic(pages, overwrite) as (draft,):
            draft.write_text(overview.html(), "utf-8")
        print(f"Plots: {pages[0]}")
