"""The table of log-weights, one for each scrambled sky and draw, filled in as far as is needed.

Every entry gets its quadratic term by conjugate gradients. Its log-determinant is a rough one,
times one factor for the draw and one for the sky. Accurate determinants, at entries chosen by
their weight, fit the sky's factor and measure its error, and replace the entries that they cover.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from jaxpta.inference.ratios import Ratios, every_pair
from jaxpta.likelihood.modes import Template

REFERENCES = 2
_GAIN, _ROUGH, _ACCURATE, _CHECKED = range(4)
# Without a floor under their scatter, and with one.
_FIRST_CHECKS = 8, 4
# In ln BF, the standard error that a sky's approximate determinants may leave.
_TOLERANCE = 0.011
# For a vanishing process, both sides of a factor's ratio are rounding errors. This sets its limit.
_TINY = 1e-2
# Skies with like numbers of draws are taken together, up to this many entries, which stay in cache.
_GROUP_ENTRIES = 2**15


class WeightTable:
    """Rows are skies and columns are draws. Sky `i` uses the first `used[i]` draws.

    `skies` starts with one for each of the `keys`, and ends with `REFERENCES` others of the same
    family. Those give the draws' factors, which all tables with these references share.
    """

    def __init__(
        self, ratios: Ratios, skies: Template, keys: np.ndarray, draw_factors: dict[int, float]
    ):
        self._ratios, self._skies, self._draw_factors = ratios, skies, draw_factors
        self._references = np.arange(len(skies.cross))[-REFERENCES:]
        self._rngs = list(map(np.random.default_rng, keys))
        self._draws: np.ndarray = np.empty((0, 0))
        self._values = np.zeros((4, len(keys), 0))
        self.used = np.zeros(len(keys), dtype=int)

    def fill(self, goals: np.ndarray, draws: np.ndarray) -> None:
        """Bring each sky up to its goal, a number of `draws`. That list may grow between calls."""
        if goals.max() > (width := self._values.shape[-1]):
            more = min(len(draws), 4 * goals.max()) - width
            self._values = np.pad(self._values, ((0, 0), (0, 0), (0, more)))
        self._draws, short = draws, np.flatnonzero(goals > self.used)
        indices = np.arange(goals.max())[:, None]
        columns, rows = np.nonzero((self.used[short] <= indices) & (indices < goals[short]))
        skies, factors = short[rows], self._draw_factors
        new = np.setdiff1d(indices, list(factors))
        wanted = np.array([columns, skies]), every_pair(new, self._references)
        (gains, rough), references = self._ratios.table(draws, self._skies, *wanted)
        log_dets, totals = references.reshape(2, -1, REFERENCES).sum(-1)
        factors.update(zip(new.tolist(), (log_dets - _TINY / 2) / (totals + _TINY), strict=True))
        scales = np.array([factors[index] for index in range(len(indices))])
        self._values[_GAIN, skies, columns] = gains
        self._values[_ROUGH, skies, columns] = rough * scales[columns]
        self.used = np.maximum(self.used, goals)

    def summaries(self, summarise: Callable[..., np.ndarray], skies: np.ndarray) -> np.ndarray:
        """`summarise(log_weights, counts)` of the best present values, with a column for each sky.

        `skies` are in rising order. It gets groups of their rows, padded with minus infinity.
        """
        groups = self._groups(skies)
        found = [summarise(self._rows(group)[0], self.used[group]) for group in groups]
        return np.concatenate(found, axis=-1)[..., np.argsort(np.concatenate(groups))]

    def row(self, sky: int) -> np.ndarray:
        """The best present log-weights of one sky."""
        return self._rows(np.array([sky]))[0][0]

    def beyond(self, sky: int, draws: np.ndarray) -> np.ndarray:
        """Its accurate log-weights at a list of `draws` that are not the table's.

        Calling the ratios on this sky alone would compile their programs again.
        """
        pairs = every_pair(np.arange(len(draws)), np.array([sky]))
        (gains, _), (log_dets, _) = self._ratios.table(draws, self._skies, pairs, pairs)
        return (gains - log_dets) / 2

    def scatter(self) -> float:
        """The typical error of the fitted form, over all skies."""
        _, residuals, checked = self._rows(np.arange(len(self.used)))
        residuals = residuals[checked & np.isfinite(residuals)]
        return float(np.sqrt(residuals @ residuals / max(1, len(residuals) - len(self.used))))

    def check(self, skies: np.ndarray, floor: float) -> np.ndarray:
        """Add accurate determinants until the others cost each ln BF little; return that error.

        A sky's own few residuals can be small by chance, so their scatter has a `floor`.
        """
        errors, pending = np.zeros(len(self.used)), skies
        while len(pending):
            parts = map(partial(self._wanted, floor, errors), self._groups(pending))
            pairs = np.concatenate(list(parts), axis=1)
            columns, rows = pairs = pairs[:, np.argsort(pairs[0])]
            found = self._ratios.table(self._draws, self._skies, log_dets=pairs)[1][0]
            self._values[_ACCURATE, rows, columns], self._values[_CHECKED, rows, columns] = found, 1
            pending = np.unique(rows)
        return np.hypot(errors[skies], self._ratios.error)

    def _wanted(self, floor: float, errors: np.ndarray, skies: np.ndarray) -> np.ndarray:
        """Set these skies' `errors`, and choose the pairs of draw and sky to check next."""
        log_weights, residuals, checked = self._rows(skies)
        checks, used = checked.sum(-1), self.used[skies]
        weights = np.exp(log_weights - log_weights.max(-1, keepdims=True))
        weights *= ~checked / weights.sum(-1, keepdims=True)
        scatter = np.fmax(floor, np.sqrt(np.vecdot(residuals, residuals) / np.fmax(1, checks - 1)))
        shares = weights.sum(-1) ** 2 / np.fmax(1, checks) + np.vecdot(weights, weights)
        errors[skies] = np.where((checks > 1) | (checks == used), scatter * shares**0.5, np.inf)
        more = np.where(checks > 1, np.maximum(2, checks // 3), _FIRST_CHECKS[int(floor > 0)])
        more = np.minimum(more, used - checks) * (errors[skies] > _TOLERANCE)
        # The least of an exponential variable over its weight is a choice by weight.
        lots = np.full(weights.shape, np.inf)
        for row in np.flatnonzero(more).tolist():
            self._rngs[skies[row]].standard_exponential(out=lots[row, : used[row]])
        lots = np.where(checked, np.inf, lots / np.fmax(weights, 1e-300))[more > 0]
        rows, places = np.nonzero(np.arange(more.max()) < more[more > 0, None])
        return np.array([np.argsort(lots)[rows, places], skies[more > 0][rows]])

    def _groups(self, skies: np.ndarray) -> list[np.ndarray]:
        skies, groups = skies[np.argsort(-self.used[skies])], []
        while len(skies):
            group, skies = np.split(skies, [1 + _GROUP_ENTRIES // self.used[skies[0]]])
            groups.append(group)
        return groups

    def _rows(self, skies: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log-weights; the errors of the fitted form where it has been checked; where that is."""
        used = self.used[skies, None]
        gains, rough, accurate, marks = self._values[:, skies, : used.max()]
        factors = (accurate.sum(-1) - _TINY) / (np.vecdot(rough, marks) - _TINY)
        fitted = rough * factors[:, None]
        residuals = (accurate - fitted * marks) / 2
        inside = np.arange(used.max()) < used
        return np.where(inside, (gains - fitted) / 2 - residuals, -np.inf), residuals, marks > 0
