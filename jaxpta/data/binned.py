"""Evenly sampled residuals, which Cornish & Sampson (2016) analyse frequency by frequency."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxpta.data.archives import write_archive
from jaxpta.data.names import indices_of, require_distinct
from jaxpta.data.pulsar import unit_vector
from jaxpta.errors import InputError, naming, require_count
from jaxpta.files import PathLike
from jaxpta.spectra import DAY, YEAR

MAX_SAMPLES = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class BinnedArray:
    """A row of `residuals` (s) for each pulsar, all at the same times, `cadence` seconds apart.

    The model of such data is periodic in their span, and has a white-noise level for each pulsar.
    """

    names: tuple[str, ...]
    positions: np.ndarray
    cadence: float
    residuals: np.ndarray

    def __post_init__(self) -> None:
        if len({np.size(row) for row in self.residuals}) > 1:
            raise InputError("All pulsars need the same number of residuals, at the same times.")
        names, residuals = tuple(map(str, self.names)), np.asarray(self.residuals, dtype=float)
        if residuals.ndim != 2 or not len(names) == len(self.positions) == len(residuals):
            raise InputError(
                "names, positions and residuals must each have one row for each pulsar."
            )
        require_count("The number of samples", residuals.shape[1], 8, MAX_SAMPLES)
        if not DAY <= self.cadence * residuals.shape[1] <= 1000 * YEAR or self.cadence < 600:
            raise InputError(
                f"cadence is {self.cadence:g}. It must be in seconds: a week is 604800."
            )
        vectors = list(map(unit_vector, self.positions, names, strict=True))
        positions = np.array(vectors).reshape(-1, 3)
        require_distinct(names, positions, names)
        for name, row in zip(names, residuals, strict=True):
            if len(bad := np.flatnonzero(~np.isfinite(row))):
                raise InputError(f"{name}, sample {bad[0]} (counting from 0) is not a number.")
            if not np.ptp(row):
                raise InputError(f"{name}: all residuals are equal, so they hold no noise to fit.")
        fields = {"names": names, "positions": positions, "residuals": residuals}
        vars(self).update(fields, cadence=float(self.cadence))

    @property
    def samples(self) -> int:
        return self.residuals.shape[1]

    @property
    def bins(self) -> int:
        return self.samples // 2

    @property
    def span(self) -> float:
        """The period of the model, in seconds."""
        return self.samples * self.cadence

    @property
    def frequencies(self) -> np.ndarray:
        """The frequency of each bin in Hz."""
        return np.arange(1, self.bins + 1) / self.span

    @property
    def present(self) -> np.ndarray:
        """1 for each of the `coefficients`, but 0 for a sine at the Nyquist frequency."""
        present = np.ones(2 * self.bins)
        present[-2] = self.samples % 2
        return present

    @property
    def _scales(self) -> np.ndarray:
        # The Nyquist bin is half as wide as the others, and is scaled up to their variance.
        return np.where(self.present[::2], 2, np.sqrt(2)) / self.samples

    @property
    def coefficients(self) -> np.ndarray:
        """Of sin, cos, sin, cos... in seconds. A PSD `S` gives each the variance `S / span`."""
        transform = np.fft.rfft(self.residuals)[:, 1:] * self._scales
        return np.stack([-transform.imag, transform.real], axis=-1).reshape(len(self), -1)

    def with_coefficients(self, coefficients: np.ndarray) -> BinnedArray:
        """The same pulsars and times, with the residuals that have these `coefficients`."""
        transform = (coefficients[:, 1::2] - 1j * coefficients[:, ::2]) / self._scales
        residuals = np.fft.irfft(np.pad(transform, ((0, 0), (1, 0))), self.samples)
        return replace(self, residuals=residuals)

    def select(
        self, pulsars: Sequence[str] | None = None, mjd: tuple[float, float] | None = None
    ) -> BinnedArray:
        """The named pulsars."""
        if mjd is not None:
            raise InputError("Evenly sampled residuals have no dates, so mjd cannot select them.")
        kept = indices_of(self.names if pulsars is None else pulsars, self.names)
        names = tuple(self.names[index] for index in kept)
        return BinnedArray(names, self.positions[kept], self.cadence, self.residuals[kept])

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write an `.npz` file that `jaxpta.load` reads back."""
        arrays = {"cadence": self.cadence, "residuals": self.residuals}
        write_archive(path, overwrite, names=self.names, pos=self.positions, **arrays)

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return (
            f"<BinnedArray: {len(self)} pulsars, {self.samples} samples, {self.span / YEAR:.1f} yr>"
        )


def read_binned(arrays: Mapping[str, np.ndarray], path: Path) -> BinnedArray:
    """From the arrays of a file like those that `BinnedArray.save` writes."""
    if missing := [key for key in ("names", "pos", "cadence", "residuals") if key not in arrays]:
        raise InputError(f"{path} is not an evenly sampled array: it lacks {', '.join(missing)}.")
    names = tuple(arrays["names"].astype(str))
    with naming(path):
        return BinnedArray(names, arrays["pos"], arrays["cadence"].item(), arrays["residuals"])
