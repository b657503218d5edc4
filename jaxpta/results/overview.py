"""What an array holds, as a table for the terminal and as a page with plots."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, PulsarArray
from jaxpta.errors import InputError, MissingNoise
from jaxpta.spectra import DAY, YEAR

MOST_PLOTS = 300
_MOST_BARS, _MOST_LABELS, _MOST_COLOURS = 5000, 100, 10

Row = dict[str, str]


@dataclass(frozen=True, eq=False)
class Overview:
    """A row of text for each pulsar, and `notes` on noise values that cannot be used."""

    array: AnyArray
    rows: list[Row]
    notes: list[str]

    @classmethod
    def of(cls, array: AnyArray) -> "Overview":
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
        lines = ["  ".join([name.ljust(first), *map(str.rjust, c, widths)]) for name, *c in table]
        return "\n".join([self.heading, *lines, *(f"Note: {note}" for note in self.notes)])

    def html(self) -> str:
        """One page that needs no other file, and runs no script."""
        count = 0 if isinstance(self.array, CompressedArray) else min(len(self.array), MOST_PLOTS)
        plots = [(self.array.names[i], _image(_residuals(self.array, i))) for i in range(count)]
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("jaxpta.results"),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        page = templates.get_template("overview.html")
        return page.render(overview=self, sky=_image(_sky(self.array)), plots=plots)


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
    for index, (ra, dec) in enumerate(np.degrees(_angles(array.positions)).T):
        row = {"RA/deg": f"{ra % 360:.2f}", "Dec/deg": f"{dec:.2f}", "Bins": str(array.bins)}
        if isinstance(array, BinnedArray):
            rms = _microseconds(array.residuals[index].std())
            yield row | {"Samples": str(array.samples), "rms/us": rms}, ""
        else:
            misfit = array.misfits[index]
            yield row | {"White noise": "does not fit" if misfit else "applied"}, misfit


def _microseconds(seconds: float) -> str:
    return f"{1e6 * seconds:.3f}"


def _angles(positions: np.ndarray) -> np.ndarray:
    x, y, z = positions.T
    return np.array([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])


def _sky(array: AnyArray) -> Figure:
    figure = Figure((10, 5.3))
    axes = figure.add_axes((0.05, 0.02, 0.88, 0.96), projection="mollweide")
    ra, dec = _angles(array.positions)
    x = np.pi - ra % (2 * np.pi)  # 12 h in the middle, and east to the left
    axes.plot(x, dec, "o", markersize=5)
    labelled = len(array) <= _MOST_LABELS
    for name, across, up in zip(array.names, x, dec, strict=True) if labelled else ():
        axes.annotate(
            name, (across, up), (4, 3), textcoords="offset points", fontsize=6.5, parse_math=False
        )
    hours = np.arange(3, 24, 3)
    axes.set_xticks(np.pi - hours * np.pi / 12, [f"{hour} h" for hour in hours])
    axes.tick_params(labelcolor="0.45", labelsize=8)
    axes.grid(color="0.88")
    return figure


def _residuals(array: AnyArray, index: int) -> Figure:
    figure = Figure((5.6, 2.6))
    axes = figure.add_axes((0.13, 0.18, 0.85, 0.79), ylabel="Residual (µs)")
    if isinstance(array, BinnedArray):
        years = np.arange(array.samples) * array.cadence / YEAR
        axes.plot(years, 1e6 * array.residuals[index], ".", markersize=3)
        axes.set_xlabel("Years")
    elif isinstance(array, PulsarArray):
        _draw_toas(axes, array, index)
    return figure


def _draw_toas(axes: Axes, array: PulsarArray, index: int) -> None:
    pulsar = array[index]
    mjds, values, errors = pulsar.toas / DAY, 1e6 * pulsar.residuals, 1e6 * pulsar.errors
    if len(mjds) <= _MOST_BARS:
        axes.vlines(mjds, values - errors, values + errors, color="0.8", linewidth=0.6)
    backends = np.unique(pulsar.backends).tolist()
    dots = [
        axes.plot(mjds[rows], values[rows], ".", markersize=2.5)[0]
        for rows in (pulsar.backends == backend for backend in backends)
    ]
    if any(backends) and len(backends) <= _MOST_COLOURS:
        labels = [backend or "none" for backend in backends]
        legend = axes.legend(dots, labels, loc="upper left", ncols=3, fontsize=6, markerscale=2)
        for text in legend.get_texts():
            text.set_parse_math(False)
    axes.set_xlabel("MJD")
    axes.locator_params(axis="x", nbins=6)


def _image(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=120)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
