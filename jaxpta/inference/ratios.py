"""ln L with cross terms minus ln L without, over many draws, at a checked accuracy.

The ratio is `(gain - ln det(I + M)) / 2`. The gain comes from conjugate gradients. The determinant
is exact on the strongest modes, and the weak ones add their second-order term `-tr M^2 / 2`, times
a constant. Exact values choose the tolerance and the number of modes, fit the constant, and measure
the error that is left.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxpta.likelihood import Model
from jaxpta.likelihood.binned import TRUNCATION_ERROR, useful_bins
from jaxpta.likelihood.modes import DenseModes, Modes
from jaxpta.running import parallel_map

PROBES = 12
BLOCK = 16
# The rms errors in ln L that the two terms may have.
_GAIN_ERROR, _DETERMINANT_ERROR = 0.005, 0.01
_TOLERANCES = (0.2, 0.05, 0.01, 1e-3, 1e-8)
_MODE_STEP = 64
_CACHE_BYTES = 2**30


class Whitened(NamedTuple):
    """One draw's modes, scaled to its common process, and their pair weights."""

    modes: Modes
    pair_weights: Float[Array, "pulsar pulsar"]


@partial(jax.jit, static_argnames="bins")
def whiten(model: Model, values: Float[Array, " parameter"], bins: int) -> Whitened:
    """All that any sky needs of one draw, for one common process on its lowest `bins`."""
    (variances,) = model.common_variances(values)
    modes = model.whiten(values)[1].scaled(variances[: 2 * bins])
    return Whitened(modes, modes.pair_weights())


@jax.jit
def _common_shares(model: Model, values: Float[Array, " parameter"]) -> Float[Array, "pulsar bin"]:
    (variances,) = model.common_variances(values)
    return variances[::2] / model.variances(values)[:, : model.common_bins]


class Whitener:
    """`whiten` for one model, remembering the first draws that it sees, up to a gigabyte.

    Of evenly sampled data it keeps the bins that matter, at an rms `error` in ln L.
    """

    def __init__(self, model: Model):
        self.model, self.error = model, TRUNCATION_ERROR * model.binned
        self._known: dict[bytes, Whitened] = {}
        self._bytes = 0

    def __call__(self, values: np.ndarray) -> Whitened:
        if (draw := self._known.get(values.tobytes())) is None:
            bins = self.model.common_bins
            if self.model.binned:
                bins = useful_bins(np.asarray(_common_shares(self.model, values)))
            draw = whiten(self.model, values, bins)
            if self._bytes < _CACHE_BYTES:
                self._bytes += sum(leaf.nbytes for leaf in jax.tree.leaves(draw))
                self._known[values.tobytes()] = draw
        return draw


# The two programs below work on the first `count` of `chosen`, so one compilation serves any count.


