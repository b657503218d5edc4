"""`report.html`: one file that needs nothing else, and runs no script."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

from jaxpta.results import astro_plots, noise_plots, plots, significance_plots, study_plots
from jaxpta.results.detection import Detection
from jaxpta.results.noise import NoiseFit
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
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpta.results"), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(result: Any) -> str:
    """The report's HTML."""
    captions: dict[str, str | None]
    if isinstance(result, Detection):
        page, extra = "detection.html", {"years": result.array.span / YEAR}
        captions = {name: plots.PLOTS[name].__doc__ for name in plots.available(result)}
    elif isinstance(result, Significance):
        page, extra = "significance.html", {"years": result.detection.array.span / YEAR}
        shown = significance_plots.available(result)
        captions = {name: significance_plots.PLOTS[name].__doc__ for name in shown}
    elif isinstance(result, Study):
        page, extra, captions = "study.html", {}, dict.fromkeys(FACTORS, study_plots.CAPTION)
    elif isinstance(result, NoiseFit):
        page, extra, captions = "noise.html", {}, dict.fromkeys(result.pulsars, noise_plots.CAPTION)
    else:
        page, extra = "astro.html", {}
        captions = {n: plot.__doc__ for n, plot in astro_plots.PLOTS.items() if n in _TITLES}
    figures = [(_TITLES.get(n, n), text, _data_url(result.plot(n))) for n, text in captions.items()]
    return _TEMPLATES.get_template(page).render(result=result, figures=figures, **extra)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
