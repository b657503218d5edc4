"""What every result has: a verdict, its figures as text, and a way into a folder."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxpta.files import PathLike

DICTIONARY = "noise.json"


class Result(ABC):
    """`problems` says why a run did not converge."""

    if TYPE_CHECKING:  # each frozen subclass has it as a field

        @property
        def problems(self) -> tuple[str, ...]: ...

    @property
    def extra_files(self) -> tuple[str, ...]:
        return ()

    @property
    def converged(self) -> bool:
        """Whether every chain mixed and every estimate reached its target error."""
        return not self.problems

    @property
    @abstractmethod
    def heading(self) -> str:
        """The first line of the printed result."""

    @property
    def notes(self) -> list[str]:
        """What a reader must know to use the figures."""
        return []

    @abstractmethod
    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""

    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""

    def documents(self) -> list[Any]:
        """The JSON content of each of the `extra_files`, and then the summary."""
        return [self.summary()]

    def save(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write `summary.json`, `result.nc` and `report.html` into `folder`: all or none."""
        from jaxpta.results import storage

        storage.save(self, Path(folder).expanduser(), overwrite)

    def __repr__(self) -> str:
        lines, rows = [self.heading], self.rows()
        if self.problems:
            lines += ["NOT CONVERGED: do not use these figures."]
            lines += [f"  - {problem}" for problem in self.problems]
        width = 2 + max(len(label) for label, _ in rows)
        lines += [f"  {label:<{width}}{text}" for label, text in rows]
        return "\n".join(lines + self.notes)
