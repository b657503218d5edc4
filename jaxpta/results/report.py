"""`report.html`: one file that needs nothing else, and runs no script."""

import base64
import io
from collections.abc import Callable, Mapping

import jinja2
from matplotlib.figure import Figure

from jaxpta.results import astro_plots, plots
from jaxpta.results.astro import AstroFit
from jaxpta.results.detection import Detection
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
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpta.results"), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(result: Detection | AstroFit) -> str:
    """The report's HTML."""
    drawn: Mapping[str, Callable]
    if isinstance(result, Detection):
        page, extra = "detection.html", {"years": result.array.span / YEAR}
        drawn = {name: plots.PLOTS[name] for name in plots.available(result)}
    else:
        page, extra = "astro.html", {}
        drawn = {name: plot for name, plot in astro_plots.PLOTS.items() if name in _TITLES}
    figures = [(_TITLES[n], plot.__doc__, _data_url(result.plot(n))) for n, plot in drawn.items()]
    return _TEMPLATES.get_template(page).render(result=result, figures=figures, **extra)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
