"""`jaxpta significance`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import jaxpta
from jaxpta.cli.options import Out, Overwrite, Scheduler
from jaxpta.cli.output import deliver, progress_bars
from jaxpta.errors import InputError
from jaxpta.files import require_writable
from jaxpta.results.storage import paths_in
from jaxpta.significance.independent import METHODS

Search = Literal[*METHODS]  # pyrefly: ignore[invalid-literal]


def _option(text: str, default: object, **more: Any) -> Any:
    return typer.Option(help=f"{text}. Default: as in RESULT, or {default}.", **more)


def significance(
    result: Annotated[Path, typer.Argument(help="A result of detect, or of this command.")],
    out: Out,
    scrambles: Annotated[int | None, _option("Bayes factors of scrambled skies", 1000)] = None,
    phase_shifts: Annotated[int | None, _option("Bayes factors with shifted phases", 1000)] = None,
    combined: Annotated[int | None, _option("Bayes factors with both", 0)] = None,
    os_draws: Annotated[int | None, _option("Optimal statistics of each of those", 100_000)] = None,
    simulations: Annotated[int | None, _option("Simulations with known noise", 100_000)] = None,
    reanalyses: Annotated[int | None, _option("Simulations sampled anew; slow", 0)] = None,
    read_scrambles: Annotated[
        Path | None, typer.Option(help="Also sweep the skies of this enterprise_extensions file.")
    ] = None,
    write_scrambles: Annotated[
        Path | None, typer.Option(help="Write the independent skies as such an .npz file.")
    ] = None,
    independent: Annotated[int | None, _option("The most independent skies to seek", 1000)] = None,
    threshold: Annotated[float | None, _option("Their matches lie below this", 0.1)] = None,
    signed: Annotated[bool | None, _option("Allow any negative match", "no")] = None,
    weighted: Annotated[bool | None, _option("Weight the match by the noise", "yes")] = None,
    search: Annotated[
        Search | None, _option("Optimisation finds more", "rejection", case_sensitive=False)
    ] = None,
    seed: Annotated[int | None, typer.Option(help="By default, that of RESULT.")] = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
) -> None:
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
            search=search,
            independent=independent,
            checkpoint=chunks,
            scheduler=scheduler,
            progress=progress,
        )
    try:
        deliver(found, out, overwrite)
    finally:
        for path in extra:
            skies = found.independent.positions
            jaxpta.write_scrambles(path, skies, found.detection.array, overwrite)
