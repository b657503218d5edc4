"""The 18 parameters, and the relations that they set. Each relation can be swapped; see `Physics`.

Masses are in solar masses, times in Gyr and frequencies in Hz. The arguments of a relation are
arrays that broadcast. Equation numbers are those of Chen, Sesana & Conselice (2019).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxpta.astro.cosmology import LIGHT, MPC, SOLAR_TIME
from jaxpta.elementary import elementwise, log, power
from jaxpta.errors import InputError

LN10 = math.log(10)
SMALLEST_RATIO = 0.25
# A smaller scatter would fall between the nodes in chirp mass.
_DOMAIN = {
    "f0": (0, math.inf),
    "gamma_f": (-1, math.inf),
    "tau0": (0, math.inf),
    "epsilon": (0.149, 1),
    "e0": (0, 1),
}


class Parameters(NamedTuple):
    """The defaults are the paper's injection, with nearly circular orbits."""

    phi0: Any = -2.6
    phi_i: Any = -0.45
    log10_m0: Any = 11.25
    alpha0: Any = -1.15
    alpha_i: Any = -0.1
    f0: Any = 0.025
    alpha_f: Any = 0.1
    beta_f: Any = 0.8
    gamma_f: Any = 0.1
    tau0: Any = 0.8
    alpha_tau: Any = -0.1
    beta_tau: Any = -2.0
    gamma_tau: Any = -0.1
    log10_mstar: Any = 8.0
    alpha_star: Any = 1.0
    epsilon: Any = 0.3
    e0: Any = 0.01
    log10_zeta0: Any = 0.0

    def check(self) -> None:
        """Refuse plain numbers that lie outside the model. Traced values cannot be checked."""
        for name, value in self._asdict().items():
            low, high = _DOMAIN.get(name, (-math.inf, math.inf))
            if isinstance(value, jax.core.Tracer):
                continue
            if np.ndim(value):
                raise InputError(f"{name} must be one number; use jax.vmap for many.")
            if not low < float(value) < high:
                raise InputError(f"{name} must lie between {low} and {high}, not at {value}.")


def mass_function(p: Parameters, log10_mass: Array, redshift: Array) -> Array:
    """Galaxies per Mpc^3 and per decade of stellar mass. Eqs. 8 to 11."""
    scaled = log10_mass - p.log10_m0
    log10_density = p.phi0 + p.phi_i * redshift + (1 + p.alpha0 + p.alpha_i * redshift) * scaled
    return LN10 * jnp.exp(LN10 * log10_density - jnp.exp(LN10 * scaled))


def _pair_norm(p: Parameters) -> Array:
    return p.f0 * (1 + p.gamma_f) / (1 - power(SMALLEST_RATIO, 1 + p.gamma_f))


def pair_fraction(p: Parameters, log10_mass: Array, ratio: Array, redshift: Array) -> Array:
    """The share of galaxies with a lighter companion, per unit of their mass ratio. Eq. 12."""
    exponent = LN10 * p.alpha_f * (log10_mass - 11) + p.gamma_f * log(ratio)
    return _pair_norm(p) * jnp.exp(exponent + p.beta_f * log(1 + redshift))


def merger_time(p: Parameters, log10_mass: Array, ratio: Array, redshift: Array) -> Array:
    """From a pair of galaxies seen at `redshift` to the merger of their black holes. Eq. 16."""
    exponent = p.alpha_tau * (LN10 * log10_mass - math.log(0.4e11 / 0.7))
    exponent += p.gamma_tau * log(ratio)
    return p.tau0 * jnp.exp(exponent + p.beta_tau * log(1 + redshift))


def bulge_mass(p: Parameters, log10_mass: Array) -> Array:
    """log10 of a galaxy's bulge mass. Eq. 19."""
    # Below 0.02 the second term is under 1e-70, so this is the equation's constant branch.
    x = jnp.where(log10_mass > 10.02, log10_mass - 10, 0.02)
    return log10_mass + log(0.615 + jnp.sqrt(6.9 / x**3) * jnp.exp(-3.45 / x)) / LN10


def black_hole_mass(p: Parameters, log10_bulge: Array) -> Array:
    """log10 of the median black-hole mass in a bulge. It scatters by `epsilon` decades. Eq. 20."""
    return p.log10_mstar + p.alpha_star * (log10_bulge - 11)


