"""The null of uncorrelated data whose noise is known: simulated, and as its exact distribution.

With the noise known, the Bayes factor is a likelihood ratio, and both statistics are quadratic in
the data. Each data set takes its noise from one of some draws of the uncorrelated model.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxpta.devices import over_rows
from jaxpta.inference.ratios import PROBES, Ratios, every_pair, solver_block
from jaxpta.inference.whitening import Whitened, Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.significance.chi_squared import ln_survival
from jaxpta.significance.families import Keys, wrapped

STATISTICS = ("ln_bf", "os_snr")
# Modes beyond the strongest so many, or beyond these columns, count as one normal variable.
_MOST_MODES, _MOST_COLUMNS = 1536, 128
# The curve of a tail has this many points, and ends at this many standard deviations.
_CURVE_POINTS, _CURVE_END = 24, 6.0


def _statistics(draw: Whitened, cross: Array, tolerance: float) -> Callable[[Array], Array]:
    true, trace = Template(cross), (cross**2 * draw.pair_weights).sum()

    def simulate(keys: Array) -> Array:
        x = jax.vmap(lambda key: draw.modes.noise(wrapped(key)))(keys)
        snr = (true.apply(x) * x).sum((1, 2)) / jnp.sqrt(2 * trace)
        return jnp.stack([draw.modes.quadratic_gains(true, tolerance, x), snr], axis=-1)

    return simulate


class Simulator:
    """Both `STATISTICS` of the data set that each key stands for, up to `size` at a time."""

    def __init__(self, whiten: Whitener, draws: np.ndarray, size: int):
        self._cross, self._size = np.asarray(whiten.model.cross[0]), size
        self._block = solver_block(whiten.model, size)
        probes = Template(np.array([self._cross] * PROBES))
        ratios = Ratios.calibrate(whiten, np.resize(draws, (PROBES, draws.shape[1])), probes, True)
        # A probe's data may be quieter than a simulation's, and the tail is what counts here.
        self._draws, self._tolerance = list(map(whiten, draws)), ratios.tolerance / 5
        pairs = every_pair(np.arange(len(draws)), np.zeros(1, int))
        self._log_dets = ratios.table(draws, probes, log_dets=pairs)[1][0]

    def __call__(self, keys: Keys) -> Float[np.ndarray, "key 2"]:
        found = np.empty((len(keys), 2))
        for index, (draw, log_det) in enumerate(zip(self._draws, self._log_dets, strict=True)):
            if len(rows := np.flatnonzero(keys[:, 0] % len(self._draws) == index)):
                shared = draw, self._cross, self._tolerance
                gains, snr = over_rows(_statistics, shared, keys[rows], self._size, self._block).T
                found[rows] = np.column_stack([(gains - log_det) / 2, snr])
        return found


@jax.jit
def _information(draw: Whitened) -> Array:
    return draw.modes.information(_MOST_COLUMNS)[..., :_MOST_COLUMNS]


class Quadratic(NamedTuple):
    """`offset + sum(weights * z^2)`, plus a normal variable of this `variance`."""

    offset: float
    weights: np.ndarray
    variance: float

    def ln_survival(self, value: float) -> float:
        return ln_survival(value - self.offset, self.weights, self.variance)


def exact_nulls(draw: Whitened, cross: np.ndarray) -> dict[str, Quadratic]:
    """The distribution of each of `STATISTICS`, from the eigenvalues of `M`."""
    strengths, directions = np.linalg.eigh(np.asarray(_information(draw)))
    order = np.argsort(-strengths, axis=None)[:_MOST_MODES]
    order = order[strengths.flat[order] > 1e-12 * strengths.max()]
    pulsars, modes = np.unravel_index(order, strengths.shape)
    rows = directions[pulsars, :, modes] * np.sqrt(strengths[pulsars, modes, None])
    values = np.linalg.eigvalsh((rows @ rows.T) * cross[np.ix_(pulsars, pulsars)])
    trace = float((cross**2 * np.asarray(draw.pair_weights)).sum())
    rest = max(trace - values @ values, 0.0)
    return {
        "ln_bf": Quadratic(
            -np.log1p(values).sum() / 2 - rest / 4, values / (2 + 2 * values), rest / 2
        ),
        "os_snr": Quadratic(0.0, values / np.sqrt(2 * trace), rest / trace),
    }


class Tail(NamedTuple):
    """The chance to exceed the observed value, its error from the finite number of noise draws, and
    that chance as a curve: ln p at rising `values`."""

    p_value: float
    error: float
    values: np.ndarray
    ln_p: np.ndarray


def tail(nulls: Sequence[Quadratic], observed: float) -> Tail:
    """Of the even mixture of `nulls`."""
    means = np.array([null.offset + null.weights.sum() for null in nulls])
    spreads = np.sqrt([2 * null.weights @ null.weights + null.variance for null in nulls])
    low, high = np.median(means - 2 * spreads), (means + _CURVE_END * spreads).max()
    values = np.linspace(low, high, _CURVE_POINTS)
    table = np.array([list(map(null.ln_survival, [observed, *values])) for null in nulls])
    ln_p = scipy.special.logsumexp(table, axis=0) - np.log(len(nulls))
    error = np.exp(table[:, 0]).std() / np.sqrt(max(1, len(nulls) - 1))
    return Tail(float(np.exp(ln_p[0])), float(error), values, ln_p[1:])
