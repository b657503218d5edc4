"""Whether draws can be trusted: R-hat, effective sample size, and the tail of weights."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special
import scipy.stats
from numpyro import diagnostics

MAX_R_HAT = 1.01
MAX_PARETO_K = 0.7
# A few divergent trajectories cost nothing. More than this share show a region that chains avoid.
MOST_DIVERGENT = 0.005


class Estimate(NamedTuple):
    """A value and its standard error."""

    value: float
    error: float

    def plus(self, other: Estimate) -> Estimate:
        """The sum of two independent estimates."""
        return Estimate(self.value + other.value, math.hypot(self.error, other.error))

    def minus(self, other: Estimate) -> Estimate:
        return self.plus(Estimate(-other.value, other.error))

    def __str__(self) -> str:
        digits = 2 + (0 < self.error < 0.01) + (0 < self.error < 0.001)
        return f"{self.value:.{digits}f} ± {self.error:.{digits}f}"


class Convergence(NamedTuple):
    """R-hat and effective sample size of each free parameter, and whether all pass."""

    r_hat: np.ndarray
    effective_size: np.ndarray
    passed: bool


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(-1, *draws.shape[2:])
    levels = (scipy.stats.rankdata(flat, axis=0) - 3 / 8) / (len(flat) + 1 / 4)
    return scipy.special.ndtri(levels).reshape(draws.shape)


def effective_size(draws: np.ndarray) -> np.ndarray:
    """The number of independent draws that would give as good a mean. Axes: chain, draw, ..."""
    count = draws.shape[0] * draws.shape[1]
    with np.errstate(invalid="ignore", divide="ignore"):
        size = diagnostics.effective_sample_size(draws)
    # What is left of a constant series is rounding, which must not count as slow mixing.
    return np.where((size > 0) & (np.ptp(draws, axis=(0, 1)) > 0), np.minimum(size, count), count)


def r_hat_and_size(draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised split R-hat, for location and for spread, and the bulk effective size.

    Axes: chain, draw, parameter. Vehtari et al. (2021), Bayesian Analysis 16, 667.
    """
    bulk = _normal_scores(draws)
    spread = _normal_scores(np.abs(draws - np.median(draws, axis=(0, 1))))
    r_hat = np.maximum(diagnostics.split_gelman_rubin(bulk), diagnostics.split_gelman_rubin(spread))
    return r_hat, effective_size(bulk)


def _pareto_tail(log_weights: np.ndarray) -> tuple[float, float, np.ndarray]:
    """A generalised Pareto fit to the largest weights, the top one being 1.

    Its shape and scale, and the flat places of its threshold and of those weights, in rising order.
    The fit of Zhang & Stephens (2009), as Vehtari et al. (2024) use it.
    """
    count = int(min(log_weights.size / 5, 3 * np.sqrt(log_weights.size)))
    places = np.argsort(log_weights, axis=None)[-count - 1 :]
    weights = np.exp(log_weights.flat[places] - log_weights.flat[places[-1]])
    excess = weights[1:] - weights[0]
    quartile = excess[int(count / 4 + 0.5) - 1]
    if excess[-1] < 1e-9:
        return -np.inf, 0.0, places
    if not quartile > 1e-100:
        return np.inf, 0.0, places
    grid = np.arange(1, 31 + int(np.sqrt(count)))
    rates = 1 / excess[-1] + (1 - np.sqrt(len(grid) / (grid - 0.5))) / (3 * quartile)
    shapes = np.log1p(-np.outer(rates, excess)).mean(axis=1)
    rate = rates @ scipy.special.softmax(count * (np.log(-rates / shapes) - shapes - 1))
    shape = np.log1p(-rate * excess).mean()
    return float((count * shape + 10 * 0.5) / (count + 10)), float(-shape / rate), places


def pareto_k(log_weights: np.ndarray) -> float:
    """The shape of the weights' tail. Above 0.7 their mean is unreliable."""
    return _pareto_tail(log_weights)[0]


def smoothed(log_weights: np.ndarray) -> np.ndarray:
    """With the largest at the quantiles of their fitted tail (Vehtari et al. 2024).

    That shrinks the bump that one lucky draw can put into a weighted posterior.
    """
    shape, scale, places = _pareto_tail(log_weights)
    if not scale > 0:
        return log_weights
    threshold, top = log_weights.flat[places[[0, -1]]]
    levels = (np.arange(len(places) - 1) + 0.5) / (len(places) - 1)
    weights = scipy.stats.genpareto.ppf(levels, shape, np.exp(threshold - top), scale)
    result = log_weights.copy()
    result.flat[places[1:]] = top + np.log(np.minimum(weights, 1.0))
    return result


def log_mean(log_weights: np.ndarray) -> tuple[float, np.ndarray]:
    """ln of the mean weight, and each weight over that mean: its scatter is the estimate's."""
    value = float(scipy.special.logsumexp(log_weights) - np.log(log_weights.size))
    return value, np.exp(log_weights - value)


def is_reliable(log_weights: np.ndarray) -> bool:
    """Whether the weights' mean can be trusted. If they hardly vary, their tail does not matter."""
    return bool(log_mean(log_weights)[1].var() < 1 or pareto_k(log_weights) < MAX_PARETO_K)


def tail_error(log_weights: np.ndarray) -> float:
    """For unreliable weights, the share of their mean that may lie beyond the largest one.

    It is that of a Pareto tail of the fitted shape, or of shape 0.9 if that is less.
    """
    if is_reliable(log_weights):
        return 0.0
    return float(scipy.special.softmax(log_weights).max() / (1 - min(pareto_k(log_weights), 0.9)))


def chain_error(series: np.ndarray) -> float:
    """Standard error of the mean of a (chain, draw) series, with its autocorrelation."""
    return float(series.std(ddof=1) / np.sqrt(effective_size(series)))
