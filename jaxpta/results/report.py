"""`report.html`: one file that needs nothing else, and runs no script."""

import base64
import io

import jinja2
from matplotlib.figure import Figure

from jaxpta.results import plots
from jaxpta.results.detection import Detection
from jaxpta.spectra import YEAR

_TITLES = {
    "spectrum": "Spectrum",
    "corner": "Amplitude and slope",
    "correlations": "Correlations",
    "scrambles": "Sky scrambles",
    "match": "Bayes factor against match",
    "traces": "Convergence",
}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpta.results"), autoescape=True, undefined=jinja2.StrictUndefined
)


def render(result: Detection) -> str:
    """The report's HTML."""
    figures = [
        (_TITLES[name], plots.PLOTS[name].__doc__, _data_url(result.plot(name)))
        for name in plots.available(result)
    ]
    template = _TEMPLATES.get_template("detection.html")
    return template.render(result=result, years=result.array.span / YEAR, figures=figures)


def _data_url(figure: Figure) -> str:
    image = io.BytesIO()
    figure.savefig(image, format="svg", dpi=160, metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
