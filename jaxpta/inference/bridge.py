"""The integral of a density from draws of it, by bridge sampling (Meng & Wong 1996)."""

import jax
import numpy as np
import scipy.optimize
import scipy.special
import scipy.stats
from jax import lax
from jaxtyping import Array

from jaxpta.inference.diagnostics import Estimate, chain_error
from jaxpta.inference.nuts import Draws, LogDensity, Sampler
from jaxpta.running import parallel_map

_BATCH, _FIRST_BATCHES, _MOST_BATCHES = 1000, 8, 512


@jax.jit
def _log_densities(log_density: LogDensity, points: Array) -> Array:
    return lax.map(log_density, points)


def log_densities(log_density: LogDensity, points: np.ndarray) -> np.ndarray:
    """At many points, with minus infinity for NaN."""
    batches = points.reshape(-1, _BATCH, points.shape[-1])
    found = np.concatenate(parallel_map(lambda w: _log_densities(log_density, w), batches))
    return np.where(np.isnan(found), -np.inf, found)


def bridged(posterior: np.ndarray, reference: np.ndarray) -> Estimate:
    """ln Z from ln(density / reference) at (chain, draw) draws of one and independent ones of the
    other, with the bridge that has the least variance."""
    offset = np.log(posterior.size / reference.size)

    def shares(ln_z: float) -> tuple[np.ndarray, np.ndarray]:
        expit = scipy.special.expit
        return expit(ln_z - offset - posterior), expit(reference + offset - ln_z)

    def imbalance(ln_z: float) -> float:
        return shares(ln_z)[0].sum() - shares(ln_z)[1].sum()

    ln_z = scipy.optimize.brentq(imbalance, posterior.min() - 100, posterior.max() + 100)
    own, other = shares(ln_z)
    error = np.hypot(chain_error(own) / own.mean(), other.std() / other.mean() / len(other) ** 0.5)
    return Estimate(ln_z, float(error))


def log_evidence(
    sampler: Sampler, draws: Draws, rng: np.random.Generator, error: float
) -> Estimate:
    """Against a Gaussian fitted to the warm-up, until ln Z has this `error` or the budget ends."""
    gaussian = scipy.stats.multivariate_normal(
        sampler.reference.mean(0), np.cov(sampler.reference.T)
    )
    posterior, reference = draws.log_densities - gaussian.logpdf(draws.positions), np.empty(0)

    while True:
        points = gaussian.rvs(max(_FIRST_BATCHES * _BATCH, len(reference)), rng)
        densities = log_densities(sampler.log_density, points)
        reference = np.append(reference, densities - gaussian.logpdf(points))
        found = bridged(posterior, reference)
        if found.error <= error or len(reference) >= _MOST_BATCHES * _BATCH:
            return found
