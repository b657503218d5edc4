"""Fast, differentiable analysis of pulsar timing arrays. Importing it turns on JAX's float64."""

from importlib.metadata import version

import jax

from jaxpta import astro, priors, sky
from jaxpta.data import BinnedArray, CompressedArray, Pulsar, PulsarArray, compress, load
from jaxpta.data.scramble_files import read_scrambles, write_scrambles
from jaxpta.errors import ConvergenceWarning, InputError
from jaxpta.inference.quadrature import quadrature_evidence
from jaxpta.inference.tempering import Tempered, power_shift, temper
from jaxpta.likelihood import Model, Process
from jaxpta.pipelines import detect, fit_astro, fit_noise, null_distribution, run_study
from jaxpta.results import AstroFit, Detection, NoiseFit, Significance, Study, open_result
from jaxpta.significance import independent_skies, optimal_statistic, sensitivity
from jaxpta.simulate import (
    Population,
    Simulation,
    draw_population,
    inject,
    ipta_errors,
    read_population,
    simulate_array,
    simulate_binned,
    simulate_like,
    sky_residuals,
)
from jaxpta.spectra import BrokenPowerLaw, FreeSpectrum, PowerLaw, SpectrumFunction

jax.config.update("jax_enable_x64", True)
# Compiled calls then run on the threads that make them, where `parallel_map` is 1.5x faster.
jax.config.update("jax_cpu_enable_async_dispatch", False)

__version__ = version("jaxpta")

__all__ = [
    "AstroFit",
    "BinnedArray",
    "BrokenPowerLaw",
    "CompressedArray",
    "ConvergenceWarning",
    "Detection",
    "FreeSpectrum",
    "InputError",
    "Model",
    "NoiseFit",
    "Population",
    "PowerLaw",
    "Process",
    "Pulsar",
    "PulsarArray",
    "Significance",
    "Simulation",
    "SpectrumFunction",
    "Study",
    "Tempered",
    "astro",
    "compress",
    "detect",
    "draw_population",
    "fit_astro",
    "fit_noise",
    "independent_skies",
    "inject",
    "ipta_errors",
    "load",
    "null_distribution",
    "open_result",
    "optimal_statistic",
    "power_shift",
    "priors",
    "quadrature_evidence",
    "read_population",
    "read_scrambles",
    "run_study",
    "sensitivity",
    "simulate_array",
    "simulate_binned",
    "simulate_like",
    "sky",
    "sky_residuals",
    "temper",
    "write_scrambles",
]
