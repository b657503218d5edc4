"""ln L with cross terms minus ln L without, over many draws, at a checked accuracy.

The ratio is `(gain - ln det(I + M)) / 2`. The gain comes from conjugate gradients. The determinant
is exact on the strongest modes, and the weak ones add their second-order term `-tr M^2 / 2`, times
a constant. Where too many modes are strong, it is taken column by column instead. Exact values make
these choices, fit the constant, and measure the error that is left. The eigenvalues of `I + M` lie
near one, so large arrays use float32 for both terms, unless the exact values say otherwise.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpta.devices import at_once, batches, on_gpu, over_pairs, over_rows, replicated
from jaxpta.inference.whitening import Whitened, Whitener
from jaxpta.likelihood import Model
from jaxpta.likelihood.modes import DenseModes, Template
from jaxpta.running import parallel_map, worker_jit

PROBES = 12
_BLOCK = 16
# The rms errors in ln L that the two terms may have.
_GAIN_ERROR, _DETERMINANT_ERROR = 0.005, 0.01
_TOLERANCES = (0.2, 0.1, 0.05, 0.01, 1e-3, 1e-8)
_MODE_STEP = 64
# With fewer modes, float32 saves less than its compilation costs.
_FEWEST_MODES_FOR_SINGLE = 256
# With more strong modes than this and a sixth of all, a determinant by column is the faster.
_MOST_STRONG_MODES = 300
# For the exact determinants that are under way together. One of 200 pulsars takes a quarter.
_EXACT_BYTES = 2**32
# On a GPU: the skies that share a draw in one block, and the most blocks in one call.
_GPU_BLOCK, _MOST_BLOCKS = 32, 256

Pairs = Int[np.ndarray, "2 pair"]
"""Indices of draws, in rising order, and of skies."""
_NONE: Pairs = np.zeros((2, 0), int)


def every_pair(draws: np.ndarray, skies: np.ndarray) -> Pairs:
    return np.array([draws.repeat(len(skies)), np.tile(skies, len(draws))])


def _solver_bytes(model: Model) -> int:
    pulsars, columns = len(model.pulsars), 2 * model.common_bins
    return 8 * pulsars * (2 * pulsars + 12 * columns)


def solver_block(model: Model, capacity: int) -> int:
    """How many of up to `capacity` systems of one draw the conjugate gradients should take."""
    return at_once(_BLOCK, _solver_bytes(model), min(capacity, 1024))


def _rounded[Tree](tree: Tree, single: bool) -> Tree:
    return jax.tree.map(lambda leaf: leaf.astype(jnp.float32), tree) if single else tree


def _rough(draw: Whitened, skies: Template) -> Array:
    slopes = skies.cross**2 if skies.slopes is None else skies.slopes
    return (draw.pair_weights * slopes).sum((-2, -1))


def _gains(
    draw: Whitened, skies: Template, tolerance: float, single: bool
) -> Callable[[Array], Array]:
    draw = _rounded(draw, single)

    def terms(chosen: Array) -> Array:
        block = _rounded(skies.pick(chosen), single)
        return jnp.stack([draw.modes.quadratic_gains(block, tolerance), _rough(draw, block)], -1)

    return terms


def _log_dets(
    draw: Whitened, skies: Template, tail_factor: float, modes: int | None, single: bool
) -> Callable[[Array], Array]:
    """For a block of one sky."""
    draw = _rounded(draw, single)
    determinant = draw.modes.determinants(modes, draw.pair_weights)

    def terms(chosen: Array) -> Array:
        sky = _rounded(skies.pick(chosen[0]), single)
        strong, tail = determinant(sky)
        return jnp.stack([strong - tail_factor * tail / 2, _rough(draw, sky)])[None]

    return terms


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
    ) -> Ratios:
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
        most = max(1, _EXACT_BYTES // (32 * total**2))
        terms = np.array(parallel_map(probe_determinant, range(len(draws)), most))
        log_dets, traces = terms.swapaxes(0, 1)
        modes, factor, added = _fewest_modes(log_dets, traces)
        chosen = exact._replace(strong_modes=modes, tail_factor=factor)
        if modes > _MOST_STRONG_MODES + total / 6:
            by_column = exact._replace(strong_modes=None)

            pairs = np.tile(np.arange(len(draws)), (2, 1))
            misses = by_column.table(draws, skies, log_dets=pairs)[1][0] - log_dets[:, -1]
            if (missed := float(np.sqrt(np.mean(misses**2)) / 2)) < _DETERMINANT_ERROR:
                chosen, added = by_column, missed
        return chosen._replace(error=float(np.hypot(error, added)))

    def rounded(self, skies: Template) -> Template:
        """In the precision that will be used, which halves what each call must read."""
        return _rounded(jax.device_get(skies), self.single)

    def _gains(self, draw: Whitened, skies: Template, pairs: Pairs) -> np.ndarray:
        shared, static, capacity = (draw, skies, self.tolerance), (self.single,), len(skies.cross)
        if not on_gpu():
            # A large array's block must stay in cache, and its systems all wait for the slowest.
            block = _BLOCK // 4 if self.single else _BLOCK
            block = block if pairs.shape[1] > block // 4 else 1
            return over_rows(_gains, shared, pairs[1], capacity, block, static)
        model, block = self.whiten.model, min(capacity, _GPU_BLOCK)
        lanes = at_once(1, block * _solver_bytes(model) + model.working_bytes, _MOST_BLOCKS)
        return over_pairs(_gains, shared, pairs, (lanes, block), static)

    def _log_dets(self, draw: Whitened, skies: Template, pairs: Pairs) -> np.ndarray:
        shared, static = (draw, skies, self.tail_factor), (self.strong_modes, self.single)
        if not on_gpu():
            return over_rows(_log_dets, shared, pairs[1], len(skies.cross), 1, static)
        model = self.whiten.model
        by_column = len(model.pulsars) ** 2 * 2 * model.common_bins
        numbers = max((self.strong_modes or 0) ** 2, by_column)
        lanes = at_once(1, 24 * numbers + model.working_bytes, _MOST_BLOCKS // 2)
        return over_pairs(_log_dets, shared, pairs, (lanes, 1), static)

    def table(
        self, draws: np.ndarray, skies: Template, gains: Pairs = _NONE, log_dets: Pairs = _NONE
    ) -> list[Float[np.ndarray, "2 pair"]]:
        """The quadratic term's gain at some pairs, and `ln det(I + M)` at others.

        Under each is the sum that its sky's `slopes` give, or else `tr M^2` with no phase shifted.
        A draw is whitened once for both.
        """
        needed = np.union1d(gains[0], log_dets[0])
        found = [np.empty(gains.shape), np.empty(log_dets.shape)]
        kinds = list(zip((self._gains, self._log_dets), (gains, log_dets), found, strict=True))

        def part(batch: np.ndarray | int) -> None:
            draw, indices = self.whiten(draws[needed[batch]]), needed[np.atleast_1d(batch)]
            for kernel, pairs, values in kinds:
                start, end = np.searchsorted(pairs[0], [indices[0], indices[-1] + 1])
                if start < end:
                    owners, chosen = pairs[:, start:end]
                    own = np.array([np.searchsorted(indices, owners), chosen])
                    values[:, start:end] = kernel(draw, skies, own).T

        parallel_map(part, batches(len(needed), self.whiten.batch))
        return found

    def __call__(self, draws: np.ndarray, skies: Template) -> Float[np.ndarray, "*draw sky"]:
        """The log-likelihood ratio of each draw under each sky."""
        flat, count = draws.reshape(-1, draws.shape[-1]), len(skies.cross)
        pairs = every_pair(np.arange(len(flat)), np.arange(count))
        (gains, _), (log_dets, _) = self.table(flat, replicated(skies, count), pairs, pairs)
        return np.reshape((gains - log_dets) / 2, (*draws.shape[:-1], count))
