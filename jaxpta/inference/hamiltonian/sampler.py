"""Several chains with one step size, extended until they converge."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from jaxpta.inference.diagnostics import MAX_R_HAT, Convergence, Estimate, r_hat_and_size
from jaxpta.inference.hamiltonian.density import Points
from jaxpta.running import Progress, parallel_map

BLOCK = 25


class Draws(NamedTuple):
    """Axes: chain, draw. `local` is what the kind of sampler keeps about each position.

    `steps` counts those that the chain took for the draw.
    """

    positions: Any
    log_densities: Any
    local: Any
    steps: Any
    divergent: Any


def shortfalls(convergence: Convergence, names: Sequence[str], size: int) -> list[str]:
    """Why chains that needed `size` effective draws of these parameters have not converged."""
    r_hat, sizes, _ = convergence
    worst, fewest = names[int(r_hat.argmax())], names[int(sizes.argmin())]
    checks = [
        (r_hat.max() < MAX_R_HAT, f"R-hat is {r_hat.max():.3f} for {worst}."),
        (sizes.min() >= size, f"{fewest} has {sizes.min():.0f} effective draws."),
    ]
    return [problem for passed, problem in checks if not passed]


def _joined(parts: list[Draws], axis: int) -> Draws:
    return jax.tree.map(lambda *arrays: np.concatenate(arrays, axis), *parts)


class Sampler(ABC):
    """One chain from each of `starts`.

    A run with a divergence starts again at the next of `acceptances`, the rates to tune for.
    """

    acceptances: tuple[float, ...]

    def __init__(self, starts: Points, step_size: float, rng: np.random.Generator):
        self._positions, self._step_size, self._rng = starts, step_size, rng

    @abstractmethod
    def _start(self, key: PRNGKeyArray, position: np.ndarray) -> Any:
        """A chain's state."""

    @abstractmethod
    def _block(self, key: PRNGKeyArray, chain: tuple, gain: Any) -> tuple[tuple[Any, Array], Draws]:
        """`BLOCK` draws from a state and a step size, which adapts at the rate `gain`."""

    @abstractmethod
    def warm_up(self, progress: Progress) -> None: ...

    @abstractmethod
    def diagnostics(self, draws: Draws) -> dict[str, Any]: ...

    def _advance(self, blocks: int, gain: float) -> Draws:
        def run(index: int) -> tuple[Draws, float]:
            first, *keys = map(jax.random.key, seeds[index])
            chain: tuple = self._start(first, self._positions[index]), np.float64(self._step_size)
            found = []
            for block, key in enumerate(keys):
                chain, draws = self._block(key, chain, np.float64(gain / (1 + block)))
                found.append(jax.tree.map(lambda part: np.asarray(part)[None], draws))
            return _joined(found, axis=1), float(chain[1])

        seeds = self._rng.integers(2**63, size=(len(self._positions), 1 + blocks))
        chains, step_sizes = zip(*parallel_map(run, range(len(seeds))), strict=True)
        draws = _joined(list(chains), axis=0)
        self._positions, self._step_size = draws.positions[:, -1], np.exp(np.log(step_sizes).mean())
        return draws

    def converge(
        self,
        watched: Callable[[np.ndarray], np.ndarray],
        size: int,
        max_draws: int,
        progress: Progress,
    ) -> tuple[Draws, Convergence]:
        """Draw until each of `watched(positions)` has `size` effective draws and a good R-hat.

        No chain grows much beyond `max_draws`.
        """
        self._advance(2, gain=0.4)
        draws = self._advance(min(-(-max_draws // BLOCK), 6), gain=0.0)
        while True:
            r_hat, sizes = r_hat_and_size(watched(draws.positions))
            length = draws.steps.shape[1]
            share = min(sizes.min() / size, (MAX_R_HAT - 1) / max(r_hat.max() - 1, 1e-9))
            progress("Sampling", min(1.0, share))
            if draws.divergent.any() and self.acceptances[1:] and length < max_draws:
                self.acceptances = self.acceptances[1:]
                return self.converge(watched, size, max_draws, progress)
            if share > 1 or length >= max_draws:
                return draws, Convergence(r_hat, sizes, bool(share > 1))
            growth = np.clip(1.03 / np.nan_to_num(share, nan=1) - 1, 0.1, 0.5)
            more = min(length * growth, max_draws - length)
            draws = _joined([draws, self._advance(-int(-more // BLOCK), gain=0.0)], axis=1)


class IntegratingSampler(Sampler):
    """Chains that can also integrate their density."""

    @abstractmethod
    def log_evidence(self, draws: Draws, error: float) -> Estimate:
        """ln of the density's integral, to this `error` unless the budget ends first."""
