"""`report.html`: the page and the figures that each kind of result gets."""

from collections.abc import Mapping
from typing import Any

from jaxpta.results import astro_plots, noise_plots, plots, significance_plots, study_plots
from jaxpta.results.detection import Detection
from jaxpta.results.noise import NoiseFit
from jaxpta.results.pages import data_url, page
from jaxpta.results.significance import Significance
from jaxpta.results.study import FACTORS, Study
from jaxpta.spectra import YEAR

_TITLES = {
    "spectrum": "Spectrum",
    "corner": "Joint posterior",
    "correlations": "Correlations",
    "scrambles": "Sky scrambles",
    "match": "Bayes factor against match",
    "traces": "Convergence",
    "masses": "Mergers by mass",
    "redshifts": "Mergers by redshift",
    "black_holes": "Black holes and bulges",
    "marginals": "Parameters",
    "ln_bf": "Nulls of the Bayes factor",
    "os_snr": "Nulls of the optimal statistic",
    "independent": "Independent skies",
    "patterns": "Patterns",
    "frequencies": "By frequency",
    "angles": "By angle",
    "contributions": "By pulsar",
    **FACTORS,
}


def render(result: Any) -> str:
    """The report's HTML."""
    captions: Mapping[str, str | None]
    if isinstance(result, Detection):
        template, extra = "detection.html", {"years": result.array.span / YEAR}
        captions = {name: plots.PLOTS[name].__doc__ for name in plots.available(result)}
    elif isinstance(result, Significance):
        template, extra = "significance.html", {"years": result.detection.array.span / YEAR}
        shown = significance_plots.available(result)
        captions = {name: significance_plots.PLOTS[name].__doc__ for name in shown}
    elif isinstance(result, Study):
        template, extra, captions = "study.html", {}, dict.fromkeys(FACTORS, study_plots.CAPTION)
    elif isinstance(result, NoiseFit):
        template, extra, captions = (
            "noise.html",
            {},
            dict.fromkeys(result.pulsars, noise_plots.CAPTION),
        )
    else:
        template, extra = "astro.html", {}
        captions = {n: plot.__doc__ for n, plot in astro_plots.PLOTS.items() if n in _TITLES}
    figures = [(_TITLES.get(n, n), text, data_url(result.plot(n))) for n, text in captions.items()]
    return page(template, result=result, figures=figures, **extra)
