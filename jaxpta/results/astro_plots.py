"""The figures of an astrophysical fit, after those of Chen, Sesana & Conselice (2019)."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure

from jaxpta.astro import MeasuredSpectrum, SpectrumPosterior, UpperLimit
from jaxpta.astro.predictions import LOG10_BULGE_MASSES, LOG10_CHIRP_MASSES, REDSHIFTS
from jaxpta.results.astro import AstroFit
from jaxpta.results.drawing import BLUE, ORANGE, RED, canvas, contours, require_plot

PRIOR, INJECTION, DATA = "#2a8a4a", RED, BLUE
_SELECTED = (
    *("log10_n_eff", "tau0", "alpha_tau", "beta_tau"),
    *("log10_mstar", "epsilon", "e0", "log10_zeta0"),
)


def _bands(axes: Axes, result: AstroFit, field: str, x: np.ndarray) -> None:
    rows = {name: getattr(part, field)[:, : len(x)] for name, part in result.predictions.items()}
    for levels in ([0.05, 0.95], [0.16, 0.84]):
        low, high = np.quantile(rows["posterior"], levels, axis=0)
        axes.fill_between(x, low, high, color="0.3", alpha=0.22, linewidth=0)
    axes.plot(x, np.median(rows["posterior"], axis=0), color="black", label="Posterior")
    prior = np.quantile(rows["prior"], [0.05, 0.5, 0.95], axis=0).T
    axes.plot(x, prior, "--", color=PRIOR, linewidth=1)[0].set_label("Prior")
    if "injection" in rows:
        axes.plot(x, rows["injection"][0], "-.", color=INJECTION, label="Injected")
    axes.set_xlim(x[0], x[-1])


def error_bars(axes: Axes, spectrum: MeasuredSpectrum, colour: str) -> ErrorbarContainer:
    bars = spectrum.strain * np.abs(np.expm1(np.outer([-1, 1], spectrum.errors)))
    return axes.errorbar(
        spectrum.frequencies,
        spectrum.strain,
        bars,
        fmt=".",
        color=colour,
        markersize=3,
        linewidth=1,
    )


def spectrum(figure: Figure, result: AstroFit) -> None:
    """The characteristic strain, and the data."""
    axes, frequencies = figure.subplots(), result.frequencies[:-1]
    observation, array, _ = result.case
    _bands(axes, result, "strain", frequencies)
    x, y = observation.frequencies, getattr(observation, "strain", np.array([3e-15]))
    if isinstance(observation, SpectrumPosterior):
        median, low, high = observation.strain_quantiles([0.5, 0.05, 0.95])
        bars, y = [median - low, high - median], np.array([3e-15, high.max()])
        axes.errorbar(x, median, bars, fmt=".", color=DATA, linewidth=1, label="Free spectrum, 90%")
    elif isinstance(observation, UpperLimit):
        axes.plot(np.sort(x), y[np.argsort(x)], "v-", color=ORANGE, label="Upper limit")
    elif isinstance(observation, MeasuredSpectrum):
        error_bars(axes, observation, DATA).set_label("Data")
    if array:
        axes.plot(
            frequencies, array.sensitivity(frequencies), ":", color="0.4", label="Sensitivity"
        )
    axes.set(xscale="log", yscale="log", xlabel="Frequency (Hz)", ylabel="Characteristic strain")
    axes.set_ylim(min(1e-17, y.min() / 30), max(3e-14, 3 * y.max()))
    axes.legend(fontsize="small")


def masses(figure: Figure, result: AstroFit) -> None:
    """Mergers in each cubic megaparsec, by chirp mass."""
    _bands(axes := figure.subplots(), result, "mergers_by_mass", LOG10_CHIRP_MASSES)
    axes.set(yscale="log", ylim=(1e-10, 1e-1), xlabel=r"$\log_{10} \mathcal{M} / M_\odot$")
    axes.set_ylabel(r"$dn / d\log_{10} \mathcal{M}$ (Mpc$^{-3}$)")


def redshifts(figure: Figure, result: AstroFit) -> None:
    """Mergers in each cubic megaparsec, by their redshift."""
    _bands(axes := figure.subplots(), result, "mergers_by_redshift", REDSHIFTS)
    axes.set(yscale="log", ylim=(1e-5, 1e-1), xlabel="Redshift", ylabel=r"$dn / dz$ (Mpc$^{-3}$)")


def black_holes(figure: Figure, result: AstroFit) -> None:
    """The median mass of the black hole in a bulge."""
    _bands(axes := figure.subplots(), result, "log10_black_hole_mass", LOG10_BULGE_MASSES)
    axes.set_xlabel(r"$\log_{10} M_\mathrm{bulge} / M_\odot$")
    axes.set_ylabel(r"$\log_{10} M_\mathrm{BH} / M_\odot$")


def _marginal(axes: Axes, result: AstroFit, name: str) -> None:
    prior, posterior = result.prior_samples[name], result.samples[name].ravel()
    edges = np.histogram_bin_edges(np.append(prior, posterior), 16).tolist()
    axes.hist(posterior, edges, density=True, color="0.7", label="Posterior")
    axes.hist(prior, edges, density=True, histtype="step", color=PRIOR, ls="--", label="Prior")
    if result.injection:
        axes.axvline(result.injection[name], color=INJECTION, linestyle="-.", label="Injected")
    axes.set_yticks([])


def _varying(result: AstroFit, names: Sequence[str]) -> list[str]:
    return [name for name in names if name == "log10_n_eff" or name in result.free]


def marginals(figure: Figure, result: AstroFit) -> None:
    """The parameters that timing data can constrain."""
    names = _varying(result, _SELECTED)
    for index, name in enumerate(names, 1):
        _marginal(axes := figure.add_subplot(2, 4, index), result, name)
        axes.set_xlabel(name)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )


def draw_corner(figure: Figure, samples: dict[str, np.ndarray], diagonal: Callable) -> None:
    """`diagonal(axes, name)` draws each parameter's own panel."""
    names = list(samples)
    figure.set_layout_engine("none")
    figure.set_size_inches(side := max(5.6, 0.8 * len(names)), side)
    margins = {"left": 0.7 / side, "bottom": 0.7 / side, "right": 0.99, "top": 0.99}
    grid = figure.add_gridspec(len(names), len(names), wspace=0.08, hspace=0.08, **margins)
    for row, column in np.transpose(np.tril_indices(len(names))).tolist():
        axes, pair = figure.add_subplot(grid[row, column]), [names[column], names[row]]
        if row == column:
            diagonal(axes, pair[0])
        else:
            contours(axes, [samples[name].ravel() for name in pair], None, "0.2", bins=14)
        axes.set_xlim(samples[pair[0]].min(), samples[pair[0]].max())
        labelled = [row == len(names) - 1, column == 0 < row]
        for axis, name, shown in zip([axes.xaxis, axes.yaxis], pair, labelled, strict=True):
            axis.set_label_text(name if shown else "", fontsize=7)
            axis.set_tick_params(labelsize=6, labelrotation=45)
            if not shown:
                axis.set_ticks([])


def _corner(figure: Figure, result: AstroFit, names: Sequence[str]) -> None:
    samples = {name: result.samples[name] for name in _varying(result, names)}
    draw_corner(figure, samples, lambda axes, name: _marginal(axes, result, name))


def corner(figure: Figure, result: AstroFit) -> None:
    """The same parameters in pairs. The contours hold 68% and 95%."""
    _corner(figure, result, _SELECTED)


def full_corner(figure: Figure, result: AstroFit) -> None:
    """All parameters in pairs."""
    _corner(figure, result, result.free)


PLOTS: dict[str, Callable[[Figure, AstroFit], None]] = {
    plot.__name__: plot
    for plot in (spectrum, marginals, masses, redshifts, black_holes, corner, full_corner)
}


def figure(result: AstroFit, name: str) -> Figure:
    """The plot called `name`."""
    require_plot(name, PLOTS)
    PLOTS[name](drawn := canvas(), result)
    return drawn
