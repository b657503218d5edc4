"""Draws of named parameters, with the weights that turn them into a posterior."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from jaxpta.errors import require_known
from jaxpta.inference.diagnostics import Estimate, chain_error, log_mean

_LEVELS = [0.5, 0.05, 0.95]


class Interval(NamedTuple):
    """A median and the central 90% around it."""

    median: float
    low: float
    high: float

    @classmethod
    def of(cls, samples: np.ndarray) -> Interval:
        """Of equally weighted samples."""
        return cls(*np.quantile(samples, _LEVELS).tolist())

    def __str__(self) -> str:
        return f"{self.median:.2f} (90%: {self.low:.2f} to {self.high:.2f})"


@dataclass(frozen=True, eq=False)
class Posterior:
    """`draws` has the axes (chain, draw, parameter), and `log_weights` the first two."""

    names: tuple[str, ...]
    draws: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def unweighted(cls, names: Iterable[str], draws: np.ndarray) -> Posterior:
        return cls(tuple(names), draws, np.zeros(draws.shape[:2]))

    def column(self, name: str) -> np.ndarray:
        require_known("parameter", name, self.names)
        return self.draws[..., self.names.index(name)]

    @property
    def weights(self) -> np.ndarray:
        """The weights, with a mean of one."""
        return log_mean(self.log_weights)[1]

    def mean(self, name: str) -> Estimate:
        """A parameter's mean, with its Monte Carlo error."""
        values, weights = self.column(name), self.weights
        mean = float(np.mean(values * weights))
        return Estimate(mean, chain_error(weights * (values - mean)))

    def quantiles(self, name: str, levels: Any) -> list[float]:
        values, weights = self.column(name).ravel(), self.weights.ravel()
        return np.quantile(values, levels, weights=weights, method="inverted_cdf").tolist()

    def interval(self, name: str) -> Interval:
        """A parameter's median and 90% credible interval."""
        return Interval(*self.quantiles(name, _LEVELS))

    def samples(self) -> dict[str, np.ndarray]:
        """Equally weighted (chain, draw) samples of each parameter. Heavy draws repeat."""
        edges = self.weights.ravel().cumsum()
        chosen = np.searchsorted(edges, np.arange(len(edges)) + 0.5).clip(max=len(edges) - 1)
        resampled = self.draws.reshape(len(edges), -1)[chosen].reshape(self.draws.shape)
        return {name: resampled[..., index] for index, name in enumerate(self.names)}
