"""Whole analyses: one call, one result."""

from jaxpta.pipelines.astrophysics import fit_astro
from jaxpta.pipelines.detection import detect
from jaxpta.pipelines.noise import fit_noise
from jaxpta.pipelines.significance import null_distribution
from jaxpta.pipelines.study import run_study

__all__ = ["detect", "fit_astro", "fit_noise", "null_distribution", "run_study"]