def transition_frequency(p: Parameters, log10_chirp: Array) -> Array:
    """The orbital frequency at which gravitational waves take over from stellar hardening. Eq. 2.

    The stars follow a Dehnen profile of slope 1, at the radius that holds twice the binary's mass.
    """
    total = LN10 * (log10_chirp - 9) + math.log(2.5)  # ln of the mass over 1e9
    bulge = math.log(184) + 0.862 * total
    radius = math.log(239 * (math.sqrt(2) - 1)) + 0.596 * bulge  # pc
    density = math.log(1e9 / (2 * math.pi * math.sqrt(2))) + 1.5 * bulge - 3 * radius - total / 2
    dispersion = math.log(261) + 0.228 * total  # km/s
    enhancement = (1 + 73 / 24 * p.e0**2 + 37 / 96 * p.e0**4) / (1 - p.e0**2) ** 3.5
    hardening = LN10 * p.log10_zeta0 + density - dispersion - jnp.log(enhancement / 2)
    return 0.356e-9 * jnp.exp(0.3 * hardening - 0.4 * LN10 * (log10_chirp - 9))


def _peak_factor(e: Any) -> Any:
    return (e ** (12 / 19) / (1 - e**2) * (1 + 121 / 304 * e**2) ** (870 / 2299)) ** 1.5


@elementwise
def _reference_spectrum(log_u: Array) -> Array:
    """`h_c^2` of the reference binary, at a frequency of `u` times 10 nHz."""
    u = jnp.exp(log_u)
    return (
        7.27e-14 * jnp.exp(0.254 * log_u - 0.807 * u)
        + 1.853e-12 * jnp.exp(1.77 * log_u - 3.7 * u)
        + 1.2e-13 * jnp.exp(-0.676 * log_u - 0.6 / u)
    ) ** 2


def eccentric_spectrum(
    p: Parameters, log10_chirp: Array, transition: Array, frequency: Array
) -> Array:
    """`h_c^2` from one merger in each Mpc^3, at a redshift of 0. Eq. 1.

    It shifts the fitted spectrum of one reference binary, which is good to 5%.
    """
    shift = transition * _peak_factor(p.e0) / (1e-10 * _peak_factor(0.9))
    log_shift, mass = log(shift), LN10 * log10_chirp - math.log(4.16e8)
    scale = jnp.exp((5 * mass - 4 * log_shift + math.log(1.02)) / 3)
    return scale * _reference_spectrum(log(frequency / 1e-8) - log_shift)


def circular_spectrum(
    p: Parameters, log10_chirp: Array, transition: Array, frequency: Array
) -> Array:
    """The same for circular orbits that only gravitational waves shrink (Phinney 2001)."""
    volume = (MPC / LIGHT) ** 3
    mass = power(SOLAR_TIME, 5 / 3) * jnp.exp(5 / 3 * LN10 * log10_chirp)
    return 4 / (3 * math.pi ** (1 / 3) * volume) * mass * power(frequency, -4 / 3)


def effective_rate(p: Parameters) -> Array:
    """`n_eff`, the scale of the galaxy merger rate, per Mpc^3 and Gyr. Eq. 18."""
    exponent = p.phi0 + (11 - p.log10_m0) * (1 + p.alpha_tau - p.alpha_f)
    return jnp.exp(LN10 * exponent) * _pair_norm(p) / p.tau0 * power(0.4 / 0.7, p.alpha_tau)


class Physics(NamedTuple):
    """The model's relations. Replace any with a JAX function of the same arguments.

    The age of the universe plus `merger_time` must be convex in `ln(1 + redshift)`, as it is for
    any sum of power laws.
    """

    mass_function: Callable[..., Array] = mass_function
    pair_fraction: Callable[..., Array] = pair_fraction
    merger_time: Callable[..., Array] = merger_time
    bulge_mass: Callable[..., Array] = bulge_mass
    black_hole_mass: Callable[..., Array] = black_hole_mass
    transition_frequency: Callable[..., Array] = transition_frequency
    spectrum: Callable[..., Array] = eccentric_spectrum
