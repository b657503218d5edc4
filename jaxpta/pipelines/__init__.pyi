from .astrophysics import fit_astro
from .detection import detect
from .noise import fit_noise
from .significance import null_distribution
from .study import run_study

__all__ = ["detect", "fit_astro", "fit_noise", "null_distribution", "run_study"]
