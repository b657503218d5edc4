"""ln L with cross terms minus ln L without, over many draws, at a checked accuracy.

The ratio is `(gain - ln det(I + M)) / 2`. The gain comes from conjugate gradients. The determinant
is exact on the strongest modes, and the weak ones add their second-order term `-tr M^2 / 2`, times
a constant. Where too many modes are strong, it is taken column by column instead. Exact values make
these choices, fit the constant, and measure the error that is left. The eigenvalues of `I + M` lie
near one, so large arrays use float32 for both terms, unless the exact values say otherwise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta import devices
from jaxpta.devices import Tree, at_once, over_rows, replicated
from jaxpta.likelihood import Model
from jaxpta.likelihood.binned import TRUNCATION_ERROR, useful_bins
from jaxpta.likelihood.columns import log_det_by_column
from jaxpta.likelihood.modes import DenseModes, Modes, Template
from jaxpta.running import parallel_map, worker_jit

PROBES = 12
_BLOCK = 16
# The rms errors in ln L that the two terms may have.
_GAIN_ERROR, _DETERMINANT_ERROR = 0.005, 0.01
_TOLERANCES = (0.2, 0.05, 0.01, 1e-3, 1e-8)
_MODE_STEP = 64
# With fewer modes, float32 saves less than its compilation costs.
_FEWEST_MODES_FOR_SINGLE = 256
# With more strong modes than this and a sixth of all, a determinant by column is the faster.
_MOST_STRONG_MODES = 300
# For whitened draws on a CPU. On a GPU they get a quarter of its memory.
_CACHE_BYTES = 2**30


class Whitened(NamedTuple):
    """One draw's modes, scaled to its common process, and their pair weights."""

    modes: Modes
    pair_weights: Float[Array, "pulsar pulsar"]


def whiten(model: Model, values: Float[Array, " parameter"], bins: int) -> Whitened:
    """All that any sky needs of one draw, for the first common process on its lowest `bins`."""
    variances = model.common_variances(values)[0]
    modes = model.whiten(values)[1].scaled(variances[: 2 * bins])
    return Whitened(modes, modes.pair_weights())


_whiten = worker_jit(whiten, static_argnames="bins")


@jax.jit
def _common_shares(model: Model, values: Float[Array, " parameter"]) -> Float[Array, "pulsar bin"]:
    (variances,) = model.common_variances(values)
    return variances[::2] / model.variances(values)[:, : model.common_bins]


class Whitener:
    """`whiten` for one model, remembering the first draws that it sees while there is room.

    Of evenly sampled data it keeps the bins that matter, at an rms `error` in ln L.
    """

    def __init__(self, model: Model):
        self.model, self.error = model, TRUNCATION_ERROR * model.binned
        self._known: dict[bytes, Whitened] = {}
        self._room = (devices.memory() or 4 * _CACHE_BYTES) // 4

    def bins(self, values: np.ndarray) -> int:
        """The number of bins that matter at this draw."""
        if not self.model.binned:
            return self.model.common_bins
        return useful_bins(np.asarray(_common_shares(self.model, values)))

    def on(self, bins: int, values: np.ndarray) -> Whitened:
        """On so many bins, and not remembered."""
        return _whiten(self.model, values, bins)

    def __call__(self, values: np.ndarray) -> Whitened:
        if (draw := self._known.get(values.tobytes())) is None:
            draw = self.on(self.bins(values), values)
            if self._room > 0:
                self._room -= sum(leaf.nbytes for leaf in jax.tree.leaves(draw))
                self._known[values.tobytes()] = draw
        return draw


def solver_block(model: Model, capacity: int) -> int:
    """How many of up to `capacity` systems the conjugate gradients should take at once."""
    pulsars, columns = len(model.pulsars), 2 * model.common_bins
    return at_once(_BLOCK, 8 * pulsars * (2 * pulsars + 12 * columns), min(capacity, 1024))


def _rounded(tree: Tree, single: bool) -> Tree:
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32), tree) if single else tree


def _gains(
    draw: Whitened, skies: Template, tolerance: float, single: bool
) -> Callable[[Array], Array]:
    draw = _rounded(draw, single)

    def terms(chosen: Array) -> Array:
        block = _rounded(skies.pick(chosen), single)
        traces = (block.cross**2 * draw.pair_weights).sum((1, 2))
        return jnp.stack([draw.modes.quadratic_gains(block, tolerance), traces], axis=-1)

    return terms


def _log_dets(
    draw: Whitened, skies: Template, tail_factor: float, modes: int | None, single: bool
) -> Callable[[Array], Array]:
    """On so many strong `modes`, or without any, by column."""
    draw = _rounded(draw, single)
    determinant = None if modes is None else draw.modes.determinants(modes, draw.pair_weights)

    def log_det(chosen: Array) -> Array:
        sky = _rounded(skies.pick(chosen), single)
        if determinant is None:
            return log_det_by_column(cast(DenseModes, draw.modes).turned(sky).response, sky.cross)
        strong, tail = determinant(sky)
        return strong - tail_factor * tail / 2

    return lambda chosen: jax.vmap(log_det)(chosen) if len(chosen) > 1 else log_det(*chosen)[None]


@partial(worker_jit, static_argnames="count")
def _leading_terms(modes: DenseModes, sky: Template, count: int) -> Float[Array, "2 count"]:
    """`ln det(I + M)` and `tr M^2` on the 1, 2, 3... strongest modes."""
    coupling = modes.turned(sky).coupling(jnp.asarray(sky.cross), modes.strongest(count))[:-1, :-1]
    pivots = jnp.diagonal(jnp.linalg.cholesky(coupling + jnp.eye(count), symmetrize_input=False))
    return 2 * jnp.stack([jnp.log(pivots), (jnp.tril(coupling) ** 2).sum(-1)]).cumsum(-1)


