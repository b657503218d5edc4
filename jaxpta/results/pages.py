"""HTML pages that need no other file, and run no script."""

import base64
import io
from typing import Any

import jinja2
from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("jaxpta.results"), autoescape=True, undefined=jinja2.StrictUndefined
)
_IMAGES: dict[str, dict[str, Any]] = {
    "svg+xml": {"format": "svg", "dpi": 160, "metadata": {"Date": None}},
    "png": {"format": "png", "dpi": 120},
}


def page(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values)


def data_url(figure: Figure, kind: str = "svg+xml") -> str:
    """The figure as the source of an image of this media type."""
    figure.savefig(image := io.BytesIO(), **_IMAGES[kind])
    return f"data:image/{kind};base64," + base64.b64encode(image.getvalue()).decode()
