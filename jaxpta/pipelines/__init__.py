"""Whole analyses: one call, one result."""

from jaxpta.pipelines.detection import detect

__all__ = ["detect"]
