"""Climbing to a maximum with optax's L-BFGS, around a function that is compiled already."""

from collections.abc import Callable

import jax
import numpy as np
import optax
from jaxtyping import Array

_LBFGS = optax.scale_by_lbfgs(memory_size=20)
_update = jax.jit(_LBFGS.update)


def maximise(
    value_and_gradient: Callable[[np.ndarray], tuple[Array, Array]], start: np.ndarray, steps: int
) -> tuple[np.ndarray, float]:
    """The best point found in `steps`, and its value.

    The line search runs here: inside `jit`, it would compile the function twice more.
    """
    x, (value, gradient) = start, jax.device_get(value_and_gradient(start))
    state = fresh = _LBFGS.init(start)
    for _ in range(steps):
        restarted = state is fresh
        descent, state = _update(-gradient, state, x)
        direction = -np.asarray(descent)
        direction /= max(1.0, float(np.linalg.norm(direction)))
        rise = direction @ gradient
        for length in 0.3 ** np.arange(10 if rise > 0 else 0):
            trial = jax.device_get(value_and_gradient(x + length * direction))
            if trial[0] > value + 1e-4 * length * rise:
                x, (value, gradient) = x + length * direction, trial
                break
        else:
            if restarted:
                break
            state = fresh  # a kink, or negative curvature, has spoiled the memory
    return x, float(value)
