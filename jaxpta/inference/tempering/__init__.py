"""Parallel tempering over any log-prior and log-likelihood, with the evidence."""

from jaxpta.inference.tempering.driver import Tempered, temper

__all__ = ["Tempered", "temper"]
