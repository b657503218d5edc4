"""Whole analyses: one call, one result."""

from jaxpta.pipelines.astrophysics import fit_astro
from jaxpta.pipelines.detection import detect
from jaxpta.pipelines.study import run_study

__all__ = ["detect", "fit_astro", "run_study"]
