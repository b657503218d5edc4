"""A process that all pulsars share: its spectrum, and how it is correlated between them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from jaxpta import sky
from jaxpta.data.binned import MAX_SAMPLES
from jaxpta.errors import InputError, require_count
from jaxpta.spectra import FreeSpectrum, PowerLaw, Spectrum


@dataclass(frozen=True, eq=False)
class Process:
    """A common process on the lowest `bins` frequencies, with parameters `<name>_log10_A` etc.

    `correlation` is "hd", "curn", "monopole", "dipole", or a correlation matrix with a row for
    each pulsar, in the array's order. `bins` is by default 14 for TOAs, and all of them for
    evenly sampled data.
    """

    correlation: Any
    bins: int | None = None
    spectrum: Spectrum = field(default_factory=PowerLaw)
    name: str = "gw"

    def __post_init__(self) -> None:
        if isinstance(self.spectrum, FreeSpectrum):
            if self.bins not in (None, self.spectrum.bins):
                raise InputError(
                    f"Process {self.name!r} has {self.bins} bins, not {self.spectrum}."
                )
            object.__setattr__(self, "bins", self.spectrum.bins)
        if self.bins is not None:
            require_count(f"The bins of process {self.name!r}", self.bins, 1, MAX_SAMPLES // 2)
        if isinstance(self.correlation, str):
            if self.correlation.lower() not in sky.PATTERNS:
                raise InputError(
                    f"Process {self.name!r}: the correlation must be a matrix or one of "
                    f"{', '.join(sky.PATTERNS)}; not {self.correlation!r}."
                )
            object.__setattr__(self, "correlation", self.correlation.lower())

    def matrix(self, positions: np.ndarray) -> np.ndarray:
        """The correlation matrix for pulsars at `positions`."""
        if isinstance(self.correlation, str):
            return np.asarray(sky.PATTERNS[self.correlation](positions))
        matrix, count = np.asarray(self.correlation, dtype=float), len(positions)
        if matrix.shape != (count, count):
            fault = f"be {count} x {count}, one row for each pulsar, not {matrix.shape}"
        elif not np.allclose(matrix, matrix.T, rtol=0, atol=1e-8):
            fault = "be finite and symmetric"
        elif not np.allclose(matrix.diagonal(), 1, rtol=0, atol=1e-8):
            fault = "have ones on its diagonal"
        elif not np.linalg.eigvalsh(matrix)[0] > -1e-8:
            fault = "be positive semi-definite"
        else:
            return (matrix + matrix.T) / 2
        raise InputError(f"Process {self.name!r}: the correlation matrix must {fault}.")


def bins_by_label(common: Sequence[Process]) -> dict[str, int | None]:
    """Each process's bins, under the words that a message uses for them."""
    labelled = {f"The bins of process {process.name!r}": process.bins for process in common}
    if len(labelled) < len(common):
        twice = statistics.mode(process.name for process in common)
        raise InputError(f"Two processes are named {twice!r}: set name= on one.")
    return labelled