@partial(jax.jit, static_argnames="block")
def _gains(
    draw: Whitened, crosses: Array, chosen: Array, count: int, tolerance: float, block: int
) -> Array:
    def fill(index: Array, terms: Array) -> Array:
        skies = crosses[lax.dynamic_slice_in_dim(chosen, index * block, block)]
        traces = (skies**2 * draw.pair_weights).sum((1, 2))
        found = jnp.stack([draw.modes.quadratic_gains(skies, tolerance), traces])
        return lax.dynamic_update_slice_in_dim(terms, found, index * block, axis=1)

    return lax.fori_loop(0, -(-count // block), fill, jnp.zeros((2, len(chosen))))


@partial(jax.jit, static_argnames="modes")
def _log_dets(
    draw: Whitened, crosses: Array, chosen: Array, count: int, tail_factor: float, modes: int
) -> Array:
    determinant = draw.modes.determinants(modes)

    def fill(index: Array, log_dets: Array) -> Array:
        cross = crosses[chosen[index]]
        strong, trace = determinant(cross)
        tail = (cross**2 * draw.pair_weights).sum() - trace
        return log_dets.at[index].set(strong - tail_factor * tail / 2)

    return lax.fori_loop(0, count, fill, jnp.zeros(len(chosen)))


@partial(jax.jit, static_argnames="count")
def _leading_terms(modes: DenseModes, cross: Array, count: int) -> Float[Array, "2 count"]:
    """`ln det(I + M)` and `tr M^2` on the 1, 2, 3... strongest modes."""
    coupling = modes.coupling(cross, modes.strongest(count))[:-1, :-1]
    pivots = jnp.diagonal(jnp.linalg.cholesky(coupling + jnp.eye(count), symmetrize_input=False))
    return 2 * jnp.stack([jnp.log(pivots), (jnp.tril(coupling) ** 2).sum(-1)]).cumsum(-1)


class Ratios(NamedTuple):
    """The calibrated approximation for one family of skies. `error` is its rms error in ln L."""

    whiten: Whitener
    tolerance: float
    strong_modes: int
    tail_factor: float
    error: float

    @classmethod
    def calibrate(
        cls, whiten: Whitener, draws: np.ndarray, crosses: np.ndarray, many_skies: bool = False
    ) -> "Ratios":
        """Take the cheapest settings that give exact values on these pairs of draw and sky.

        A loose tolerance biases ln BF by about 0.004. Only `many_skies` save enough to be worth it.
        """
        tolerances = _TOLERANCES if many_skies else _TOLERANCES[-2:]
        total, only = whiten.model.kernel.dense_modes, np.zeros(1, dtype=int)

        def probe_gains(index: int) -> list[Array]:
            draw, cross = whiten(draws[index]), crosses[index]
            return [_gains(draw, cross[None], only, 1, at, 1) for at in tolerances]

        def probe_determinant(index: int) -> Array:
            return _leading_terms(whiten(draws[index]).modes, crosses[index], total)

        gains = np.array(parallel_map(probe_gains, range(len(draws))))[:, :, 0, 0]
        gain_errors = np.sqrt(np.mean((gains - gains[:, -1:]) ** 2, axis=0)) / 2
        loosest = int(np.argmax(gain_errors < _GAIN_ERROR))
        error = float(np.hypot(gain_errors[loosest], whiten.error))
        exact = cls(whiten, tolerances[loosest], total, 0.0, error)
        if total <= _MODE_STEP:
            return exact
        terms = np.array(parallel_map(probe_determinant, range(len(draws))))
        log_dets, traces = terms.swapaxes(0, 1)
        for modes in range(_MODE_STEP, total, _MODE_STEP):
            missing = log_dets[:, -1] - log_dets[:, modes - 1]
            tail = (traces[:, modes - 1] - traces[:, -1]) / 2
            factor = float(missing @ tail / max(tail @ tail, 1e-300))
            error = float(np.linalg.norm(missing - factor * tail) / 2 / np.sqrt(len(tail) - 1))
            # Where the weak modes are a large part, a dozen probes say too little about them.
            if error < _DETERMINANT_ERROR and np.abs(missing).max() < 1.5:
                error = float(np.hypot(error, exact.error))
                return exact._replace(strong_modes=modes, tail_factor=factor, error=error)
        return exact

    def gains_and_traces(self, draw: Whitened, crosses: Array, chosen: np.ndarray) -> np.ndarray:
        """The gain in the quadratic term, and `tr M^2`, for the `chosen` among `crosses`."""
        block = BLOCK if len(crosses) >= BLOCK else 1
        padded = np.resize(chosen, -(-len(crosses) // block) * block)
        terms = _gains(draw, crosses, padded, len(chosen), self.tolerance, block)
        return np.asarray(terms)[:, : len(chosen)]

    def log_dets(self, draw: Whitened, crosses: Array, chosen: np.ndarray) -> np.ndarray:
        """`ln det(I + M)` for the `chosen` among `crosses`."""
        padded = np.resize(chosen, len(crosses))
        found = _log_dets(draw, crosses, padded, len(chosen), self.tail_factor, self.strong_modes)
        return np.asarray(found)[: len(chosen)]

    def __call__(self, draws: np.ndarray, crosses: np.ndarray) -> Float[np.ndarray, "*draw sky"]:
        """The log-likelihood ratio of each draw under each sky."""
        skies, chosen = jax.device_put(crosses), np.arange(len(crosses))

        def one(values: np.ndarray) -> np.ndarray:
            draw = self.whiten(values)
            gains = self.gains_and_traces(draw, skies, chosen)[0]
            return (gains - self.log_dets(draw, skies, chosen)) / 2

        flat = parallel_map(one, draws.reshape(-1, draws.shape[-1]))
        return np.reshape(flat, (*draws.shape[:-1], len(crosses)))
