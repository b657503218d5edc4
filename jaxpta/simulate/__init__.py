"""Simulated data with a known answer."""

from jaxpta.simulate.arrays import Simulation, simulate_array
from jaxpta.simulate.binned import ipta_errors, simulate_binned
from jaxpta.simulate.signals import simulate_like

__all__ = ["Simulation", "ipta_errors", "simulate_array", "simulate_binned", "simulate_like"]
