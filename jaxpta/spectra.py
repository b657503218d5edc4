"""Power spectra of timing residuals."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

DAY = 86400.0
YEAR = 365.25 * DAY
# Cornish & Sampson's (2016) prior for the log10 of any PSD in s^2/Hz.
LOG10_PSD_RANGE = (-35.0, -4.0)

_PSD_PER_STRAIN_SQUARED = YEAR**3 / (12 * math.pi**2)


def power_law(frequencies: ArrayLike, log10_A: ArrayLike, gamma: ArrayLike) -> Array:
    """One-sided PSD of the residuals in s^2/Hz, at `frequencies` in Hz.

    `A` is the characteristic strain at 1/yr: `S(f) = A^2 / (12 pi^2) f_yr^(gamma - 3) f^-gamma`.
    """
    log_frequency = jnp.log(jnp.asarray(frequencies) * YEAR)
    exponent = 2 * math.log(10) * jnp.asarray(log10_A) - gamma * log_frequency
    return jnp.exp(exponent) * _PSD_PER_STRAIN_SQUARED


def log10_amplitude(log10_psd: float) -> float:
    """`log10_A` of the power laws that have this PSD at 1/yr."""
    return (log10_psd - math.log10(_PSD_PER_STRAIN_SQUARED)) / 2


class Spectrum(Protocol):
    """What a common process needs of its spectrum. It must be hashable: a frozen dataclass is."""

    @property
    def priors(self) -> dict[str, Any]:
        """The default prior of each parameter, in the order that the call takes them."""

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        """One-sided PSD in s^2/Hz."""


@dataclass(frozen=True)
class PowerLaw:
    """A power-law spectrum. `gamma` is free unless given; circular binaries make 13/3."""

    gamma: float | None = None

    @property
    def priors(self) -> dict[str, Any]:
        return {
            "log10_A": (-18.0, -11.0),
            "gamma": (0.0, 7.0) if self.gamma is None else self.gamma,
        }

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        return power_law(frequencies, *args)


@dataclass(frozen=True)
class FreeSpectrum:
    """A PSD of its own in each of the lowest `bins` frequencies: `log10_psd_0`, `log10_psd_1`..."""

    bins: int

    @property
    def priors(self) -> dict[str, Any]:
        return {f"log10_psd_{index}": LOG10_PSD_RANGE for index in range(self.bins)}

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        return jnp.exp(math.log(10) * jnp.stack(args))
