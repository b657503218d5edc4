"""BlackJAX's NUTS, and the integral of the density that it samples."""

from typing import Any

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
from blackjax.mcmc.hmc import HMCState
from jax import lax
from jaxtyping import Array, PRNGKeyArray

from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.hamiltonian import bridge
from jaxpta.inference.hamiltonian.density import LogDensity, Points, at_each, value_and_gradient
from jaxpta.inference.hamiltonian.metric import MetricSampler
from jaxpta.inference.hamiltonian.sampler import BLOCK, Draws, IntegratingSampler
from jaxpta.running import worker_jit

_MOST_DOUBLINGS = 8


@worker_jit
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


class NutsSampler(MetricSampler, IntegratingSampler):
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
        common = super().diagnostics(draws)
        return {"sampler": "nuts", **common, "target_acceptance": self.acceptances[0]}

    def log_evidence(self, draws: Draws, error: float) -> Estimate:
        early, late = bridge.split(draws)
        gaussian = bridge.fitted(early.positions)

        def draw(count: int) -> np.ndarray:
            points = gaussian.rvs(count, self._rng)
            return at_each(self._log_density, points) - gaussian.logpdf(points)

        posterior = late.log_densities - gaussian.logpdf(late.positions)
        return bridge.log_integral(posterior, draw, error, 8000, 512_000)
