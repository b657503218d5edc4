"""Skies chosen by their match: near the true one, or independent of it and of each other."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta import sky

_BATCH = 2000


def perturbed(positions: np.ndarray, angle: float, rng: np.random.Generator) -> np.ndarray:
    """Each pulsar moved by about `angle` radians along each axis of the sky."""
    moved = positions + angle * rng.normal(size=positions.shape)
    return moved / np.linalg.norm(moved, axis=-1, keepdims=True)


def _direction(positions: sky.Positions) -> Float[Array, " pair"]:
    """The product of two skies' directions is their `cross_match`."""
    pairs = sky.hellings_downs(positions)[np.triu_indices(len(positions), 1)]
    return pairs / jnp.linalg.norm(pairs)


@jax.jit
def _candidates(key: PRNGKeyArray, like: Array) -> tuple[sky.Positions, Array]:
    skies = sky.random_positions(key, _BATCH * len(like)).reshape(_BATCH, *like.shape)
    return skies, jax.vmap(_direction)(skies)


def independent_skies(
    positions: np.ndarray, rng: np.random.Generator, threshold: float = 0.0, tries: int = 200_000
) -> Float[np.ndarray, "sky pulsar 3"]:
    """Random skies, each kept if its signed `cross_match` with the true sky and with all those
    kept before is below `threshold`. Cornish & Sampson (2016), section V."""
    kept, directions = [], np.array([_direction(positions)])
    for seed in rng.integers(2**63, size=-(-tries // _BATCH)):
        skies, found = jax.device_get(_candidates(jax.random.key(seed), positions))
        free = (found @ directions.T < threshold).all(1)
        while free.any():
            kept.append(skies[first := free.argmax()])
            directions = np.vstack([directions, found[first]])
            free &= found @ found[first] < threshold
            free[first] = False
    return np.reshape(kept, (-1, *positions.shape))
