"""Parallel tempering over any log-prior and log-likelihood, with the evidence."""

from jaxpta.inference.tempering.driver import Tempered, temper
from jaxpta.inference.tempering.shift import power_shift

__all__ = ["Tempered", "power_shift", "temper"]
