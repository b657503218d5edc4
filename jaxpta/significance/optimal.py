"""The optimal statistic: at one point, and marginalised over draws of the noise."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.devices import rowwise
from jaxpta.errors import InputError
from jaxpta.inference.diagnostics import Estimate, chain_error
from jaxpta.inference.whitening import Whitened, Whitener, whiten
from jaxpta.likelihood import Model
from jaxpta.sky import hellings_downs_curve

_MOST_ANGLE_BINS = 15


class OptimalStatistic(NamedTuple):
    """The correlated power, in units of the common process's own, and its null error.

    Multiply both by `10 ** (2 * gw_log10_A)` for the usual estimate of `A^2`.
    """

    power: Float[Array, ""]
    sigma: Float[Array, ""]
    snr: Float[Array, ""]


class BinnedCorrelations(NamedTuple):
    """Pair correlations averaged in bins of angle (degrees), beside the Hellings-Downs average.

    `error` holds for uncorrelated pulsars, and includes the scatter over draws of the noise.
    """

    angle: np.ndarray
    correlation: np.ndarray
    error: np.ndarray
    expected: np.ndarray


class Sensitivity(NamedTuple):
    """Cornish & Sampson's integrals over frequency, in units of the common process's spectrum.

    `pair_weights` are those of the noise-weighted match, of `1 / (S_a S_b)` (eq. 7), and `pulsars`
    those of `1 / S_a` (eq. 8).
    """

    pair_weights: Float[Array | np.ndarray, "pulsar pulsar"]
    pulsars: Float[Array | np.ndarray, " pulsar"]

    @classmethod
    def of(cls, draw: Whitened) -> Sensitivity:
        return cls(draw.pair_weights, draw.modes.diagonal().sum(-1))

    @property
    def n_eff(self) -> Float[Array | np.ndarray, ""]:
        """The effective number of pulsars."""
        return self.pulsars.sum() / self.pulsars.max()


def _whitened(model: Model, theta: Float[Array, " free"]) -> Whitened:
    if len(model.cross) != 1 or model.cross[0] is None:
        raise InputError("This needs one correlated process, as in common=[Process('hd')].")
    return whiten(model, model.space.complete(theta), model.common_bins)


def _statistic(draw: Whitened, cross: Array) -> OptimalStatistic:
    signal, trace = (cross * draw.modes.pair_products()).sum(), (cross**2 * draw.pair_weights).sum()
    return OptimalStatistic(signal / trace, jnp.sqrt(2 / trace), signal / jnp.sqrt(2 * trace))


@jax.jit
def optimal_statistic(model: Model, theta: Float[Array, " free"]) -> OptimalStatistic:
    """The statistic for the pattern and spectrum of the model's one correlated process.

    Each pulsar's noise is the model at `theta` without cross terms.
    """
    return _statistic(_whitened(model, theta), jnp.asarray(model.cross[0]))


@jax.jit
def sensitivity(model: Model, theta: Float[Array, " free"]) -> Sensitivity:
    """To the model's one correlated process, with its timing models and the noise at `theta`."""
    return Sensitivity.of(_whitened(model, theta))


def angle_bins(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of pulsars, their cosines, and their bins, which hold equally many."""
    pairs = np.array(np.triu_indices(len(positions), 1))
    first, second = positions[pairs]
    cosines = (first * second).sum(-1).clip(-1, 1)
    count = int(np.clip(np.sqrt(len(cosines) / 3), 1, _MOST_ANGLE_BINS))
    return pairs, cosines, (-cosines).argsort().argsort() * count // len(cosines)


@rowwise
def _with_bins(draw: Whitened, cross: Array, pairs: Array, bins: Array) -> tuple[Array, Array]:
    terms = jnp.stack([draw.modes.pair_products(), draw.pair_weights])[:, pairs[0], pairs[1]]
    # A product, since a GPU's scattered sum adds in a different order each time.
    sums = jax.nn.one_hot(bins, _MOST_ANGLE_BINS, axis=0) @ terms.T
    return _statistic(draw, cross).snr, sums


def noise_marginalised(
    whitener: Whitener, positions: np.ndarray, draws: np.ndarray
) -> tuple[np.ndarray, Estimate, BinnedCorrelations]:
    """The S/N at each of the (chain, draw) `draws`, its mean, and the binned correlations."""
    pairs, cosines, bins = angle_bins(positions)
    geometry, flat = jax.device_put((whitener.model.cross[0], pairs, bins)), np.concatenate(draws)
    snr, sums = whitener.map(_with_bins, flat, *geometry)
    snr = snr.reshape(draws.shape[:2])

    # Draws count by their weight, so those with a vanishing common process do not swamp the rest.
    products, weights = sums[:, : bins.max() + 1].T
    correlation = products.sum(-1) / weights.sum(-1)
    scatter = ((products - correlation[:, None] * weights) ** 2 / weights).sum(-1) / weights.sum(-1)
    probes = flat[:: -(-len(flat) // 16)]
    typical = np.mean([whitener(values).pair_weights for values in probes], axis=0)[*pairs]

    def average(values: np.ndarray) -> np.ndarray:
        return np.bincount(bins, typical * values) / np.bincount(bins, typical)

    binned = BinnedCorrelations(
        angle=average(np.degrees(np.arccos(cosines))),
        correlation=correlation,
        error=np.sqrt(1 / weights.mean(-1) + scatter),
        expected=average(np.asarray(hellings_downs_curve(cosines))),
    )
    return snr, Estimate(float(snr.mean()), chain_error(snr)), binned
