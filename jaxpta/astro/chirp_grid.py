"""The even grid of log10 chirp mass, and sums of normal densities on it."""

import math
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.astro.mergers import CHIRP_MASSES

_BLOCK = 8


def chirp_grid(count: int) -> tuple[np.ndarray, float]:
    """Points in whole blocks, one beyond each limit, and their spacing."""
    count = -(-count // _BLOCK) * _BLOCK
    step = (CHIRP_MASSES[1] - CHIRP_MASSES[0]) / (count - 3)
    return CHIRP_MASSES[0] + step * np.arange(-1, count - 1), step


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def normal_sums(
    count: int, means: Float[Array, " node"], width: Array, weights: Float[Array, "sum node"]
) -> Float[Array, "sum point"]:
    """Weighted sums of normal densities, at the points of `chirp_grid(count)`."""
    return _sums(chirp_grid(count)[0], means, width, weights)


def _sums(points: np.ndarray, means: Array, width: Array, weights: Array) -> Array:
    """A point is a block's centre plus an offset. A density is then a factor for the centre times
    one for the offset, so matrix products replace three quarters of the exponentials."""
    blocks = points.reshape(-1, _BLOCK) - points.mean()
    centres = blocks.mean(1, keepdims=True)
    offsets = (blocks - centres)[0]
    # XLA would work out the means again for each block, unless they end in a division by an array.
    scores = (means - points.mean()) / jnp.where(means < jnp.inf, width, 1.0)
    coarse = jnp.exp(-((centres / width - scores) ** 2) / 2)
    fine = jnp.exp(offsets[:, None] / width * scores)
    rest = jnp.exp(-offsets * (centres + offsets / 2) / width**2) / (math.sqrt(2 * math.pi) * width)
    rows = (weights[:, None] * coarse).reshape(-1, len(means))
    # One product of two matrices would wait on the thread pool for longer than it takes.
    sums = jnp.stack([rows @ column for column in fine], -1)
    return sums.reshape(len(weights), -1) * rest.ravel()


@normal_sums.defjvp
def _(count: int, primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """A derivative is a density times a quadratic in the point, so it is made of the same sums."""
    (means, width, weights), (d_means, d_width, d_weights) = primals, tangents
    points = chirp_grid(count)[0]
    sums = partial(_sums, points, means, width)
    value, stretch = sums(weights), d_width / width
    slope = weights * (d_means - stretch * means) / width**2
    level = d_weights - stretch * weights - slope * means
    tilt = slope - stretch * weights * means / width**2
    flat, tilted = jnp.split(sums(jnp.vstack([level, tilt])), 2)
    return value, flat + points * tilted + stretch * (points / width) ** 2 * value
