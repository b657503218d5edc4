"""Power spectra of timing residuals."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxpta.errors import InputError, require_choice

DAY = 86400.0
YEAR = 365.25 * DAY
# Cornish & Sampson's (2016) prior for the log10 of any PSD in s^2/Hz.
LOG10_PSD_RANGE = (-35.0, -4.0)
# For the log10 of a bin's rms delay in seconds. NANOGrav's published spectra have this lower edge.
LOG10_RHO_RANGE = (-15.5, -4.0)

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
class BrokenPowerLaw:
    """A power law whose slope turns from `gamma` to `delta` above the frequency `10^log10_fb` Hz.

    `kappa` is the width of the bend in `ln f`. The names are enterprise's.
    """

    gamma: float | None = None

    @property
    def priors(self) -> dict[str, Any]:
        return PowerLaw(self.gamma).priors | {"log10_fb": (-9.0, -7.0), "delta": 0.0, "kappa": 0.1}

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        log10_A, gamma, log10_fb, delta, kappa = args
        above = kappa * jnp.logaddexp(0, (jnp.log(frequencies) - math.log(10) * log10_fb) / kappa)
        return power_law(frequencies, log10_A, gamma) * jnp.exp((gamma - delta) * above)


@dataclass(frozen=True)
class FreeSpectrum:
    """A power of its own in each of the lowest `bins` frequencies.

    With the `unit` "psd", its parameters are `log10_psd_0`, `log10_psd_1`... in s^2/Hz. With "rho"
    they are `log10_rho_0`..., where `rho^2` is the variance of a Fourier coefficient in s^2.
    """

    bins: int
    unit: str = "psd"

    def __post_init__(self) -> None:
        if self.unit not in ("psd", "rho"):
            raise InputError(f"A free spectrum's unit is 'psd' or 'rho', not {self.unit!r}.")

    @property
    def priors(self) -> dict[str, Any]:
        edges = LOG10_PSD_RANGE if self.unit == "psd" else LOG10_RHO_RANGE
        return {f"log10_{self.unit}_{index}": edges for index in range(self.bins)}

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        values = jnp.exp(math.log(10) * jnp.stack(args))
        return values if self.unit == "psd" else values**2 / frequencies[0]


@dataclass(frozen=True, init=False)
class SpectrumFunction:
    """Any JAX `function(frequencies_hz, **parameters)` that gives the one-sided PSD in s^2/Hz.

    Each parameter's prior is given under its name: a pair `(low, high)`, a number, or a prior.
    """

    function: Callable[..., Array]
    parameters: tuple[tuple[str, Any], ...]

    def __init__(self, function: Callable[..., Array], /, **priors: Any):
        try:
            inspect.signature(function).bind(None, **priors)
        except TypeError as error:
            raise InputError(
                "A spectrum's function takes the frequencies, and then the parameters that have "
                f"priors ({', '.join(priors)}): {error}."
            ) from None
        pairs = ((name, tuple(p) if isinstance(p, list) else p) for name, p in priors.items())
        vars(self).update(function=function, parameters=tuple(pairs))

    @property
    def priors(self) -> dict[str, Any]:
        return dict(self.parameters)

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        return self.function(frequencies, **dict(zip(self.priors, args, strict=True)))


def named_spectrum(name: str, bins: int, gamma: float | None = None) -> Spectrum:
    """One of those that the command line and stored results know by name."""
    known: dict[str, Spectrum] = {
        "power-law": PowerLaw(gamma),
        "broken": BrokenPowerLaw(gamma),
        "free": FreeSpectrum(bins, "rho"),
    }
    require_choice("spectrum", key := name.strip().lower(), known)
    return known[key]


def strain_to_psd(frequencies: Any, strain: Any) -> Any:
    """The residuals' PSD in s^2/Hz, from the characteristic strain at `frequencies` in Hz."""
    return strain**2 / (12 * math.pi**2 * frequencies**3)
