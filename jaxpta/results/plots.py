"""The figures of a detection."""

from collections.abc import Callable

import numpy as np
import scipy.ndimage
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE
from jaxpta.inference.diagnostics import MAX_R_HAT
from jaxpta.results.detection import COMMON, Detection
from jaxpta.results.drawing import BLACK, BLUE, ORANGE, canvas, contours, require_plot
from jaxpta.results.posterior import Posterior
from jaxpta.significance.optimal import BinnedCorrelations
from jaxpta.sky import hellings_downs_curve
from jaxpta.spectra import YEAR, strain_to_psd

HD, _CURN, TRUE = BLUE, ORANGE, BLACK
_LABELS = {"gw_log10_A": r"$\log_{10} A$", "gw_gamma": r"$\gamma$"}
LN_BF = "ln BF against no correlations"


def _posteriors(result: Detection) -> list[tuple[Posterior, str, str]]:
    return [(result.curn, _CURN, "Uncorrelated"), (result.hd, HD, "Hellings-Downs")]


def _free_common(result: Detection) -> list[str]:
    """The first two."""
    return [name for name in result.common.values() if name in result.hd.names][:2]


def _label(name: str) -> str:
    return _LABELS.get(name, name.removeprefix("gw_").replace("$", r"\$"))


def spectrum(figure: Figure, result: Detection) -> None:
    """The characteristic strain of the common process: median and 90% band under each model."""
    axes = figure.subplots()
    frequencies = np.geomspace(1, max(2, result.settings["common_bins"]), 40) / result.array.span

    def strain(values: dict) -> np.ndarray:
        log10_A, gamma = (
            np.reshape(values[name] if name in values else result.priors[name].low, (-1, 1))
            for name in COMMON.values()
        )
        return 10**log10_A * (frequencies * YEAR) ** ((3 - gamma) / 2)

    if result.injection:
        axes.loglog(frequencies * 1e9, strain(result.injection)[0], "--", c=TRUE, label="Injected")
    for (posterior, colour, label), key in zip(_posteriors(result), ("curn", "hd"), strict=True):
        if result.bands:
            frequencies = np.arange(1, result.settings["common_bins"] + 1) / result.array.span
            psd = result.bands[key] * result.array.span
            median, low, high = np.sqrt(psd / strain_to_psd(frequencies, 1.0))
        else:
            median, low, high = np.quantile(strain(posterior.samples()), [0.5, 0.05, 0.95], axis=0)
        if result.spectrum == "free":
            beside = frequencies * (0.985e9 if key == "curn" else 1.015e9)
            bars = [median - low, high - median]
            axes.errorbar(beside, median, bars, fmt="o", ms=3, color=colour, label=label)
            axes.set(xscale="log", yscale="log", ylim=(high.max() / 1e3, high.max() * 3))
        else:
            axes.fill_between(frequencies * 1e9, low, high, color=colour, alpha=0.22, linewidth=0)
            axes.loglog(frequencies * 1e9, median, color=colour, label=label)
    axes.set(xlabel="Frequency (nHz)", ylabel="Characteristic strain")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    axes.legend(frameon=False)


