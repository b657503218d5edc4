"""Several NUTS chains on a smooth density, with a dense metric, until they converge."""

from collections.abc import Callable
from typing import NamedTuple

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from blackjax.mcmc.hmc import HMCState
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.inference.diagnostics import MAX_R_HAT, r_hat_and_size
from jaxpta.running import Progress, parallel_map

Points = Float[np.ndarray, "draw dim"]
LogDensity = Callable[[Array], Array]
"""It must be a pytree, as `jax.tree_util.Partial` makes it, so that its data are arguments."""

_BLOCK = 25
# Blocks in each round of the warm-up.
_ROUNDS = (1, 1, 2, 3, 4)
_MOST_DOUBLINGS = 8
# A run with a divergence starts again at the next of these rates of acceptance.
_ACCEPTANCES = (0.8, 0.92, 0.98)


class Draws(NamedTuple):
    """Axes: chain, draw."""

    positions: np.ndarray
    log_densities: np.ndarray
    gradients: np.ndarray
    steps: np.ndarray
    divergent: np.ndarray


@jax.jit
def value_and_gradient(log_density: LogDensity, x: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(log_density)(x)


@jax.jit
def _run_block(
    key: PRNGKeyArray,
    chain: tuple[HMCState, Array],
    log_density: LogDensity,
    metric: Array,
    gain: Array,
    acceptance: Array,
) -> tuple[tuple[HMCState, Array], tuple[Array, ...]]:
    kernel = blackjax.nuts.build_kernel()

    def step(chain: tuple[HMCState, Array], key: PRNGKeyArray) -> tuple[tuple, tuple]:
        state, info = kernel(key, chain[0], log_density, chain[1], metric, _MOST_DOUBLINGS)
        step_size = chain[1] * jnp.exp(gain * (info.acceptance_rate - acceptance))
        return (state, step_size), (*state, info.num_integration_steps, info.is_divergent)

    return lax.scan(step, chain, jax.random.split(key, _BLOCK))


def _metric(draws: Points, gradients: Points) -> Float[np.ndarray, "dim dim"]:
    """The geometric mean of the draws' covariance and the inverse of the gradients'.

    For a Gaussian it is exact with few draws, and on a curved sheet it is the best compromise.
    """
    spread, curvature = (np.cov(part.T) for part in (draws, gradients))
    spread += 1e-3 * np.diag(spread.diagonal() + 1e-9)
    curvature += 1e-6 * np.diag(curvature.diagonal() + 1e-9)
    root = np.linalg.cholesky(spread)
    values, vectors = scipy.linalg.eigh(root.T @ curvature @ root)
    return (root @ vectors / np.sqrt(values)) @ (root @ vectors).T


class Sampler:
    """One chain from each of `starts`. `reference` has the last draws of the warm-up."""

    def __init__(self, log_density: LogDensity, starts: Points, rng: np.random.Generator):
        self.log_density, self._rng = log_density, rng
        self._metric = np.eye(starts.shape[1])
        self._positions, self._step_size = starts, 0.05
        self.acceptance, self.reference, self._first_acceptance = _ACCEPTANCES[0], starts, 0

    def _advance(self, blocks: int, gain: float) -> Draws:
        def run(chain: int) -> tuple[Draws, float]:
            position = jnp.asarray(self._positions[chain])
            start = HMCState(position, *value_and_gradient(self.log_density, position))
            state, found = (start, np.float64(self._step_size)), []
            for block, seed in enumerate(seeds[chain]):
                tuning = self._metric, np.float64(gain / (1 + block)), np.float64(self.acceptance)
                key = jax.random.key(seed)
                state, draws = _run_block(key, state, self.log_density, *tuning)
                found.append(draws)
            return Draws(*map(np.concatenate, zip(*found, strict=True))), float(state[1])

        seeds = self._rng.integers(2**63, size=(len(self._positions), blocks))
        chains, step_sizes = zip(*parallel_map(run, range(len(seeds))), strict=True)
        draws = Draws(*map(np.array, zip(*chains, strict=True)))
        self._positions, self._step_size = draws.positions[:, -1], np.exp(np.log(step_sizes).mean())
        return draws

    def warm_up(self, progress: Progress) -> None:
        history = []
        for done, blocks in enumerate(_ROUNDS):
            progress("Warming up", done / len(_ROUNDS))
            draws = self._advance(blocks, gain=0.8)
            history.append((np.concatenate(draws.positions), np.concatenate(draws.gradients)))
            # The first rounds are still on their way to the posterior.
            kept = zip(*history[min(done, 2) :], strict=True)
            self.reference, gradients = map(np.concatenate, kept)
            self._metric = _metric(self.reference, gradients)
        self._first_acceptance = int(draws.divergent.any())
        progress("Warming up", 1.0)

    def converge(
        self,
        watched: Callable[[np.ndarray], np.ndarray],
        size: int,
        max_draws: int,
        progress: Progress,
    ) -> tuple[Draws, np.ndarray, np.ndarray]:
        """Draws, R-hats and effective sizes, once each of `watched(positions)` has `size` of them.

        No chain grows much beyond `max_draws`.
        """
        for acceptance in _ACCEPTANCES[self._first_acceptance :]:
            self.acceptance = acceptance
            self._advance(2, gain=0.4)
            draws = self._advance(min(-(-max_draws // _BLOCK), 6), gain=0.0)
            while True:
                r_hat, sizes = r_hat_and_size(watched(draws.positions))
                length = draws.steps.shape[1]
                share = min(sizes.min() / size, (MAX_R_HAT - 1) / max(r_hat.max() - 1, 1e-9))
                progress("Sampling", min(1.0, share))
                retry = draws.divergent.any() and self.acceptance < _ACCEPTANCES[-1]
                if retry or share > 1 or length >= max_draws:
                    break
                more = min(
                    length * np.clip(1.03 / np.nan_to_num(share, nan=1) - 1, 0.1, 1),
                    max_draws - length,
                )
                added = self._advance(-int(-more // _BLOCK), gain=0.0)
                draws = Draws(
                    *(np.concatenate(pair, axis=1) for pair in zip(draws, added, strict=True))
                )
            if not retry or length >= max_draws:
                break
        return draws, r_hat, sizes
