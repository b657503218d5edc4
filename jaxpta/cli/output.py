"""What commands show: progress, the result, and an exit code."""

import sys
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

import rich.console
import rich.progress
import typer

from jaxpta.errors import ConvergenceWarning
from jaxpta.results.base import Result
from jaxpta.running import Progress

NOT_CONVERGED = 3


def deliver(result: Result, out: Path, overwrite: bool) -> None:
    try:
        result.save(out, overwrite)
    finally:  # a full disk must not cost the user the answer too
        print(result)
    print(f"Report: {out.absolute() / 'report.html'}")
    if not result.converged:
        not_converged("the run did not converge. " + " ".join(result.problems))


def not_converged(message: str) -> NoReturn:
    print(f"Error: {message}", file=sys.stderr)
    raise typer.Exit(NOT_CONVERGED)


@contextmanager
def progress_bars() -> Generator[Progress]:
    columns = rich.progress.Progress.get_default_columns()[:-1]
    console = rich.console.Console(stderr=True)
    with (
        rich.progress.Progress(
            *columns, rich.progress.TimeElapsedColumn(), console=console
        ) as bars,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),  # `deliver` says it
    ):
        tasks: dict[str, rich.progress.TaskID] = {}

        def update(stage: str, fraction: float) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage, total=1.0)
            bars.update(tasks[stage], completed=fraction)

        yield update
