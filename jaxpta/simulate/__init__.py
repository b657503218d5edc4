"""Simulated data with a known answer. `jaxpta.simulate.maps` has the HEALPix maps."""

from jaxpta.simulate.arrays import Simulation, simulate_array
from jaxpta.simulate.binned import ipta_errors, simulate_binned
from jaxpta.simulate.catalogue import read_population
from jaxpta.simulate.census import draw_population
from jaxpta.simulate.population import Population
from jaxpta.simulate.signals import simulate_like
from jaxpta.simulate.skies import inject, sky_residuals

__all__ = [
    "Population",
    "Simulation",
    "draw_population",
    "inject",
    "ipta_errors",
    "read_population",
    "simulate_array",
    "simulate_binned",
    "simulate_like",
    "sky_residuals",
]
