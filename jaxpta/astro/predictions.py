"""What many sets of parameters predict, on the axes that the paper plots."""

from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxpta.astro.mergers import CHIRP_MASSES, LAST_MERGER, mergers_by_mass, mergers_by_redshift
from jaxpta.astro.observations import Observation, TimingData
from jaxpta.astro.physics import Parameters, Physics
from jaxpta.astro.strain import characteristic_strain
from jaxpta.running import parallel_map, worker_jit
from jaxpta.spectra import YEAR

LOG10_CHIRP_MASSES = np.linspace(CHIRP_MASSES[0] + 1, CHIRP_MASSES[1], 26)
REDSHIFTS = np.linspace(0, LAST_MERGER, 11)
LOG10_BULGE_MASSES = np.linspace(9, 12, 7)


class Predictions(NamedTuple):
    """A row for each set. The mergers are per Mpc^3, and per decade of mass or unit of redshift."""

    strain: Float[np.ndarray, "set frequency"]
    mergers_by_mass: Float[np.ndarray, "set chirp_mass"]
    mergers_by_redshift: Float[np.ndarray, "set redshift"]
    log10_black_hole_mass: Float[np.ndarray, "set bulge_mass"]


def frequencies_for(observation: Observation | TimingData) -> np.ndarray:
    """They span 1 to 100 nHz and the observation, as far as the drop allows, and end with 1/yr."""
    span_yr, own = observation.drop_span_yr, observation.frequencies
    lowest = min(own.min(), max(1e-9, 1 / (span_yr * YEAR) if span_yr else 0))
    return np.append(np.geomspace(lowest, max(1e-7, own.max()), 31), 1 / YEAR)


@partial(worker_jit, static_argnames="physics")
def _one(values: Array, frequencies: Array, span_yr: float | None, physics: Physics) -> tuple:
    p = Parameters(*values)
    return (
        characteristic_strain(frequencies, p, span_yr, physics),
        mergers_by_mass(LOG10_CHIRP_MASSES, p, physics),
        mergers_by_redshift(REDSHIFTS, p, physics),
        physics.black_hole_mass(p, LOG10_BULGE_MASSES),
    )


def predict(
    values: Float[np.ndarray, "set 18"], observation: Observation | TimingData, physics: Physics
) -> Predictions:
    """The strain has the observation's drop, and is at `frequencies_for` it."""
    arguments = frequencies_for(observation), observation.drop_span_yr, physics
    rows = parallel_map(lambda row: _one(row, *arguments), values)
    return Predictions(*map(np.array, zip(*rows, strict=True)))
