"""The figures of a study, and of a sky."""

import healpy
import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxpta.errors import InputError, nearest
from jaxpta.results.drawing import BLUE, RED, canvas
from jaxpta.results.study import FACTORS, Study
from jaxpta.simulate import Population
from jaxpta.simulate.maps import detected_map, power_map

CAPTION = "Means over the realisations, with bands of one standard deviation."
_BLUR, _CLIP = np.radians(2), 100


def band(axes: Axes, values: xr.DataArray, colour: str, label: str) -> None:
    """Values by noise and realisation, against the median TOA error."""
    errors, found = 1e9 * values.toa_error.values, values.values
    mean, spread = found.mean(1), found.std(1, ddof=min(1, found.shape[1] - 1))
    axes.fill_between(errors, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
    axes.semilogx(errors, mean, "o-", color=colour, label=label, markersize=3)
    axes.set_xticks(errors, [f"{error:.3g}" if error < 100 else f"{error:.0f}" for error in errors])
    axes.minorticks_off()


def panels(pairs: list[tuple[str, str]], columns: int, label: str) -> tuple[Figure, list[Axes]]:
    rows = len(pairs) // columns
    figure = canvas(0.8 + 3.6 * columns, 0.5 + 2.7 * rows)
    grid = figure.subplots(rows, columns, squeeze=False).ravel().tolist()
    for axes, pair in zip(grid, pairs, strict=True):
        axes.set_title(", ".join(pair), fontsize="medium", parse_math=False)
        axes.axhline(0, color="0.6", linewidth=0.8)
    figure.supxlabel("Median TOA error (ns)", fontsize="medium")
    figure.supylabel(label, fontsize="medium")
    return figure, grid


def twins(study: Study, name: str, pairs: list[tuple[str, str]], columns: int) -> Figure:
    figure, grid = panels(pairs, columns, FACTORS[name])
    for axes, (array, sky) in zip(grid, pairs, strict=True):
        values = study.table[name].sel(array=array, sky=sky)
        band(axes, values.sel(kind="population"), RED, "Black holes")
        band(axes, values.sel(kind="isotropic"), BLUE, "Isotropic twin")
    grid[0].legend(frameon=False)
    return figure


def figure(study: Study, name: str) -> Figure:
    if name not in FACTORS:
        raise InputError(f"There is no plot {name!r}; the nearest is {nearest(name, FACTORS)}.")
    return twins(study, name, study.pairs, study.table.sizes["sky"])


def draw_map(axes: Axes, values: np.ndarray, title: str, top: float | None = None) -> None:
    """A HEALPix map over its mean, on Mollweide axes, with east to the left."""
    x, y = np.linspace(-np.pi, np.pi, 481), np.linspace(-np.pi / 2, np.pi / 2, 241)
    centres = np.meshgrid(-(x[1:] + x[:-1]) / 2, np.pi / 2 - (y[1:] + y[:-1]) / 2)
    shown = healpy.get_interp_val(values / (values.mean() or 1.0), *centres[::-1])
    mesh = axes.pcolormesh(x, y, shown, vmax=min(shown.max(), top or np.inf), rasterized=True)
    axes.figure.colorbar(mesh, orientation="horizontal", shrink=0.6, pad=0.03, aspect=30)
    axes.set(xticks=[], yticks=[])
    axes.set_title(title, fontsize="medium")


def sky_figure(population: Population, span_yr: float, seed: int = 0) -> Figure:
    """The power on the sky and in the Earth term, over their means, beside an isotropic twin's."""
    figure = canvas(9, 6.2)
    grid = figure.subplots(2, 2, subplot_kw={"projection": "mollweide"})
    for isotropic, name in enumerate(["Black holes", "Isotropic twin"]):
        power = healpy.smoothing(
            power_map(population, span_yr, 128, seed, bool(isotropic)), _BLUR, iter=0
        )
        peak = power.max() / (power.mean() or 1.0)
        draw_map(grid[0, isotropic], power, f"{name}: power (peak {peak:.1f})", _CLIP)
        detected = detected_map(population, span_yr, 16, seed, bool(isotropic))
        draw_map(grid[1, isotropic], detected, f"{name}: detected in the Earth term")
    return figure
