"""A dense metric, and the warm-up that learns it."""

from typing import Any

import numpy as np
import scipy.linalg
from jaxtyping import Float

from jaxpta.inference.hamiltonian.density import Points
from jaxpta.inference.hamiltonian.sampler import Draws, Sampler
from jaxpta.running import Progress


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


class MetricSampler(Sampler):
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

    def diagnostics(self, draws: Draws) -> dict[str, Any]:
        return {
            "divergences": int(draws.divergent.sum()),
            "gradients_per_draw": float(draws.steps.mean()),
        }
