"""The draws that all scrambles share, and the error of a mean over some of them."""

import numpy as np

from jaxpta.inference.chains import CHAINS, Chains
from jaxpta.inference.diagnostics import chain_error, effective_size
from jaxpta.likelihood import Model

# The chains are extended for the sweep up to this multiple of their length.
_MOST_GROWTH = 4
_FEW_WEIGHTS = 20


class DrawPool:
    """(chain, draw) `values` in a random order, so that any first part is a fair sample.

    The order goes on from that of an earlier pool, `begun`. A chain has at most `limit` draws.
    """

    def __init__(
        self,
        model: Model,
        values: np.ndarray,
        rng: np.random.Generator,
        begun: np.ndarray | None = None,
    ):
        self._own, self._rng, self.limit = np.prod(model.local_shape), rng, values.shape[1]
        self.order = np.empty((0, 2), dtype=int) if begun is None else begun
        self._take(values)

    def _take(self, values: np.ndarray) -> None:
        new = np.indices(values.shape[:2])[:, :, len(self.order) // CHAINS :].reshape(2, -1)
        self.order = np.concatenate([self.order, self._rng.permutation(new.T)])
        self.draws = values[*self.order.T]
        # The counts at which the order has used up a first part of every chain.
        reach = CHAINS * (np.maximum.accumulate(self.order[:, 1]) + 1)
        self._sizes = reach[reach == np.arange(len(reach)) + 1]
        # Short of a whole series, no weight is taken to decorrelate faster than the slowest common
        # parameter.
        self._autocorrelation = len(self.order) / effective_size(values[..., self._own :]).min()

    def grow(self, factor: float) -> None:
        raise NotImplementedError("Stored draws are already at their limit.")

    def means(self, log_weights: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """For each row, ln of the mean weight of its first draws; its error; a cautious error.

        The last is what log-normal weights would give. It does not shrink when a sample happens to
        miss the largest weights, so it guards against stopping early, and it is the floor of the
        error while a few weights dominate. Beyond its count, a row holds minus infinity.
        """
        top = log_weights.max(-1)
        weights = np.exp(log_weights - top[:, None])
        mean = weights.sum(-1) / counts
        squares = np.vecdot(weights, weights) / counts / mean**2
        sources = self._sizes[np.searchsorted(self._sizes, counts)]
        effective = 1 / (1 / counts + (self._autocorrelation - 1) / sources)
        errors = np.sqrt(np.maximum(squares - 1, 0) * counts / (counts - 1) / effective)
        for row in np.flatnonzero(counts == sources):
            series = np.empty((CHAINS, counts[row] // CHAINS))
            series[*self.order[: counts[row]].T] = weights[row, : counts[row]] / mean[row]
            errors[row] = chain_error(series)
        variance = log_weights.var(-1, where=np.arange(log_weights.shape[1]) < counts[:, None])
        spread = np.logaddexp(np.log1p(-1 / effective), variance - np.log(effective))
        log_normal = np.sqrt(np.maximum(spread, 0.0))
        errors = np.where(counts / squares < _FEW_WEIGHTS, np.maximum(errors, log_normal), errors)
        # Real log-weights have a lighter upper tail than a normal distribution.
        return np.array([top + np.log(mean), errors, 0.8 * log_normal])


class GrowingPool(DrawPool):
    """The draws of running chains, which are extended on demand up to `max_draws` each."""

    def __init__(self, chains: Chains, rng: np.random.Generator, max_draws: int):
        super().__init__(chains.target.model, chains.values, rng)
        self._chains, self.limit = chains, min(max_draws, _MOST_GROWTH * len(chains))

    def grow(self, factor: float) -> None:
        """By about this factor, and at most by half."""
        length = len(self._chains)
        self._chains.extend(min(int(length * np.clip(factor - 1, 0.15, 0.5)), self.limit - length))
        self._take(self._chains.values)
