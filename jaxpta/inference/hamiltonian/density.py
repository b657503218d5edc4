"""Compiled calls of a log density."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxpta.running import parallel_map, worker_jit

Points = Float[np.ndarray, "draw dim"]
LogDensity = Callable[[Array], Array]
"""It must be a pytree, as `jax.tree_util.Partial` makes it, so that its data are arguments."""

_BATCH = 250


@jax.jit
def value_and_gradient(log_density: LogDensity, x: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(log_density)(x)


@worker_jit
def _batch(function: Callable[[Array], Any], points: Array) -> Any:
    return lax.map(function, points)


def at_each(function: Callable[[Array], Any], points: np.ndarray) -> Any:
    """A pytree function of points on the last axis, on all cores, in batches that compile once."""
    *shape, dimensions = points.shape
    count = points.size // dimensions
    batches = np.resize(points, (-(-count // _BATCH), _BATCH, dimensions))
    return jax.tree.map(
        lambda *parts: np.concatenate(parts)[:count].reshape(*shape, *parts[0].shape[1:]),
        *parallel_map(lambda batch: _batch(function, batch), batches),
    )
