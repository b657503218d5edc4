"""ln L with cross terms minus ln L without, over many draws, at a checked accuracy.

The ratio is `(gain - ln det(I + M)) / 2`. The gain comes from conjugate gradients. The determinant
is exact on the strongest modes, and the weak ones add their second-order term `-tr M^2 / 2`, times
a constant. Exact values choose the number of modes, fit the constant and measure what is left.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.likelihood import Model
from jaxpta.likelihood.modes import Modes
from jaxpta.linalg import quadratic_and_log_det
from jaxpta.running import parallel_map

# Both in ln L: the bound on the error of the gain, and the rms error allowed to the determinant.
_GAIN_TOLERANCE = 0.005
_DETERMINANT_TOLERANCE = 0.01
PROBES = 12
_MODE_STEP = 64


class Whitened(NamedTuple):
    """One draw's modes, scaled to its common process, and their pair weights."""

    modes: Modes
    pair_weights: Float[Array, "pulsar pulsar"]


@jax.jit
def whiten(model: Model, values: Float[Array, " parameter"]) -> Whitened:
    """All that any sky needs of one draw, for a model of one common process."""
    (variances,) = model.common_variances(values)
    modes = model.whiten(values)[1].scaled(variances)
    return Whitened(modes, modes.pair_weights())


@jax.jit
def gains_and_traces(draw: Whitened, crosses: Float[Array, "sky pulsar pulsar"]) -> Array:
    """For each sky, the gain in the quadratic term, and `tr M^2`."""
    # Hellings-Downs keeps the eigenvalues of I + M above 1/2, so this bounds the error in ln L.
    gains = draw.modes.quadratic_gains(crosses, _GAIN_TOLERANCE)
    return jnp.stack([gains, (crosses**2 * draw.pair_weights).sum((1, 2))])


@partial(jax.jit, static_argnames="count")
def _log_det(draw: Whitened, cross: Array, tail_factor: float, count: int) -> Float[Array, ""]:
    coupling = draw.modes.coupling(cross, draw.modes.strongest(count))
    tail = (cross**2 * draw.pair_weights).sum() - jnp.vdot(coupling, coupling)
    return quadratic_and_log_det(coupling, jnp.zeros(count))[1] - tail_factor * tail / 2


@partial(jax.jit, static_argnames="count")
def _leading_terms(draw: Whitened, cross: Array, count: int) -> Float[Array, "2 count"]:
    """`ln det(I + M)` and `tr M^2` on the 1, 2, ... `count` strongest modes."""
    coupling = draw.modes.coupling(cross, draw.modes.strongest(count))[:-1, :-1]
    pivots = jnp.diagonal(jnp.linalg.cholesky(coupling + jnp.eye(count), symmetrize_input=False))
    return 2 * jnp.stack([jnp.log(pivots), (jnp.tril(coupling) ** 2).sum(-1)]).cumsum(-1)


class Ratios(NamedTuple):
    """The calibrated approximation for one family of skies. `error` is its rms error in ln L."""

    model: Model
    strong_modes: int
    tail_factor: float
    error: float

    @classmethod
    def calibrate(cls, model: Model, draws: np.ndarray, crosses: np.ndarray) -> "Ratios":
        """Take the fewest modes that reproduce exact values on these pairs of a draw and a sky."""
        total = len(model.kernel.live)
        probes = parallel_map(
            lambda pair: _leading_terms(whiten(model, pair[0]), pair[1], total),
            zip(draws, crosses, strict=True),
        )
        log_dets, traces = np.array(probes).swapaxes(0, 1)
        for count in range(_MODE_STEP, total, _MODE_STEP):
            missing = log_dets[:, -1] - log_dets[:, count - 1]
            tail = (traces[:, count - 1] - traces[:, -1]) / 2
            factor = missing @ tail / max(tail @ tail, 1e-300)
            error = np.linalg.norm(missing - factor * tail) / 2 / np.sqrt(len(tail) - 1)
            # Where the weak modes are a large part, a dozen probes say too little about them.
            if error < _DETERMINANT_TOLERANCE and np.abs(missing).max() < 1.5:
                return cls(model, count, float(factor), float(np.hypot(error, _GAIN_TOLERANCE)))
        return cls(model, total, 0.0, _GAIN_TOLERANCE)

    def log_det(self, draw: Whitened, cross: Float[Array, "pulsar pulsar"]) -> Float[Array, ""]:
        """`ln det(I + M)`."""
        return _log_det(draw, cross, self.tail_factor, self.strong_modes)

    def __call__(self, draws: np.ndarray, crosses: np.ndarray) -> Float[np.ndarray, "*draw sky"]:
        """The log-likelihood ratio of each draw under each of a few skies."""
        skies = jax.device_put(list(crosses))

        def one(values: np.ndarray) -> list[float]:
            draw = whiten(self.model, values)
            terms = [(gains_and_traces(draw, sky[None]), self.log_det(draw, sky)) for sky in skies]
            return [(gain[0, 0] - log_det) / 2 for gain, log_det in jax.device_get(terms)]

        flat = parallel_map(one, draws.reshape(-1, draws.shape[-1]))
        return np.reshape(flat, (*draws.shape[:-1], len(crosses)))
