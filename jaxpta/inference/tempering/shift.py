"""Cornish & Sampson's (2016) move of power between the background and the pulsars' red noise."""

import math

import jax
import jax.numpy as jnp
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jaxtyping import Array, Int, PRNGKeyArray

from jaxpta.errors import InputError
from jaxpta.inference.tempering.algorithm import Jump, Position
from jaxpta.likelihood import Model

# In log10_A: the paper's 0.5, taken as decades of power.
_WIDTH = 0.25


def power_shift(model: Model, name: str = "gw") -> Jump:
    """A jump for `temper`. The process `name` takes the mean power of the pulsars' red noise,
    within half a decade, while each of those takes a small step."""
    index = {parameter: place for place, parameter in enumerate(model.names)}
    red = [index[key] for psr in model.pulsars if (key := f"{psr}_red_noise_log10_A") in index]
    if not red or f"{name}_log10_A" not in index:
        raise InputError(f"power_shift needs {name}_log10_A and a red-noise amplitude to be free.")
    return Partial(_shift, jnp.array(index[f"{name}_log10_A"]), jnp.array(red))


def _shift(
    common: Int[Array, ""], red: Int[Array, " pulsar"], key: PRNGKeyArray, theta: Position
) -> tuple[Position, Array]:
    def level(theta: Position) -> Array:
        return jax.nn.logsumexp(math.log(100) * theta[red], b=1 / len(red)) / math.log(100)

    steps = _WIDTH * jax.random.normal(key, (1 + len(red),))
    moved = theta.at[common].set(level(theta) + steps[0])
    moved = moved.at[red].add(steps[1:] / math.sqrt(len(red)))
    back = norm.logpdf(theta[common], level(moved), _WIDTH)
    return moved, back - norm.logpdf(steps[0], 0, _WIDTH)
