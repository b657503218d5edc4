"""Result objects, their files, their plots and the report."""

from jaxpta.results.astro import AstroFit
from jaxpta.results.detection import Detection
from jaxpta.results.storage import open_result

__all__ = ["AstroFit", "Detection", "open_result"]