def _density(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A histogram smoothed by Scott's rule, and reflected at its ends, where a prior may stop."""
    shares = weights / weights.sum()
    heights, edges = np.histogram(values, 120, weights=shares, density=True)
    spread = np.sqrt(shares @ (values - shares @ values) ** 2)
    width = spread * (shares @ shares) ** 0.2 / (edges[1] - edges[0])
    return (edges[1:] + edges[:-1]) / 2, scipy.ndimage.gaussian_filter(heights, width)


def corner(figure: Figure, result: Detection) -> None:
    """The first common parameters under each model. The contours hold 68% and 95%."""
    names = _free_common(result)
    grid = figure.subplots(len(names), len(names), sharex="col", squeeze=False)
    for posterior, colour, label in _posteriors(result):
        columns = [posterior.draws[..., posterior.names.index(name)].ravel() for name in names]
        weights = posterior.weights.ravel()
        for axes, values in zip(grid.diagonal(), columns, strict=True):
            axes.plot(*_density(values, weights), color=colour, label=label)
            axes.margins(y=0.02)
            axes.set_yticks([])
        if len(names) == 2:
            contours(grid[1, 0], columns, weights, colour)
    for index, name in enumerate(names):
        grid[-1, index].set_xlabel(_label(name))
        if name in result.injection:
            for axes in grid[index:, index]:
                axes.axvline(result.injection[name], ls="--", c=TRUE, lw=1, label="Injected")
    if len(names) == 2:
        grid[1, 0].set_ylabel(_label(names[1]))
        if names[1] in result.injection:
            grid[1, 0].axhline(result.injection[names[1]], ls="--", c=TRUE, lw=1)
        grid[0, 1].axis("off")
    grid[0, -1].legend(*grid[0, 0].get_legend_handles_labels(), frameon=False)


def correlations(figure: Figure, result: Detection) -> None:
    """Pair correlations in bins of angle. The error bars hold for uncorrelated pulsars."""
    draw_correlations(figure.subplots(), result.correlations)


def draw_correlations(axes: Axes, binned: BinnedCorrelations) -> None:
    angles = np.linspace(0, 180, 181)
    curve = hellings_downs_curve(np.cos(np.radians(angles)))
    axes.axhline(0, color="0.75", linewidth=1)
    axes.plot(angles, curve, "--", color=TRUE, label="Hellings-Downs")
    axes.errorbar(binned.angle, binned.correlation, binned.error, fmt="o", color=HD, label="Data")
    axes.set(xlabel="Angle between pulsars (degrees)", ylabel="Correlation")
    axes.set(xlim=(0, 180), xticks=range(0, 181, 30))
    axes.legend(frameon=False, loc="upper center")


def _legend_above(axes: Axes) -> None:
    """Inside, the true sky's line could cross it."""
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)


def scrambles(figure: Figure, result: Detection) -> None:
    """ln BF of the scrambled skies, and of the true one with its error."""
    axes, (value, error) = figure.subplots(), result.ln_bf_hd_curn
    null = result.scrambles.ln_bf[np.isfinite(result.scrambles.ln_bf)]
    axes.hist(null, 40, color="0.7", label="Scrambles")
    axes.axvspan(value - error, value + error, color=HD, alpha=0.25, linewidth=0)
    axes.axvline(value, color=HD, label="True sky")
    axes.set(xlabel=LN_BF, ylabel="Number of scrambles")
    _legend_above(axes)


def match(figure: Figure, result: Detection) -> None:
    """ln BF against M-bar, the match of a scramble's cross terms with the true sky's."""
    axes, table = figure.subplots(), result.scrambles
    axes.plot(
        table.cross_match, table.ln_bf, ".", c="0.45", ms=3, rasterized=True, label="Scrambles"
    )
    axes.axhline(result.ln_bf_hd_curn.value, color=HD, label="True sky (match 1)")
    axes.set(xlabel=r"Match $\bar{M}$", ylabel=LN_BF)
    _legend_above(axes)


def traces(figure: Figure, result: Detection) -> None:
    """The chains of the uncorrelated model, and R-hat and effective size of every parameter."""
    names = _free_common(result)
    *rows, last = figure.subplots(len(names) + 1, height_ratios=[1] * len(names) + [1.4])
    for axes, name in zip(rows, names, strict=True):
        axes.plot(result.curn.draws[..., result.curn.names.index(name)].T, lw=0.4, rasterized=True)
        axes.set_ylabel(_label(name))
    rows[-1].set_xlabel("Draw")
    last.plot(result.convergence.effective_size, result.convergence.r_hat, ".", color=HD)
    last.axhline(MAX_R_HAT, ls="--", color=TRUE, linewidth=1)
    last.axvline(MIN_EFFECTIVE_SIZE, ls="--", color=TRUE, linewidth=1)
    last.set(xlabel="Effective sample size", ylabel=r"$\hat{R}$")


PLOTS: dict[str, Callable[[Figure, Detection], None]] = {
    plot.__name__: plot for plot in (spectrum, corner, correlations, scrambles, match, traces)
}


def available(result: Detection) -> list[str]:
    """The plots that this result has the content for."""
    missing = [] if len(result.scrambles.ln_bf) else ["scrambles", "match"]
    missing += [] if _free_common(result) else ["corner", "traces"]
    return [name for name in PLOTS if name not in missing]


def figure(result: Detection, name: str) -> Figure:
    """The plot called `name`."""
    require_plot(name, available(result))
    PLOTS[name](drawn := canvas(), result)
    return drawn
