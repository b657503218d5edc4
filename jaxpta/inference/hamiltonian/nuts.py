"""BlackJAX's NUTS, and the warm-up that learns its dense metric."""

from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from blackjax.mcmc.hmc import HMCState
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.hamiltonian import bridge
from jaxpta.inference.hamiltonian.density import LogDensity, Points, at_each, value_and_gradient
from jaxpta.inference.hamiltonian.sampler import BLOCK, Chains, Draws, Sampler
from jaxpta.running import Progress

_MOST_DOUBLINGS = 8


@jax.jit
def _run_block(
    key: PRNGKeyArray,
    chain: tuple[HMCState, Array],
    log_density: LogDensity,
    metric: Array,
    gain: Array,
    acceptance: Array,
) -> tuple[tuple[HMCState, Array], Draws]:
    kernel = blackjax.nuts.build_kernel()

    def step(chain: tuple[HMCState, Array], key: PRNGKeyArray) -> tuple[tuple, Draws]:
        state, info = kernel(key, chain[0], log_density, chain[1], metric, _MOST_DOUBLINGS)
        step_size = chain[1] * jnp.exp(gain * (info.acceptance_rate - acceptance))
        return (state, step_size), Draws._make(
            [*state, info.num_integration_steps, info.is_divergent]
        )

    return lax.scan(step, chain, jax.random.split(key, BLOCK))


def fitted_metric(draws: Points, gradients: Points) -> Float[np.ndarray, "dim dim"]:
    """The geometric mean of the draws' covariance and the inverse of the gradients'.

    For a Gaussian it is exact with few draws, and on a curved sheet it is the best compromise.
    """
    spread, curvature = (np.cov(part.T) for part in (draws, gradients))
    spread += 1e-3 * np.diag(spread.diagonal() + 1e-9)
    curvature += 1e-6 * np.diag(curvature.diagonal() + 1e-9)
    root = np.linalg.cholesky(spread)
    values, vectors = scipy.linalg.eigh(root.T @ curvature @ root)
    return (root @ vectors / np.sqrt(values)) @ (root @ vectors).T


class MetricSampler(Chains):
    """Its draws keep their gradients as `local`. `rounds` are the blocks between new metrics.

    The warm-up leaves the median of its last draws in `middle`.
    """

    rounds: tuple[int, ...]

    def __init__(self, starts: Points, step_size: float, rng: np.random.Generator):
        super().__init__(starts, step_size, rng)
        self._metric, self.middle = np.eye(starts.shape[1]), starts.mean(axis=0)

    def warm_up(self, progress: Progress) -> None:
        history = []
        for done, blocks in enumerate(self.rounds):
            progress("Warming up", done / len(self.rounds))
            draws = self._advance(blocks, gain=0.8)
            history.append((np.concatenate(draws.positions), np.concatenate(draws.local)))
            # The first rounds are still on their way to the posterior.
            kept = zip(*history[min(done, 2) :], strict=True)
            self._metric = fitted_metric(*map(np.concatenate, kept))
        self.middle = np.median(draws.positions, axis=(0, 1))
        if draws.divergent.any() and self.acceptances[1:]:
            self.acceptances = self.acceptances[1:]
        progress("Warming up", 1.0)


class NutsSampler(MetricSampler, Sampler):
    acceptances: tuple[float, ...] = (0.8, 0.92, 0.98)
    rounds = (1, 1, 2, 3, 4)

    def __init__(self, log_density: LogDensity, starts: Points, rng: np.random.Generator):
        super().__init__(starts, 0.05, rng)
        self._log_density = log_density

    def _start(self, key: PRNGKeyArray, position: np.ndarray) -> HMCState:
        return HMCState(jnp.asarray(position), *value_and_gradient(self._log_density, position))

    def _block(self, key: PRNGKeyArray, chain: tuple, gain: Array) -> tuple[tuple, Draws]:
        acceptance = np.float64(self.acceptances[0])
        return _run_block(key, chain, self._log_density, self._metric, gain, acceptance)

    def diagnostics(self, draws: Draws) -> dict[str, Any]:
        return {
            "sampler": "nuts",
            "divergences": int(draws.divergent.sum()),
            "gradients_per_draw": float(draws.steps.mean()),
            "target_acceptance": self.acceptances[0],
        }

    def log_evidence(self, draws: Draws, error: float) -> Estimate:
        early, late = bridge.split(draws)
        gaussian = bridge.fitted(early.positions)

        def draw(count: int) -> np.ndarray:
            points = gaussian.rvs(count, self._rng)
            return at_each(self._log_density, points) - gaussian.logpdf(points)

        posterior = late.log_densities - gaussian.logpdf(late.positions)
        return bridge.log_integral(posterior, draw, error, 8000, 512_000)
