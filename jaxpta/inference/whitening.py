"""All that any sky needs of a draw of the uncorrelated model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float

from jaxpta.devices import at_once, map_rows, rowwise
from jaxpta.likelihood import Model
from jaxpta.likelihood.binned import TRUNCATION_ERROR, useful_bins
from jaxpta.likelihood.modes import Modes
from jaxpta.running import worker_jit

_CACHE_BYTES = 3 * 2**29
_MOST_AT_ONCE = 128


class Whitened(NamedTuple):
    """One draw's modes, scaled to its common process, and their pair weights."""

    modes: Modes
    pair_weights: Float[Array, "pulsar pulsar"]


def whiten(model: Model, values: Float[Array, " parameter"], bins: int) -> Whitened:
    """For the first common process, on its lowest `bins`."""
    variances = model.common_variances(values)[0]
    modes = model.whiten(values)[1].scaled(variances[: 2 * bins])
    return Whitened(modes, modes.pair_weights())


_whiten = worker_jit(whiten, static_argnames="bins")


@rowwise
def _whiten_stack(values: Array, model: Model) -> Whitened:
    return whiten(model, values, model.common_bins)


@jax.jit
def _common_shares(model: Model, values: Float[Array, " parameter"]) -> Float[Array, "pulsar bin"]:
    (variances,) = model.common_variances(values)
    return variances[::2] / model.variances(values)[:, : model.common_bins]


class Whitener:
    """`whiten` for one model, remembering the first draws that it sees, up to `room` bytes.

    Of evenly sampled data it keeps the bins that matter, at an rms `error` in ln L. On a GPU it
    also takes a stack of `batch` draws, which costs too little to be worth remembering.
    """

    def __init__(self, model: Model, room: int = _CACHE_BYTES):
        self.model, self.error = model, TRUNCATION_ERROR * model.binned
        self.batch = at_once(1, model.working_bytes, _MOST_AT_ONCE)
        self._known: dict[bytes, Whitened] = {}
        self._room = room

    def bins(self, values: np.ndarray) -> int:
        """The number of bins that matter at this draw."""
        if not self.model.binned:
            return self.model.common_bins
        return useful_bins(np.asarray(_common_shares(self.model, values)))

    def on(self, bins: int, values: np.ndarray) -> Whitened:
        """On so many bins, and not remembered."""
        return _whiten(self.model, values, bins)

    def __call__(self, values: np.ndarray) -> Whitened:
        if values.ndim > 1:
            return _whiten_stack(values, self.model)
        if (draw := self._known.get(values.tobytes())) is None:
            draw = self.on(self.bins(values), values)
            if self._room > 0:
                self._room -= sum(leaf.nbytes for leaf in jax.tree.leaves(draw))
                self._known[values.tobytes()] = draw
        return draw

    def map(self, function: Callable[..., Any], draws: np.ndarray, *shared: Any) -> Any:
        """A `rowwise` function of each whitened draw and the `shared` arguments, stacked."""
        return map_rows(lambda values: function(self(values), *shared), draws, self.batch)
