"""What a pulsar timing array says about `h_c`: a measured spectrum, or an upper limit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxpta.astro.free_spectrum import SpectrumPosterior
from jaxpta.astro.mergers import PAPER
from jaxpta.astro.physics import Parameters, Physics
from jaxpta.astro.strain import characteristic_strain, check_frequencies
from jaxpta.errors import InputError, nearest
from jaxpta.spectra import DAY, YEAR, strain_to_psd

Bins = Float[np.ndarray, " bin"]

MAX_BINS = 5000

# The mean square of the Hellings-Downs curve over the sky.
_MEAN_SQUARE = 1 / 48
# Far below any measured strain. It keeps ln L finite where every binary stalls.
_FLOOR = 1e-25


class MeasuredSpectrum(NamedTuple):
    """`strain` in each bin, with Gaussian `errors` in its natural logarithm.

    `drop_span_yr` is as for `characteristic_strain`.
    """

    frequencies: Bins
    strain: Bins
    errors: Bins
    drop_span_yr: float | None

    def checked(self) -> MeasuredSpectrum:
        frequencies, strain = _checked(self)
        errors = np.asarray(self.errors, dtype=float)
        if errors.shape != strain.shape or not ((errors > 1e-6) & (errors < 100)).all():
            raise InputError("Each strain needs an error in its logarithm, from 1e-6 to 100.")
        span_yr = None if self.drop_span_yr is None else float(self.drop_span_yr)
        return MeasuredSpectrum(frequencies, strain, errors, span_yr)

    def misfits(self, parameters: Parameters, physics: Physics = PAPER) -> Array:
        """By how many errors the model lies above each bin."""
        trial = characteristic_strain(self.frequencies, parameters, self.drop_span_yr, physics)
        return jnp.log((trial + _FLOOR) / jnp.asarray(self.strain)) / jnp.asarray(self.errors)

    def log_likelihood(self, parameters: Parameters, physics: Physics = PAPER) -> Array:
        """It is 0 for a perfect fit. Eq. 29 of the paper, whose figures use natural logarithms."""
        return -(self.misfits(parameters, physics) ** 2).sum() / 2


class UpperLimit(NamedTuple):
    """A curve of upper limits on the `strain`, at about 95%. The model has no drop here.

    Its likelihood is a stand-in: a Fermi function of the largest ratio of model to limit, whose two
    constants were chosen for their agreement with the paper's evidences.
    """

    frequencies: Bins
    strain: Bins

    @property
    def drop_span_yr(self) -> None:
        return None

    def checked(self) -> UpperLimit:
        return UpperLimit(*_checked(self))

    def log_likelihood(self, parameters: Parameters, physics: Physics = PAPER) -> Array:
        """It is 0 for no signal."""
        trial = characteristic_strain(self.frequencies, parameters, None, physics)
        ratio = (trial / jnp.asarray(self.strain)).max()
        return jax.nn.softplus(-0.12 / 0.26) - jax.nn.softplus((ratio - 0.12) / 0.26)


class TimingData(NamedTuple):
    """What a result keeps of timing data whose own likelihood was fitted."""

    frequencies: Bins
    drop_span_yr: float


Observation = MeasuredSpectrum | UpperLimit | SpectrumPosterior


def _checked(observation: MeasuredSpectrum | UpperLimit) -> tuple[Bins, Bins]:
    frequencies, strain = (np.array(column, dtype=float, ndmin=1) for column in observation[:2])
    if (
        frequencies.ndim != 1
        or frequencies.shape != strain.shape
        or not 0 < len(strain) <= MAX_BINS
    ):
        raise InputError(f"An observation needs 1 to {MAX_BINS:,} frequencies, each with a strain.")
    check_frequencies(frequencies, observation.drop_span_yr)
    if len(np.unique(frequencies)) < len(frequencies):
        raise InputError("A frequency is given twice, and would count twice.")
    if len(bad := strain[~((strain > 1e-22) & (strain < 1e-9))]):
        raise InputError(f"A strain must be a number like 2e-15, not {bad[0]:g}.")
    return frequencies, strain


class EqualArray(NamedTuple):
    """An array of equal pulsars, timed every `cadence` seconds with an `rms` in seconds."""

    pulsars: int
    rms: float
    span_yr: float
    cadence: float = 7 * DAY

    @property
    def frequencies(self) -> Bins:
        """The centres `(k + 1/2) / T` of the bins from k = 1 to the Nyquist frequency."""
        span = self.span_yr * YEAR
        return (np.arange(1, int(span / self.cadence / 2)) + 0.5) / span

    def noise_psd(self, frequencies: ArrayLike) -> np.ndarray:
        """White noise, and the loss to the timing model at low frequencies, in s^2/Hz."""
        scale = (10 / self.span_yr) ** 5 * (self.rms / 1e-7) ** 2 * self.cadence / (14 * DAY)
        return 2 * self.rms**2 * self.cadence + 5e-49 * scale / np.asarray(frequencies) ** 5

    @property
    def _pairs(self) -> float:
        return _MEAN_SQUARE * self.pulsars * (self.pulsars - 1)

    def sensitivity(self, frequencies: ArrayLike) -> np.ndarray:
        """The strain that has an S/N of about 1 in a bin."""
        cubes = np.asarray(frequencies) ** 3
        return np.sqrt(12 * np.pi**2 * cubes * self.noise_psd(frequencies) / np.sqrt(self._pairs))

    def snr(self, frequencies: ArrayLike, strain: ArrayLike) -> np.ndarray:
        """The S/N of the cross-correlations in each bin. Bins add in quadrature."""
        signal = strain_to_psd(np.asarray(frequencies), np.asarray(strain))
        total = (self.noise_psd(frequencies) + signal) ** 2 + _MEAN_SQUARE * signal**2
        return signal * np.sqrt(self._pairs / total)

    def observe(
        self, parameters: Parameters, seed: int | None = None, physics: Physics = PAPER
    ) -> MeasuredSpectrum:
        """The bins whose S/N is above 1. Without a `seed` they have no noise, as in the paper."""
        strain = np.asarray(
            characteristic_strain(self.frequencies, parameters, self.span_yr, physics)
        )
        snr = self.snr(self.frequencies, strain)
        if not (seen := snr > 1).any():
            raise InputError(f"No bin of {self} has an S/N above 1 for these parameters.")
        measured: np.ndarray = strain[seen]
        snr = snr[seen]
        if seed is not None:
            noise = np.random.default_rng(seed).normal(size=len(snr)) / snr
            factors = np.exp(noise)
            measured = measured * factors
        return MeasuredSpectrum(self.frequencies[seen], measured, 1 / snr, float(self.span_yr))


ARRAYS = {
    "ipta30": EqualArray(20, 100e-9, 30.0),
    "ska20": EqualArray(100, 50e-9, 20.0),
    "ideal": EqualArray(500, 1e-9, 30.0),
}
# At 0.2/yr, where the Parkes limit curve of Shannon et al. (2015) is lowest.
LIMITS = {"ppta15": 6e-15, "ppta16": 6e-16, "ppta17": 6e-17}
CASES = (*LIMITS, *(name + kind for name in ARRAYS for kind in ("", "-eccentric")))


class Case(NamedTuple):
    """An observation, with the array and parameters that made it, if it is simulated."""

    observation: Observation | TimingData
    array: EqualArray | None = None
    injection: Parameters | None = None


def case(name: str) -> Case:
    """One of the paper's `CASES`. Its detections have `e0` = 0.01, or 0.9 if "-eccentric"."""
    if (key := name.lower()) not in CASES:
        raise InputError(f"There is no case {name!r}; the nearest is {nearest(key, CASES)}.")
    if key in LIMITS:
        return Case(UpperLimit(np.array([0.2 / YEAR]), np.array([LIMITS[key]])))
    array = ARRAYS[key.removesuffix("-eccentric")]
    injection = Parameters(e0=0.9 if "-" in key else 0.01)
    return Case(array.observe(injection), array, injection)
