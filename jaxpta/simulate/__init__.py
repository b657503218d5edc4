"""Simulated data with a known answer."""

from jaxpta.simulate.arrays import Simulation, simulate_array
from jaxpta.simulate.signals import simulate_like

__all__ = ["Simulation", "simulate_array", "simulate_like"]
