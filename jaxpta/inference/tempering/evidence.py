"""ln Z from the rungs' log-likelihoods, by stepping stones and by thermodynamic integration.

Both are sums over the rungs. Their errors come from how that whole sum varies between batches of
steps, so they hold the autocorrelation, and the correlation that swaps put between the rungs.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import logsumexp

from jaxpta.inference.diagnostics import Estimate, chain_error, effective_size

Table = Float[np.ndarray, "batch rung"]


class Batches(NamedTuple):
    """For equal batches of steps: the mean and variance of ln L, and ln of the mean weight that
    takes a rung half-way to its colder and to its hotter neighbour."""

    mean: Table
    variance: Table
    colder: Table
    hotter: Table

    @classmethod
    def of(cls, log_likelihoods: Float[np.ndarray, "step rung"], betas: np.ndarray) -> Batches:
        """One batch."""
        halves = -np.diff(betas) / 2
        # The prior's rung can hold a ln L of minus infinity; only its weights upward are used.
        finite = np.column_stack([log_likelihoods[:, :-1], np.zeros(len(log_likelihoods))])
        colder = _log_mean(np.append(0.0, halves) * log_likelihoods)
        hotter = _log_mean(-np.append(halves, 0.0) * finite)
        return cls(*np.array([finite.mean(0), finite.var(0), colder, hotter])[:, None])

    def merged(self, size: int) -> Batches:
        """With every `size` neighbouring batches as one."""
        mean, variance, colder, hotter = (
            t.reshape(-1, size, t.shape[1]).swapaxes(0, 1) for t in self
        )
        return Batches(
            mean.mean(0), variance.mean(0) + mean.var(0), _log_mean(colder), _log_mean(hotter)
        )


def _log_mean(log_weights: np.ndarray) -> np.ndarray:
    return logsumexp(log_weights, axis=0) - np.log(len(log_weights))


def _stones(batches: Batches) -> Table:
    """For each gap and batch, ln(Z_colder / Z_hotter), to first order about the mean."""
    up, down = batches.colder[:, 1:], batches.hotter[:, :-1]
    mean_up, mean_down = _log_mean(up), _log_mean(down)
    return mean_up - mean_down + np.exp(up - mean_up) - np.exp(down - mean_down)


def stepping_stone(batches: Batches) -> Estimate:
    """Neighbours are both reweighted to the point between them. The spacing adds no bias."""
    series = _stones(batches).sum(axis=1)
    return Estimate(float(series.mean()), chain_error(series[None]))


def thermodynamic(batches: Batches, betas: np.ndarray) -> Estimate:
    """The integral of the mean ln L over beta. Its error includes that of the ladder's spacing.

    It is a cubic rule in ln beta, whose slopes come from the variance of ln L. The last gap, down
    to 0, is a stepping stone: over a wide prior the mean of ln L is huge, or does not exist.
    """
    betas, mean = betas[:-1], batches.mean[:, :-1]
    variance = batches.variance[:, :-1] + (mean - mean.mean(0)) ** 2
    # Measured from the posterior's mean, the integrand does not carry ln L's arbitrary constant.
    level = mean[:, 0].mean()
    height = betas * (mean - level)
    slope, logs = height + betas**2 * variance, np.log(betas)

    def rule(rungs: np.ndarray) -> np.ndarray:
        width = -np.diff(logs[rungs])
        area = width / 2 * (height[:, rungs[1:]] + height[:, rungs[:-1]])
        return area + width**2 / 12 * np.diff(slope[:, rungs])

    rungs = np.arange(len(betas))
    series = rule(rungs).sum(axis=1) + level * (1 - betas[-1]) + _stones(batches)[:, -1]
    # On a smooth curve, leaving out every other rung would make the rule's error 16 times larger;
    # at a sharp transition only twice. The whole difference covers both.
    spacing = rule(np.union1d(rungs[::2], rungs[-1:])).sum(1).mean() - rule(rungs).sum(1).mean()
    return Estimate(float(series.mean()), float(np.hypot(chain_error(series[None]), spacing)))


def independent_batches(batches: Batches) -> float:
    """The effective number of batches. While it is small, the errors are themselves unreliable."""
    return float(effective_size(_stones(batches).sum(axis=1)[None]))
