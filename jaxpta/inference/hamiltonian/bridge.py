"""The integral of a density from draws of it, by bridge sampling (Meng & Wong 1996)."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats

from jaxpta.inference.diagnostics import Estimate, chain_error


def split(draws: Any) -> tuple[Any, Any]:
    """The first third of each chain, to fit a reference to, and the rest, to bridge with."""
    return (
        jax.tree.map(lambda part: part[:, : part.shape[1] // 3], draws),
        jax.tree.map(lambda part: part[:, part.shape[1] // 3 :], draws),
    )


def fitted(draws: np.ndarray) -> Any:
    """A Gaussian like these (chain, draw) points. It is proper even if the chains never moved."""
    points = np.concatenate(draws)
    covariance = np.cov(points.T) + 1e-6 * np.eye(points.shape[1])
    factor = scipy.stats.Covariance.from_cholesky(np.linalg.cholesky(covariance))
    return scipy.stats.multivariate_normal(points.mean(0), factor)


def bridged(posterior: np.ndarray, reference: np.ndarray) -> Estimate:
    """ln Z from ln(density / reference) at (chain, draw) draws of one and independent ones of the
    other, with the bridge that has the least variance."""
    offset = np.log(posterior.size / reference.size)

    def shares(ln_z: float) -> tuple[np.ndarray, np.ndarray]:
        expit = scipy.special.expit
        return expit(ln_z - offset - posterior), expit(reference + offset - ln_z)

    def imbalance(ln_z: float) -> float:
        return shares(ln_z)[0].sum() - shares(ln_z)[1].sum()

    finite = posterior[np.isfinite(posterior)]
    if not len(finite) or not np.isfinite(reference).any():
        return Estimate(np.nan, np.inf)
    lowest = min(finite.min(), reference.max())
    ln_z = scipy.optimize.brentq(imbalance, lowest - 100, max(finite.max(), reference.max()) + 100)
    own, other = shares(ln_z)
    error = np.hypot(chain_error(own) / own.mean(), other.std() / other.mean() / len(other) ** 0.5)
    return Estimate(ln_z, float(error))


def log_integral(
    posterior: np.ndarray, draw: Callable[[int], np.ndarray], error: float, first: int, most: int
) -> Estimate:
    """`bridged`, with `first` to `most` ratios from `draw`, until ln Z has this `error`."""
    reference = np.empty(0)
    while True:
        added = draw(max(first, len(reference)))
        reference = np.append(reference, np.where(np.isnan(added), -np.inf, added))
        found = bridged(posterior, reference)
        if found.error <= error or len(reference) >= most:
            return found
