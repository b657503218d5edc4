"""The timing residuals of a population, or of its isotropic twin, and their injection into data."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import jax
import numpy as np
from jaxtyping import Complex
from numpy.typing import ArrayLike

from jaxpta import sky
from jaxpta.astro import cosmology
from jaxpta.data import BinnedArray, Pulsar, PulsarArray
from jaxpta.data.array import Entry
from jaxpta.data.pulsar import unit_vector
from jaxpta.errors import InputError, require_float64, require_seed
from jaxpta.running import parallel_map
from jaxpta.simulate import sinusoids
from jaxpta.simulate.population import Population
from jaxpta.simulate.signals import draw_coefficients
from jaxpta.simulate.waves import Waves, chirps, steady_moments
from jaxpta.spectra import DAY, YEAR

_KPC = cosmology.MPC / cosmology.LIGHT / 1000  # s

Moments = Complex[np.ndarray, "pulsar cell term"]


def band_of(span: float, cadence: float) -> tuple[float, float]:
    """The frequencies that data see: from the lower edge of their first bin, to Nyquist's."""
    return 0.5 / span, 0.5 / cadence


def _gaussian(
    variances: np.ndarray, offsets: np.ndarray, positions: np.ndarray, rng: np.random.Generator
) -> Moments:
    """An isotropic sky of one sinusoid in each cell."""
    drawn = draw_coefficients(rng, np.repeat(variances, 2), np.asarray(_pattern(positions)))
    return sinusoids.lines(offsets, drawn[:, ::2] + 1j * drawn[:, 1::2])


_pattern = jax.jit(sky.hellings_downs)


def _remainder(
    population: Population,
    positions: np.ndarray,
    width: float,
    cells: int,
    rng: np.random.Generator,
) -> Moments:
    edges = np.linspace(-0.5, cells - 0.5, 8 * cells + 1)
    centres = (edges[1:] + edges[:-1]).reshape(cells, -1) / 2
    power = population.remainder_power(width * edges).reshape(cells, -1)
    variances = power / (12 * np.pi**2 * (width * centres) ** 2)
    totals = variances.sum(-1)
    offsets = variances @ centres[0] / (totals + 1e-300)
    return _gaussian(totals, offsets, positions, rng)


def _twin(moments: Moments, positions: np.ndarray, rng: np.random.Generator) -> Moments:
    """In each cell, the array's mean power at that power's mean frequency."""
    power, first = (moments[..., :2] * moments[..., :1].conj()).real.mean(0).T
    return _gaussian(power / 2, np.clip(first / (power + 1e-300), -0.5, 0.5), positions, rng)


def sky_residuals(
    population: Population,
    positions: ArrayLike,
    toas: Sequence[np.ndarray] | np.ndarray,
    seed: int = 0,
    *,
    isotropic: bool = False,
    distances_kpc: ArrayLike = 1.0,
) -> list[np.ndarray]:
    """Each pulsar's delays in seconds, at its own row of `toas`, with Earth and pulsar terms.

    The binaries' frequencies and phases are those at the middle of the array's span. `isotropic`
    gives instead a Gaussian, isotropic sky whose spectrum is the population's at that time,
    averaged over these pulsars.
    """
    require_float64()
    require_seed(seed)
    places = np.array([unit_vector(row, "positions") for row in np.atleast_2d(np.array(positions))])
    times, distances = [np.asarray(row, float) for row in toas], np.asarray(distances_kpc, float)
    if len(times) != len(places) or not all(t.ndim == 1 and t.size for t in times):
        raise InputError(f"toas must hold a row of times for each of the {len(places)} pulsars.")
    if (
        distances.shape not in [(), (len(places),)]
        or not ((distances > 0) & (distances < 1e3)).all()
    ):
        raise InputError(f"distances_kpc must be one or {len(places)} numbers from 0 to 1,000.")
    first, last = np.min([t.min() for t in times]), np.max([t.max() for t in times])
    if not DAY <= (span := last - first) <= 1000 * YEAR:
        raise InputError(f"toas must be in seconds, and span a day to 1,000 years, not {span:g} s.")

    width, rng = float(1 / (sinusoids.CELLS_PER_BIN * span)), np.random.default_rng(seed)
    highest = np.append(population.frequency, population.remainder[0]).max(initial=0.0)
    cells, delays = sinusoids.grid_size(highest / width), _KPC * np.resize(distances, len(places))
    waves = Waves.of(population)
    steady, chirping = waves.split(waves.chirping(span) & (not isotropic))

    def summed(at: int) -> np.ndarray:
        total = np.zeros((cells, 2, sinusoids.TERMS))
        for chunk in steady:
            total += np.asarray(steady_moments(chunk, places[at], delays[at], width, cells))
        return total[:, 0] + 1j * total[:, 1]

    moments = np.array(parallel_map(summed, range(len(places))))
    if population.remainder.size:
        moments += _remainder(population, places, width, cells, rng)
    if isotropic:
        moments = _twin(moments, places, rng)

    def residuals(at: int) -> np.ndarray:
        since = times[at] - (first + last) / 2
        found = (chirps(chunk, places[at], delays[at], since) for chunk in chirping)
        return sum(found, sinusoids.evaluate(moments[at], since / span))

    return parallel_map(residuals, range(len(places)))


def inject[Data: (PulsarArray, BinnedArray)](
    array: Data,
    population: Population,
    seed: int = 0,
    *,
    isotropic: bool = False,
    distances_kpc: ArrayLike = 1.0,
) -> Data:
    """`array` with `sky_residuals` added, less the part that its timing model would fit."""
    delays = partial(sky_residuals, seed=seed, isotropic=isotropic, distances_kpc=distances_kpc)
    if isinstance(array, BinnedArray):
        steps = np.arange(-1.0, array.samples + 1)
        found = np.array(delays(population, array.positions, [steps * array.cadence] * len(array)))
        # The model of such data is periodic, so the parabola that comes off joins the two ends.
        parabola = np.vander(steps / array.samples, 3)[:, :2]
        gaps = [part[-2:] - part[:2] for part in (parabola, found.T)]
        found = (found - (parabola @ np.linalg.solve(*gaps)).T)[:, 1:-1]
        return replace(array, residuals=array.residuals + found - found.mean(1, keepdims=True))
    if not isinstance(array, PulsarArray):
        raise InputError("A sky can be injected only into TOAs, or into evenly sampled residuals.")

    def read(entry: Entry, added: np.ndarray) -> Pulsar:
        pulsar = entry.read()
        design = pulsar.design / (np.linalg.norm(pulsar.design, axis=0) + 1e-300)
        fit = np.linalg.lstsq(design / pulsar.errors[:, None], added / pulsar.errors, rcond=1e-9)[0]
        return replace(pulsar, residuals=pulsar.residuals + added - design @ fit)

    rows = delays(population, array.positions, [entry.toas for entry in array.entries])
    pairs = zip(array.entries, rows, strict=True)
    return replace(array, entries=tuple(replace(e, read=partial(read, e, row)) for e, row in pairs))
