"""What every result has: a verdict, and a way into a folder."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from jaxpta.files import PathLike

DICTIONARY = "noise.json"


class Result(ABC):
    """`problems` says why a run did not converge."""

    problems: tuple[str, ...]

    @property
    def extra_files(self) -> tuple[str, ...]:
        return ()

    @property
    def converged(self) -> bool:
        """Whether every chain mixed and every estimate reached its target error."""
        return not self.problems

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
