"""Elementwise functions, in the forms that XLA compiles well for a CPU."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array

_ROOT_HALF = int(np.float64(math.sqrt(0.5)).view(np.int64))


@jax.custom_jvp
@jax.jit
def log(x: ArrayLike) -> Array:
    """`ln x` for a positive, finite `x`, to rounding; otherwise NaN.

    It is vectorised, where `jnp.log` calls the C library for each float64.
    """
    x = jnp.asarray(x, dtype=float)
    bits = lax.bitcast_convert_type(x, jnp.int64)
    exponent = (bits - _ROOT_HALF) >> 52
    mantissa = lax.bitcast_convert_type(bits - (exponent << 52), jnp.float64)
    square, series = ((mantissa - 1) / (mantissa + 1)) ** 2, jnp.zeros(())
    for order in range(19, 0, -2):
        series = series * square + 2 / order
    whole = math.log(2) * exponent.astype(jnp.int32).astype(float)
    # XLA repeats cheap operations in each of their users, but never a division.
    divisor = jnp.where((x > 0) & (x < jnp.inf), mantissa + 1, jnp.nan)
    return (whole * (mantissa + 1) + (mantissa - 1) * series) / divisor


log.defjvps(lambda tangent, _, x: tangent / x)


def cosine_and_sine(angle: Array) -> tuple[Array, Array]:
    """From one tangent. XLA would work out `jnp.cos` and `jnp.sin` again in each of their users."""
    half = jnp.tan(angle / 2)
    return (1 - half**2) / (1 + half**2), 2 * half / (1 + half**2)


def _fenced(x: Array) -> Array:
    """`x`. A large sum of it then goes to XLA's library alone, without the steps that made `x`,
    for each of whose constants the library wants a whole array."""
    return jnp.where(x == jnp.inf, jnp.inf, x)


def elementwise(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """The same function of one array. A gradient through it keeps one array, not one a step."""
    wrapped = jax.custom_jvp(function)

    @wrapped.defjvp
    def _(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
        pair = jax.jvp(function, primals, (jnp.ones_like(primals[0]),))
        value, slope = map(_fenced, pair)
        return value, slope * tangents[0]

    return wrapped


def power(base: ArrayLike, exponent: ArrayLike) -> Array:
    return jnp.exp(exponent * log(base))
