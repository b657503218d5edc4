"""Whole analyses: one call, one result."""

from jaxpta.pipelines.astrophysics import fit_astro
from jaxpta.pipelines.detection import detect

__all__ = ["detect", "fit_astro"]
