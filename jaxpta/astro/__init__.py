"""The background of supermassive black-hole binaries, after Chen, Sesana & Conselice (2019)."""

from jaxpta.astro.free_spectrum import SpectrumPosterior
from jaxpta.astro.mergers import (
    Grid,
    mergers_by_mass,
    mergers_by_mass_and_redshift,
    mergers_by_redshift,
)
from jaxpta.astro.model import numpyro_model, sample_parameters
from jaxpta.astro.observations import (
    ARRAYS,
    CASES,
    Case,
    EqualArray,
    MeasuredSpectrum,
    Observation,
    TimingData,
    UpperLimit,
    case,
)
from jaxpta.astro.physics import (
    Parameters,
    Physics,
    black_hole_mass,
    bulge_mass,
    circular_spectrum,
    eccentric_spectrum,
    effective_rate,
    mass_function,
    merger_time,
    pair_fraction,
    transition_frequency,
)
from jaxpta.astro.prior import Prior
from jaxpta.astro.reading import read_free_spectrum, read_observation
from jaxpta.astro.spectrum import BinarySpectrum
from jaxpta.astro.strain import characteristic_strain, circular_strain

__all__ = [
    "ARRAYS",
    "CASES",
    "BinarySpectrum",
    "Case",
    "EqualArray",
    "Grid",
    "MeasuredSpectrum",
    "Observation",
    "Parameters",
    "Physics",
    "Prior",
    "SpectrumPosterior",
    "TimingData",
    "UpperLimit",
    "black_hole_mass",
    "bulge_mass",
    "case",
    "characteristic_strain",
    "circular_spectrum",
    "circular_strain",
    "eccentric_spectrum",
    "effective_rate",
    "mass_function",
    "merger_time",
    "mergers_by_mass",
    "mergers_by_mass_and_redshift",
    "mergers_by_redshift",
    "numpyro_model",
    "pair_fraction",
    "read_free_spectrum",
    "read_observation",
    "sample_parameters",
    "transition_frequency",
]
