"""The draws that all scrambles share, and the error of a mean over some of them."""

import numpy as np

from jaxpta.inference.chains import CHAINS, Chains
from jaxpta.inference.diagnostics import chain_error, effective_size, log_mean

# The chains are extended for the sweep up to this multiple of their length.
_MOST_GROWTH = 4
_FEW_WEIGHTS = 20


class DrawPool:
    """The chains' draws in a random order, so that any first part is a fair sample."""

    def __init__(self, chains: Chains, rng: np.random.Generator, max_draws: int):
        self.chains, self._rng = chains, rng
        self.limit = min(max_draws, _MOST_GROWTH * len(chains))
        self.order = np.empty((0, 2), dtype=int)
        self._sizes: list[int] = []
        self._take_new()

    def _take_new(self) -> None:
        values = self.chains.values
        new = np.indices(values.shape[:2])[:, :, len(self.order) // len(values) :].reshape(2, -1)
        self.order = np.concatenate([self.order, self._rng.permutation(new.T)])
        self.draws = values[*self.order.T]
        self._sizes.append(len(self.order))
        # Short of a whole series, no weight is taken to decorrelate faster than the slowest common
        # parameter.
        shared = values[..., np.prod(self.chains.target.model.local_shape) :]
        self._autocorrelation = len(self.order) / effective_size(shared).min()

    def grow(self) -> None:
        self.chains.extend(min(len(self.chains) // 2, self.limit - len(self.chains)))
        self._take_new()

    def mean(self, log_weights: np.ndarray) -> tuple[float, float, float]:
        """ln of the mean weight of the first draws; its error; and a cautious error.

        The last is what log-normal weights would give. It does not shrink when a sample happens to
        miss the largest weights, so it guards against stopping early, and it is the floor of the
        error while a few weights dominate.
        """
        value, relative = log_mean(log_weights)
        count = len(relative)
        source = next(size for size in self._sizes if size >= count)
        effective = 1 / (1 / count + (self._autocorrelation - 1) / source)
        error = relative.std(ddof=1) / np.sqrt(effective)
        if count == source:
            series = np.empty((CHAINS, count // CHAINS))
            series[*self.order[:count].T] = relative
            error = chain_error(series)
        spread = np.logaddexp(np.log1p(-1 / effective), log_weights.var() - np.log(effective))
        log_normal = np.sqrt(max(spread, 0.0))
        if count / np.mean(relative**2) < _FEW_WEIGHTS:
            error = max(error, log_normal)
        # Real log-weights have a lighter upper tail than a normal distribution.
        return value, error, 0.8 * log_normal
