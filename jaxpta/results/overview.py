"""What an array holds, as a table with a row for each pulsar."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, PulsarArray
from jaxpta.errors import InputError, MissingNoise
from jaxpta.spectra import DAY, YEAR

Row = dict[str, str]


@dataclass(frozen=True, eq=False)
class Overview:
    """A row of text for each pulsar, and `notes` on noise values that cannot be used."""

    array: AnyArray
    rows: list[Row]
    notes: list[str]

    @classmethod
    def of(cls, array: AnyArray) -> Overview:
        if isinstance(array, PulsarArray):
            found = [_timed_row(array, index) for index in range(len(array))]
        else:
            found = list(_saved_rows(array))
        rows = [{"Pulsar": name} | row for name, (row, _) in zip(array.names, found, strict=True)]
        return cls(array, rows, list(dict.fromkeys(note for _, note in found if note)))

    @property
    def heading(self) -> str:
        array = self.array
        if isinstance(array, PulsarArray):
            kind = f"{sum(int(row['TOAs']) for row in self.rows):,} TOAs"
        elif isinstance(array, BinnedArray):
            kind = f"sampled every {array.cadence / DAY:g} days"
        else:
            kind = "compressed, with no TOAs"
        return f"{len(array)} pulsar{'s' * (len(array) > 1)}, {kind}, {array.span / YEAR:.1f} yr"

    def __str__(self) -> str:
        table = [list(self.rows[0]), *(list(row.values()) for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
        lines = [
            "  ".join([name.ljust(first), *map(str.rjust, c, widths, strict=True)])
            for name, *c in table
        ]
        return "\n".join([self.heading, *lines, *(f"Note: {note}" for note in self.notes)])

    def html(self) -> str:
        """One page that needs no other file, and runs no script."""
        from jaxpta.results import overview_plots  # matplotlib takes long to import

        return overview_plots.html(self)


def _timed_row(array: PulsarArray, index: int) -> tuple[Row, str]:
    try:
        pulsar, white, note = array.with_noise(index)[0], "yes", ""
    except MissingNoise:
        pulsar, white, note = array[index], "no", ""
    except InputError as error:  # if the fault is in the file, reading it raises it again
        pulsar, white, note = array[index], "unusable", str(error)
    weights, radio = pulsar.errors**-2.0, pulsar.radio_frequencies
    about_mean = pulsar.residuals - np.average(pulsar.residuals, weights=weights)
    band = [] if radio is None else dict.fromkeys(f"{f:.0f}" for f in (radio.min(), radio.max()))
    row = {
        "TOAs": str(len(pulsar.toas)),
        "Span/yr": f"{np.ptp(pulsar.toas) / YEAR:.1f}",
        "Backends": str(len(np.unique(pulsar.backends))),
        "Band/MHz": "-".join(band) or "-",
        "Median error/us": _microseconds(np.median(pulsar.errors)),
        "Weighted rms/us": _microseconds(np.average(about_mean**2, weights=weights) ** 0.5),
        "Timing columns": str(pulsar.design.shape[1]),
        "White noise": white,
    }
    return row, note


def _saved_rows(array: CompressedArray | BinnedArray) -> Iterator[tuple[Row, str]]:
    for index, (ra, dec) in enumerate(np.degrees(angles_of(array.positions)).T):
        row = {"RA/deg": f"{ra % 360:.2f}", "Dec/deg": f"{dec:.2f}", "Bins": str(array.bins)}
        if isinstance(array, BinnedArray):
            rms = _microseconds(array.residuals[index].std())
            yield row | {"Samples": str(array.samples), "rms/us": rms}, ""
        else:
            misfit = array.misfits[index]
            yield row | {"White noise": "does not fit" if misfit else "applied"}, misfit


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:.3f}"


def angles_of(positions: np.ndarray) -> np.ndarray:
    """Right ascensions and declinations, in radians."""
    x, y, z = positions.T
    return np.array([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
