"""A rough `ln det(I + M)` that is linear in a draw's pair weights `w = tr(W_a W_b)`.

If every pulsar's `W` were a multiple of one projection, of rank `n`, the log-determinant would be
`n ln det(I + G * T)`, with `T = sqrt(w / n)` and `*` elementwise. We take its slopes in `w` at
typical draws. Times -2, as here, they tend to `G * G` for a weak process, which gives `tr M^2`.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jaxpta.inference.whitening import Whitened
from jaxpta.running import parallel_map

_SKIES_AT_ONCE = 128


def couplings(draws: Sequence[Whitened]) -> Float[np.ndarray, "pulsar pulsar"]:
    """`T` at the mean of these draws."""
    weights = np.mean([draw.pair_weights for draw in draws], axis=0).clip(1e-60)
    trace = np.mean([np.sum(np.asarray(draw.modes.diagonal())) for draw in draws])
    # The rank of the pulsars' sum. No `W` exceeds the identity, and so neither may its stand-in.
    rank = max(trace**2 / weights.sum(), weights.max(), 1.0)
    return np.sqrt(weights / rank)


def slopes(crosses: Float[np.ndarray, "sky pulsar pulsar"], typical: np.ndarray) -> np.ndarray:
    """For each sky's `G`, at these `typical` couplings."""

    def of(some: np.ndarray) -> np.ndarray:
        identity = np.eye(len(typical))
        return some * (identity - np.linalg.inv(identity + some * typical)) / typical

    parts = np.array_split(crosses, -(-len(crosses) // _SKIES_AT_ONCE))
    return np.concatenate(parallel_map(of, parts))
