"""An overview as a page, with plots of the sky and of each pulsar's residuals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, PulsarArray
from jaxpta.results.overview import Overview, angles_of
from jaxpta.results.pages import data_url, page
from jaxpta.spectra import DAY, YEAR

_MOST_PLOTS, _MOST_BARS, _MOST_LABELS, _MOST_COLOURS = 300, 5000, 100, 10


def html(overview: Overview) -> str:
    array = overview.array
    names = () if isinstance(array, CompressedArray) else array.names[:_MOST_PLOTS]
    plots = [(name, data_url(_residuals(array, at), "png")) for at, name in enumerate(names)]
    return page("overview.html", overview=overview, sky=data_url(_sky(array), "png"), plots=plots)


def _sky(array: AnyArray) -> Figure:
    figure = Figure((10, 5.3))
    axes = figure.add_axes((0.05, 0.02, 0.88, 0.96), projection="mollweide")
    ra, dec = angles_of(array.positions)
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
