"""The figures of a detection's nulls, and of the parts of its statistics."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxpta.results import plots
from jaxpta.results.drawing import canvas, require_plot
from jaxpta.results.null_tables import NULLS
from jaxpta.results.plots import HD, LN_BF, TRUE
from jaxpta.results.significance import Significance
from jaxpta.significance.components import Parts

_MOST_PULSARS = 24


def _tails(axes: Axes, result: Significance, statistic: str, label: str) -> None:
    nulls, exact = result.nulls(statistic), result.exact[statistic]
    for kind, values in nulls.items():
        falling = -np.sort(-values[np.isfinite(values)])
        ranks = np.geomspace(1, max(1, len(falling)), 400).round().astype(int)
        ranks = np.unique(ranks)[: len(falling)]
        colour = f"C{list(NULLS).index(kind)}"
        axes.step(
            falling[ranks - 1], ranks / len(values), where="post", c=colour, label=NULLS[kind]
        )
    least = 0.5 / len(result.samples[statistic]["simulations"])
    if result.has_simulations(statistic):
        axes.plot(exact.values, np.exp(exact.ln_p), ":", c=TRUE, label="Generalised $\\chi^2$")
    axes.axvline(result.observed(statistic), color=TRUE, linewidth=1.2, label="Observed")
    axes.set(xlabel=label, ylabel="Chance to exceed", yscale="log", ylim=(least, 1.3))
    axes.legend(frameon=False, fontsize="small", loc="lower left")


def ln_bf(axes: Axes, result: Significance) -> None:
    """The tail of each null of the Bayes factor. The simulations take the noise as known."""
    _tails(axes, result, "ln_bf", LN_BF)


def os_snr(axes: Axes, result: Significance) -> None:
    """The tail of each null of the noise-marginalised optimal statistic."""
    _tails(axes, result, "os_snr", "S/N")


def independent(axes: Axes, result: Significance) -> None:
    """ln BF of up to a hundred skies that match neither the true one nor each other."""
    values = result.sweeps["independent"].ln_bf
    axes.hist(values[np.isfinite(values)], 12, color="0.7", label="Independent skies")
    axes.axvline(result.observed("ln_bf"), color=HD, label="True sky")
    axes.set(xlabel=LN_BF, ylabel="Number of skies")
    axes.legend()


def _estimates(axes: Axes, places: np.ndarray, parts: Parts, unit: np.ndarray | float) -> None:
    axes.axhline(0, color="0.75", linewidth=1)
    value = parts.value / unit
    axes.errorbar(places, value, parts.correlated_error / unit, fmt="none", c=HD, linewidth=1)
    axes.errorbar(places, value, parts.error / unit, fmt="o", c=HD, linewidth=2.5)


def patterns(axes: Axes, result: Significance) -> None:
    """Correlation patterns fitted together. Thick bars hold without correlations, and thin ones
    with a Hellings-Downs background."""
    parts = result.components.patterns
    _estimates(axes, places := np.arange(len(parts.value)), parts, 1.0)
    rows = zip(["Hellings-Downs", "Monopole", "Dipole"], parts.snr, parts.snr_sd, strict=False)
    axes.set_xticks(places, [f"{name}\nS/N {snr:.1f} ± {sd:.1f}" for name, snr, sd in rows])
    axes.set(ylabel="$A^2$", xlim=(-0.5, len(places) - 0.5))


def frequencies(axes: Axes, result: Significance) -> None:
    """The optimal statistic in each frequency bin: its S/N, with the spread over the noise."""
    parts = result.components.spectrum
    places = np.arange(1, len(parts.snr) + 1) * 1e9 / result.detection.array.span
    axes.axhline(0, color="0.75", linewidth=1)
    axes.errorbar(places, parts.snr, parts.snr_sd, fmt="o", c=HD)
    axes.set(xlabel="Frequency (nHz)", ylabel="S/N")


def angles(axes: Axes, result: Significance) -> None:
    """Correlations by angle. The error bars hold the covariance between pairs of pulsars that a
    Hellings-Downs background gives."""
    errors = np.sqrt(result.components.covariance.diagonal())
    plots.draw_correlations(axes, result.detection.correlations._replace(error=errors))
    axes.set_title(
        f"$\\chi^2$ = {result.correlations_chi_squared:.1f} in {len(errors)} bins", size=10
    )


def contributions(axes: Axes, result: Significance) -> None:
    """How far ln BF falls if one pulsar is taken as uncorrelated, for those that matter most."""
    values, errors = result.contributions
    chosen = np.argsort(-np.abs(values))[:_MOST_PULSARS]
    chosen = chosen[np.argsort(values[chosen])]
    axes.barh(places := np.arange(len(chosen)), values[chosen], xerr=errors[chosen], color=HD)
    names = [result.detection.array.names[index] for index in chosen]
    axes.set_yticks(places, names, fontsize="x-small", parse_math=False)
    axes.set(xlabel="Contribution to ln BF", ymargin=0.01)


PLOTS: dict[str, Callable[[Axes, Significance], None]] = {
    plot.__name__: plot
    for plot in (ln_bf, os_snr, independent, patterns, frequencies, angles, contributions)
}


def available(result: Significance) -> list[str]:
    """The plots that this result has the content for."""
    return [name for name in PLOTS if name != "independent" or name in result.sweeps]


def figure(result: Significance, name: str) -> Figure:
    """The plot called `name`."""
    require_plot(name, available(result))
    PLOTS[name]((drawn := canvas()).subplots(), result)
    return drawn
