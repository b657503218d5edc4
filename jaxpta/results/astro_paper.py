"""The figures and tables of Chen, Sesana & Conselice (2019), under the paper's numbers.

Curves that the paper takes from other work (measured mass functions, published limits, another
model's spectra) are left out.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.figure import Figure

from jaxpta import astro
from jaxpta.astro import Parameters, bands
from jaxpta.astro.prior import NAMES
from jaxpta.results import astro_plots
from jaxpta.results.astro import HEADLINE, STAND_IN, AstroFit
from jaxpta.results.astro_plots import DATA, INJECTION, PRIOR
from jaxpta.results.drawing import canvas
from jaxpta.results.text import markdown_table
from jaxpta.spectra import YEAR

Fits = Mapping[str, AstroFit]

# In the order of the appendix's corner plots.
FITS = {name: (name, "standard") for name in ("ppta15", "ppta16", "ppta17")}
FITS["ppta17-extended"] = ("ppta17", "extended")
for _name in ("ipta30", "ska20", "ipta30-eccentric", "ska20-eccentric", "ideal", "ideal-eccentric"):
    FITS[_name] = (_name, "standard")

_MASS = r"$\log_{10} M / M_\odot$"
_FREQUENCIES = np.append(np.geomspace(1e-9, 1e-7, 40), 1 / YEAR)


def _prior_draws(fits: Fits) -> Parameters:
    return Parameters(*fits["ppta15"].prior_draws.T)


def _mass_functions(figure: Figure, fits: Fits) -> None:
    axes, masses = figure.subplots(), jnp.linspace(9, 12, 60)
    for redshift in jnp.linspace(0.4, 2.85, 8):
        axes.semilogy(
            masses, astro.mass_function(Parameters(), masses, redshift), label=f"z = {redshift:.2f}"
        )
    axes.set(xlabel=_MASS, ylabel=r"Galaxies per Mpc$^3$ and decade", ylim=(1e-6, 3e-2))
    axes.legend()


def _detections(figure: Figure, fits: Fits) -> None:
    axes, frequencies, array = figure.subplots(), _FREQUENCIES[:-1], astro.ARRAYS["ipta30"]
    for name, colour in [("ipta30", DATA), ("ipta30-eccentric", INJECTION)]:
        injection = Parameters(**{key: fits[name].injection[key] for key in NAMES})
        for span, style in [(array.span_yr, "-"), (None, "--")]:
            strain = astro.characteristic_strain(frequencies, injection, span)
            label = f"e0 = {injection.e0}" + ("" if span else ", no drop")
            axes.loglog(frequencies, strain, style, color=colour, label=label)
        astro_plots.error_bars(axes, array.observe(injection), colour)
    axes.loglog(frequencies, array.sensitivity(frequencies), ":", color="black", label="IPTA30")
    axes.set(xlabel="Frequency (Hz)", ylabel="Characteristic strain", ylim=(5e-17, 3e-14))
    axes.legend()


def _bands(figure: Figure, fits: Fits) -> None:
    masses = jnp.array(bands.MASSES[:, None])
    panels = [(bands.NEAR, (0.4, 0.8)), (bands.FAR, (1.5, 2.5))]
    for axes, (band, redshifts) in zip(figure.subplots(2, sharex=True), panels, strict=True):
        found = [astro.mass_function(_prior_draws(fits), masses, z) for z in jnp.array(redshifts)]
        levels = np.quantile(np.log10(np.hstack(found) / np.log(10)), [0.005, 0.5, 0.995], axis=1)
        axes.plot(bands.MASSES, levels.T, color=PRIOR)[0].set_label("Prior: median and 99%")
        axes.plot(bands.MASSES, band.T, "k--")[0].set_label(f"Band at z = {redshifts}")
        axes.set_ylabel(r"$\log_{10} (\Phi / \ln 10)$")
        axes.legend()
    axes.set_xlabel(_MASS)


def _prior_corner(names: Sequence[str], figure: Figure, fits: Fits) -> None:
    samples = {name: fits["ppta15"].prior_samples[name] for name in names}
    astro_plots.draw_corner(
        figure, samples, lambda axes, name: axes.hist(samples[name], 20, color="0.7")
    )


def _prior_spectra(figure: Figure, fits: Fits) -> None:
    models = {
        "Full model, 30 yr": lambda p: astro.characteristic_strain(_FREQUENCIES, p, 30.0),
        "Circular, no drop": lambda p: astro.circular_strain(_FREQUENCIES, p),
    }
    rows = figure.subplots(2, 2, sharex="col", sharey=True, width_ratios=[3, 1])
    for (left, right), (label, strain) in zip(rows, models.items(), strict=True):
        spectra = np.log10(jax.lax.map(strain, _prior_draws(fits)) + 1e-20)
        levels = np.quantile(spectra[:, :-1], [0.05, 0.16, 0.5, 0.84, 0.95], axis=0)
        left.semilogx(_FREQUENCIES[:-1], levels.T, "--", color=PRIOR)
        left.set(title=label, ylabel=r"$\log_{10} h_c$", ylim=(-17, -13.5))
        right.hist(spectra[:, -1], 40, range=(-17, -14), color=PRIOR, orientation="horizontal")
    left.set_xlabel("Frequency (Hz)")
    right.set_xlabel("Draws at 1/yr")


def _panels(names: Sequence[str], plots: Sequence[str], figure: Figure, fits: Fits) -> None:
    """A column for each fit, and a row for each plot."""
    figure.set_size_inches(5.6 * len(names), 4.2 * len(plots))
    for name, column in zip(names, figure.subfigures(1, len(names), squeeze=False)[0], strict=True):
        column.suptitle(fits[name].title + (" (stand-in likelihood)" if "ppta" in name else ""))
        for plot, panel in zip(plots, column.subfigures(len(plots)), strict=True):
            astro_plots.PLOTS[plot](panel, fits[name])


def _full_corner(name: str, figure: Figure, fits: Fits) -> None:
    astro_plots.full_corner(figure, fits[name])
    figure.text(0.6, 0.9, fits[name].title, fontsize=16)


_ALL = ("spectrum", "masses", "redshifts", "black_holes", "marginals")
_SOME = ("spectrum", "black_holes", "marginals")
_DRAWERS: list[Callable[[Figure, Fits], None]] = [
    _mass_functions,
    _detections,
    _bands,
    partial(_prior_corner, NAMES[:5]),
    partial(_prior_corner, NAMES[13:16]),
    _prior_spectra,
    partial(_panels, ["ppta15"], _ALL),
    partial(_panels, ["ppta16"], _SOME),
    partial(_panels, ["ppta17", "ppta17-extended"], _SOME),
    partial(_panels, ["ipta30", "ska20"], _ALL),
    partial(_panels, ["ipta30-eccentric", "ska20-eccentric"], _SOME),
    partial(_panels, ["ideal", "ideal-eccentric"], _SOME),
    *(partial(_full_corner, name) for name in FITS),
]
FIGURES = range(1, len(_DRAWERS) + 1)


def figure(number: int, fits: Fits) -> Figure:
    _DRAWERS[number - 1](drawn := canvas(6.4, 5.2), fits)
    return drawn


def tables(fits: Fits) -> str:
    """Tables 1 to 3, in Markdown."""

    def spread(samples: np.ndarray) -> str:
        return ", ".join(f"{value:.3g}" for value in np.quantile(samples, [0.05, 0.5, 0.95]))

    def bounds(samples: Mapping[str, np.ndarray]) -> list[str]:
        rate, time = np.quantile(samples["log10_n_eff"], 0.95), np.quantile(samples["tau0"], 0.05)
        return [f"< {rate:.2f}", f"> {time:.2f}"]

    standard, extended = (fits[name].prior_samples for name in ("ppta15", "ppta17-extended"))
    priors = [[name, spread(standard[name]), spread(extended[name])] for name in NAMES]
    limits = [["prior", *bounds(standard), "0"]]
    detections = [["prior", *(spread(standard[key]) for key in HEADLINE), "0"]]
    for name, fit in fits.items():
        if fit.injection:
            cells = [spread(fit.samples[key]) for key in HEADLINE]
            detections.append([name, *cells, str(fit.ln_evidence)])
        else:
            limits.append([name, *bounds(fit.samples), str(fit.ln_evidence)])
    parts = [
        "Triples are the 5th, 50th and 95th percentiles.\n",
        markdown_table("Table 1: priors", ["Parameter", "Standard", "Extended"], priors),
        markdown_table(
            "Table 2: upper limits, 95%", ["Case", "log10_n_eff", "tau0", "ln Z"], limits
        ),
        STAND_IN + "\n",
        markdown_table("Table 3: detections", ["Case", *HEADLINE, "ln Z"], detections),
    ]
    return "\n".join(parts)
