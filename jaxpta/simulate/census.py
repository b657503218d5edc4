"""Poisson draws of the binaries that the 18-parameter model puts in a band of frequencies."""

from functools import lru_cache
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import scipy.optimize

from jaxpta.astro import Grid, Parameters, Physics, cosmology, mergers_by_mass_and_redshift
from jaxpta.astro.mergers import CHIRP_MASSES, LAST_MERGER, PAPER
from jaxpta.errors import InputError, require_count, require_seed
from jaxpta.simulate.population import (
    FREQUENCIES,
    MAX_SOURCES,
    Population,
    random_angles,
    strain_amplitude,
)

SOURCES, NEAREST = 22_000, 0.005
_MASS_CELLS, _REDSHIFT_CELLS, _REMAINDER_POINTS = 300, 200, 512
# The mean of `power / h0^2` over inclinations.
_MEAN_POWER = 2 / 5


class _Census(NamedTuple):
    """Cells in log10 chirp mass and ln redshift. Each has `counts` binaries above the cut, and
    their `f^(-8/3)` is uniform up to `slowest`."""

    corners: np.ndarray
    sides: np.ndarray
    counts: np.ndarray
    slowest: np.ndarray
    remainder: np.ndarray
    cut: float


@lru_cache(maxsize=16)
def _census(
    parameters: Parameters, physics: Physics, band: tuple[float, float], sources: int, near: float
) -> _Census:
    masses, mass_step = np.linspace(*CHIRP_MASSES, _MASS_CELLS, endpoint=False, retstep=True)
    logs, log_step = np.linspace(
        np.log(near), np.log(LAST_MERGER), _REDSHIFT_CELLS, False, retstep=True
    )
    log10_chirp, redshift = masses + mass_step / 2, np.exp(logs + log_step / 2)
    mergers = mergers_by_mass_and_redshift(log10_chirp, redshift, parameters, physics, Grid(64, 8))
    rates = np.asarray(mergers * cosmology.volume_per_time(jnp.asarray(redshift)))
    chirp = 10 ** log10_chirp[:, None]
    # At 1 Hz: the number of binaries above that frequency, and their amplitude.
    numbers = (
        rates * mass_step * log_step * redshift * cosmology.time_to_merger(chirp, 1 + redshift)
    )
    numbers, amplitudes = numbers.ravel(), strain_amplitude(chirp, redshift, 1.0).ravel()
    if not np.isfinite(numbers).all():
        raise InputError(f"The merger rate is not a number for {parameters}.")
    longest, shortest = np.power(band, -8 / 3)

    def slowest(log_cut: float) -> np.ndarray:
        return np.clip((amplitudes / np.exp(log_cut)) ** 4, shortest, longest)

    def excess(log_cut: float) -> float:
        return numbers @ (slowest(log_cut) - shortest) - sources

    log_cut = scipy.optimize.brentq(excess, -80, -10) if excess(-80) > 0 else -80.0
    frequencies, order = np.geomspace(*band, _REMAINDER_POINTS), np.argsort(amplitudes)
    faint = np.searchsorted(amplitudes[order], np.exp(log_cut) * frequencies ** (-2 / 3))
    powers = np.append(0.0, np.cumsum((numbers * amplitudes**2)[order]))[faint]
    return _Census(
        corners=np.stack(np.meshgrid(masses, logs, indexing="ij"), axis=-1).reshape(-1, 2),
        sides=np.array([mass_step, log_step]),
        counts=numbers * (slowest(log_cut) - shortest),
        slowest=slowest(log_cut),
        remainder=np.stack([frequencies, 8 / 3 * _MEAN_POWER * powers * frequencies ** (-4 / 3)]),
        cut=float(np.exp(log_cut)),
    )


def draw_population(
    parameters: Parameters,
    band_hz: tuple[float, float] = (1e-9, 1e-6),
    seed: int = 0,
    *,
    sources: int = SOURCES,
    min_redshift: float = NEAREST,
    physics: Physics = PAPER,
) -> Population:
    """One universe's binaries, on circular orbits that only gravitational waves shrink.

    `e0` and `log10_zeta0` therefore play no part. The brightest, `sources` of them on average, are
    drawn one by one, and the others are the remainder. Without a `min_redshift`, the rare binaries
    next door would give the power an infinite variance.
    """
    parameters.check()
    require_seed(seed)
    require_count("sources", sources, 1, MAX_SOURCES)
    if len(band_hz) != 2 or not FREQUENCIES[0] <= band_hz[0] < band_hz[1] <= FREQUENCIES[1]:
        raise InputError(f"band_hz must be two rising frequencies within {FREQUENCIES} Hz.")
    if not 1e-5 <= min_redshift < LAST_MERGER:
        raise InputError(f"min_redshift must be from 1e-5 to {LAST_MERGER}, not {min_redshift}.")
    band, rng = (float(band_hz[0]), float(band_hz[1])), np.random.default_rng(seed)
    census = _census(Parameters(*map(float, parameters)), physics, band, sources, min_redshift)
    cells = np.repeat(np.arange(len(census.counts)), rng.poisson(census.counts))
    log10_chirp, log_redshift = (
        census.corners[cells] + census.sides * rng.random((len(cells), 2))
    ).T
    shortest = band[1] ** (-8 / 3)
    times = shortest + (census.slowest[cells] - shortest) * rng.random(len(cells))
    return Population(
        10**log10_chirp,
        np.exp(log_redshift),
        np.clip(times ** (-3 / 8), *band),
        **random_angles(len(cells), rng),
        remainder=census.remainder.copy(),
        cut=census.cut,
    )
