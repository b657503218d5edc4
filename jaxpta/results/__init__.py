"""Result objects, their files, their plots and the report."""

from jaxpta.results.astro import AstroFit
from jaxpta.results.detection import Detection
from jaxpta.results.noise import NoiseFit
from jaxpta.results.significance import Significance
from jaxpta.results.storage import open_result
from jaxpta.results.study import Study

__all__ = ["AstroFit", "Detection", "NoiseFit", "Significance", "Study", "open_result"]
