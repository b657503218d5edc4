"""`jaxpta significance`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import jaxpta
from jaxpta.cli.options import Out, Overwrite, Scheduler
from jaxpta.cli.output import deliver, progress_bars
from jaxpta.errors import InputError
from jaxpta.files import require_writable
from jaxpta.pipelines.null_chunks import CHUNK_FILES
from jaxpta.results.storage import paths_in


class Search(StrEnum):
    rejection = "rejection"
    optimisation = "optimisation"


def significance(
    result: Annotated[Path, typer.Argument(help="A result of detect, or of this command.")],
    out: Out,
    scrambles: Annotated[
        int | None, typer.Option(help="Bayes factors of scrambled skies: 1000, or all it has.")
    ] = None,
    phase_shifts: Annotated[
        int | None, typer.Option(help="Bayes factors with shifted phases: 1000, or all it has.")
    ] = None,
    combined: Annotated[
        int | None, typer.Option(help="Bayes factors with both: none, or all it has.")
    ] = None,
    os_draws: Annotated[
        int, typer.Option(help="Optimal statistics of each of those three kinds.")
    ] = 100_000,
    simulations: Annotated[
        int, typer.Option(help="Uncorrelated data sets, analysed with their noise known.")
    ] = 100_000,
    reanalyses: Annotated[
        int | None, typer.Option(help="Uncorrelated data sets, each sampled anew: slow.")
    ] = None,
    read_scrambles: Annotated[
        Path | None, typer.Option(help="Also sweep the skies of this enterprise_extensions file.")
    ] = None,
    write_scrambles: Annotated[
        Path | None, typer.Option(help="Write the independent skies as such an .npz file.")
    ] = None,
    independent: Annotated[int, typer.Option(help="Seek this many independent skies.")] = 1000,
    threshold: Annotated[float, typer.Option(help="Their matches lie below this.")] = 0.1,
    signed: Annotated[bool, typer.Option("--signed", help="Allow any negative match.")] = False,
    weighted: Annotated[bool, typer.Option(help="Weight the match by the noise.")] = True,
    search: Annotated[
        Search, typer.Option(case_sensitive=False, help="Optimisation finds more.")
    ] = Search.rejection,
    seed: Annotated[int | None, typer.Option(help="By default, that of RESULT.")] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
    """Every null distribution of a stored detection, without sampling again. It resumes."""
    chunks = (out := out.expanduser()) / "chunks"
    extra = [write_scrambles.expanduser()] if write_scrambles else []
    require_writable([*paths_in(out), *extra], overwrite)
    if extra and extra[0].suffix.lower() != ".npz":
        raise InputError(f"The name of --write-scrambles must end in .npz: {extra[0]}")
    if extra and read_scrambles and extra[0].resolve() == read_scrambles.expanduser().resolve():
        raise InputError(f"{extra[0]} is an input, and would be lost. Choose another name.")
    with progress_bars() as progress:
        found = jaxpta.null_distribution(
            result,
            scrambles,
            phase_shifts,
            seed,
            combined=combined,
            os_draws=os_draws,
            simulations=simulations,
            reanalyses=reanalyses,
            scramble_file=read_scrambles,
            threshold=threshold,
            signed=signed,
            weighted=weighted,
            search=search.value,
            independent=independent,
            checkpoint=chunks,
            scheduler=scheduler,
            progress=progress,
        )
    deliver(found, out, overwrite)
    for path in extra:
        jaxpta.write_scrambles(path, found.independent.positions, found.detection.array, overwrite)
    for path in chunks.glob(CHUNK_FILES):
        path.unlink()
    with suppress(OSError):  # it may hold files of the user's
        chunks.rmdir()
