from .astro import AstroFit
from .detection import Detection
from .noise import NoiseFit
from .significance import Significance
from .storage import open_result
from .study import Study

__all__ = ["AstroFit", "Detection", "NoiseFit", "Significance", "Study", "open_result"]
