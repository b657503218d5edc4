# The public names. `__init__.py` imports each when it is first used.

from . import astro, priors, simulate, sky
from .data import BinnedArray, CompressedArray, Pulsar, PulsarArray, compress, load
from .data.scramble_files import read_scrambles, write_scrambles
from .errors import ConvergenceWarning, InputError
from .inference.quadrature import quadrature_evidence
from .inference.tempering import Tempered, power_shift, temper
from .likelihood import Model, Process
from .pipelines import detect, fit_astro, fit_noise, null_distribution, run_study
from .results import AstroFit, Detection, NoiseFit, Significance, Study, open_result
from .significance import independent_skies, optimal_statistic, sensitivity
from .simulate import (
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
from .spectra import BrokenPowerLaw, FreeSpectrum, PowerLaw, SpectrumFunction

__version__: str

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
    "simulate",
    "simulate_array",
    "simulate_binned",
    "simulate_like",
    "sky",
    "sky_residuals",
    "temper",
    "write_scrambles",
]
