"""The flat universe of Chen, Sesana & Conselice (2019). Times are in Gyr, and lengths in Mpc."""

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array

from jaxpta.elementary import log, power
from jaxpta.spectra import YEAR

GYR = 1e9 * YEAR  # s
MPC = 3.0856775814913673e19  # km
LIGHT = 299792.458  # km/s
SOLAR_TIME = 4.925490947641267e-6  # G Msun / c^3, in s

_HUBBLE, _MATTER, _VACUUM = 70.0, 0.3, 0.7
HUBBLE_TIME = MPC / _HUBBLE / GYR
_VACUUM_TIME = 2 * HUBBLE_TIME / (3 * math.sqrt(_VACUUM))


def expansion(redshift: ArrayLike) -> Array:
    """`E(z) = H(z) / H0`."""
    return jnp.sqrt(_MATTER * (1 + redshift) ** 3 + _VACUUM)


def time_per_redshift(redshift: ArrayLike) -> Array:
    """`|dt/dz|`."""
    return HUBBLE_TIME / (expansion(redshift) * (1 + redshift))


def age(redshift: ArrayLike) -> Array:
    """The age of the universe."""
    rate, limit = expansion(redshift), math.sqrt(_VACUUM)
    return _VACUUM_TIME / 2 * log((rate + limit) / (rate - limit))


def redshift_at(time: ArrayLike) -> Array:
    """The inverse of `age`."""
    growth = jnp.exp(time / _VACUUM_TIME)
    return power(math.sqrt(_MATTER / _VACUUM) * (growth - 1 / growth) / 2, -2 / 3) - 1


def time_to_merger(chirp_mass: Any, frequency: Any) -> Any:
    """Seconds until gravitational waves at `frequency` merge a circular binary, in its frame."""
    return 5 / 256 * (SOLAR_TIME * chirp_mass) ** (-5 / 3) * (math.pi * frequency) ** (-8 / 3)


def comoving_distance(redshift: Array, count: int = 5) -> Array:
    """By `count` nodes of quadrature. Five are good to 1e-7 up to a redshift of 1.5."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    pairs = zip((nodes + 1) / 2, weights / 2, strict=True)
    return LIGHT / _HUBBLE * redshift * sum(w / expansion(x * redshift) for x, w in pairs)


def volume_per_time(redshift: Array) -> Array:
    """`dVc/dz` over `|dt/dz|`, in Mpc^3 per second."""
    return 4 * math.pi * LIGHT / MPC * comoving_distance(redshift) ** 2 * (1 + redshift)
