"""HEALPix maps, in ring order and equatorial coordinates, of a sky and of what pulsars detect."""

from typing import NamedTuple

import healpy
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta import sky
from jaxpta.errors import InputError, require_seed
from jaxpta.running import parallel_map
from jaxpta.simulate.population import FREQUENCIES, Population
from jaxpta.spectra import YEAR

_PIXELS_AT_ONCE = 256


class _Bins(NamedTuple):
    """Each binary's frequency bin, and the Gaussian power in each bin."""

    of_binaries: np.ndarray
    gaussian: np.ndarray


def _bins(population: Population, span_yr: float, nside: int, isotropic: bool) -> _Bins:
    if nside not in 2 ** np.arange(1, 10):
        raise InputError(f"nside must be a power of two from 2 to 512, not {nside}.")
    if not 0.1 <= span_yr <= 1000:
        raise InputError(f"span_yr must be from 0.1 to 1,000 years, not {span_yr}.")
    edges = (np.arange(FREQUENCIES[1] * span_yr * YEAR + 3) - 0.5) / (span_yr * YEAR)
    bins, gaussian = np.digitize(population.frequency, edges) - 1, population.remainder_power(edges)
    if isotropic:
        bins, gaussian = bins[:0], gaussian + np.bincount(bins, population.power, len(gaussian))
    return _Bins(bins, gaussian[: max(bins.max(initial=0), *np.flatnonzero(gaussian), 0) + 1])


def power_map(
    population: Population, span_yr: float, nside: int = 32, seed: int = 0, isotropic: bool = False
) -> Float[np.ndarray, " pixel"]:
    """The mean `h_+^2 + h_x^2` that comes from each pixel over `span_yr`.

    `isotropic` gives a Gaussian, isotropic sky with the same power in each frequency bin.
    """
    require_seed(seed)
    bins, pixels = _bins(population, span_yr, nside, isotropic), 12 * nside**2
    rng, found = np.random.default_rng(seed), np.zeros(pixels)
    for power in bins.gaussian[bins.gaussian > 0]:
        # Two polarisations, each with a sine and a cosine.
        found += power / pixels * rng.chisquare(4, pixels) / 4
    if not isotropic:
        places = healpy.ang2pix(nside, np.pi / 2 - population.declination, population.ascension)
        found += np.bincount(places, population.power, pixels)
    return found


@jax.jit
def _earth_terms(frames: Array, waves: Array, bins: Array, empty: Array, places: Array) -> Array:
    def at(position: Array) -> Array:
        plus, cross, _ = sky.antenna_patterns(frames, position)
        return empty.at[bins].add(plus * waves[0] + cross * waves[1])

    return jax.lax.map(at, places)


def detected_map(
    population: Population, span_yr: float, nside: int = 16, seed: int = 0, isotropic: bool = False
) -> Float[np.ndarray, " pixel"]:
    """The mean square of the Earth term's redshift, for a pulsar in each pixel.

    The waves in one frequency bin add with their phases. `isotropic` is as for `power_map`.
    """
    require_seed(seed)
    p, bins = population, _bins(population, span_yr, nside, isotropic)
    if nside > 64:
        raise InputError(f"The detected power is smooth: use an nside up to 64, not {nside}.")
    rng = np.random.default_rng(seed)
    places = np.transpose(healpy.pix2vec(nside, np.arange(12 * nside**2)))
    waves = np.zeros((len(places), len(bins.gaussian)), complex)
    if len(bins.of_binaries):
        frames = sky.wave_frames(p.ascension, p.declination, p.polarisation)
        phasors = np.array([[1], [-1j]]) * p.polarised * np.exp(1j * p.phase)
        given = jax.device_put((frames, phasors, bins.of_binaries, jnp.asarray(waves[0])))
        blocks = np.array_split(places, max(1, len(places) // _PIXELS_AT_ONCE))
        waves += np.concatenate(parallel_map(lambda block: _earth_terms(*given, block), blocks))
    # The Hellings-Downs curve has these multipoles, and the Earth term a sixth of the power.
    degree, order = healpy.Alm.getlm(top := min(2 * nside, 24))
    spectrum = 2 * np.pi * (degree > 1) / np.maximum((degree**2 - 1) * degree * (degree + 2), 1)
    for index in np.flatnonzero(bins.gaussian):
        real, imaginary = rng.normal(size=(2, 2, len(degree)))
        scores = np.where(order, (real + 1j * imaginary) / np.sqrt(2), real)
        cosine, sine = healpy.alm2map(scores * np.sqrt(spectrum), nside, top, pol=False)
        waves[:, index] += np.sqrt(bins.gaussian[index]) * (cosine + 1j * sine)
    return (np.abs(waves) ** 2).sum(-1) / 2