def _fewest_modes(log_dets: np.ndarray, traces: np.ndarray) -> tuple[int, float, float]:
    """From each probe's `_leading_terms`: the strong modes, the tail's factor, and the error."""
    total = log_dets.shape[1]
    for modes in range(_MODE_STEP, total, _MODE_STEP):
        missing = log_dets[:, -1] - log_dets[:, modes - 1]
        tail = (traces[:, modes - 1] - traces[:, -1]) / 2
        factor = float(missing @ tail / max(tail @ tail, 1e-300))
        error = float(np.linalg.norm(missing - factor * tail) / 2 / np.sqrt(len(tail) - 1))
        # Where the weak modes are a large part, a dozen probes say too little about them.
        if error < _DETERMINANT_ERROR and np.abs(missing).max() < 1.5:
            return modes, factor, error
    return total, 0.0, 0.0


class Ratios(NamedTuple):
    """The calibrated approximation for one family of skies. `error` is its rms error in ln L.

    Without `strong_modes`, determinants are taken by column.
    """

    whiten: Whitener
    tolerance: float
    strong_modes: int | None
    tail_factor: float
    error: float
    single: bool = False

    @classmethod
    def calibrate(
        cls, whiten: Whitener, draws: np.ndarray, skies: Template, many_skies: bool = False
    ) -> "Ratios":
        """Take the cheapest settings that give exact values on these pairs of draw and sky.

        A loose tolerance biases ln BF by about 0.004. Only `many_skies` save enough to be worth it.
        """
        skies, tolerances = jax.device_get(skies), _TOLERANCES if many_skies else _TOLERANCES[-2:]
        total, only = whiten.model.kernel.dense_modes, np.zeros(1, dtype=int)
        settings = [(at, total >= _FEWEST_MODES_FOR_SINGLE) for at in tolerances[:-1]]
        settings.append((tolerances[-1], False))

        def probe_gains(index: int) -> list[np.ndarray]:
            draw, sky = whiten(draws[index]), skies.pick(only + index)
            return [over_rows(_gains, (draw, sky, at), only, 1, 1, (s,)) for at, s in settings]

        def probe_determinant(index: int) -> Array:
            return _leading_terms(whiten(draws[index]).modes, skies.pick(index), total)

        gains = np.array(parallel_map(probe_gains, range(len(draws))))[:, :, 0, 0]
        gain_errors = np.sqrt(np.mean((gains - gains[:, -1:]) ** 2, axis=0)) / 2
        loosest = int(np.argmax(gain_errors < _GAIN_ERROR))
        error = float(np.hypot(gain_errors[loosest], whiten.error))
        tolerance, single = settings[loosest]
        exact = cls(whiten, tolerance, total, 0.0, error, single)
        if total <= _MODE_STEP:
            return exact
        terms = np.array(parallel_map(probe_determinant, range(len(draws))))
        log_dets, traces = terms.swapaxes(0, 1)
        modes, factor, added = _fewest_modes(log_dets, traces)
        chosen = exact._replace(strong_modes=modes, tail_factor=factor)
        if modes > _MOST_STRONG_MODES + total / 6:
            by_column = exact._replace(strong_modes=None)

            def probe_columns(index: int) -> float:
                return by_column.log_dets(whiten(draws[index]), skies.pick(only + index), only)[0]

            misses = np.array(parallel_map(probe_columns, range(len(draws)))) - log_dets[:, -1]
            if (missed := float(np.sqrt(np.mean(misses**2)) / 2)) < _DETERMINANT_ERROR:
                chosen, added = by_column, missed
        return chosen._replace(error=float(np.hypot(error, added)))

    def gains_and_traces(self, draw: Whitened, skies: Template, chosen: np.ndarray) -> np.ndarray:
        """The `chosen` skies' gain in the quadratic term, and `tr M^2` with no phase shifted."""
        shared, capacity = (draw, skies, self.tolerance), len(skies.cross)
        block = solver_block(self.whiten.model, capacity) if len(chosen) > _BLOCK // 4 else 1
        return over_rows(_gains, shared, chosen, capacity, block, (self.single,)).T

    def log_dets(self, draw: Whitened, skies: Template, chosen: np.ndarray) -> np.ndarray:
        """`ln det(I + M)` of the `chosen` skies."""
        shared, static = (draw, skies, self.tail_factor), (self.strong_modes, self.single)
        model = self.whiten.model
        numbers = max(
            (self.strong_modes or 0) ** 2, len(model.pulsars) ** 2 * 2 * model.common_bins
        )
        block = at_once(1, 32 * numbers, min(len(skies.cross), 32))
        return over_rows(_log_dets, shared, chosen, len(skies.cross), block, static)

    def __call__(self, draws: np.ndarray, skies: Template) -> Float[np.ndarray, "*draw sky"]:
        """The log-likelihood ratio of each draw under each sky."""
        chosen = np.arange(len(skies.cross))
        skies = replicated(skies, len(chosen))

        def one(values: np.ndarray) -> np.ndarray:
            draw = self.whiten(values)
            gains = self.gains_and_traces(draw, skies, chosen)[0]
            return (gains - self.log_dets(draw, skies, chosen)) / 2

        flat = parallel_map(one, draws.reshape(-1, draws.shape[-1]))
        return np.reshape(flat, (*draws.shape[:-1], len(chosen)))
