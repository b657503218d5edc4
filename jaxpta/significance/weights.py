"""The table of log-weights, one for each scrambled sky and draw, filled in as far as is needed.

Every entry gets its quadratic term by conjugate gradients. Its log-determinant is `-tr M^2 / 2`
times one factor for the draw and one for the sky. Accurate determinants, at entries chosen by
their weight, fit the sky's factor and measure its error, and replace the entries that they cover.
"""

import numpy as np
import scipy.special

from jaxpta.inference.ratios import Ratios
from jaxpta.likelihood.modes import Template
from jaxpta.running import parallel_map

REFERENCES = 2
# Without a floor under their scatter, and with one.
_FIRST_CHECKS = 8, 4
# In ln BF, the standard error that a sky's approximate determinants may leave.
_TOLERANCE = 0.011
# For a vanishing process, both sides of a factor's ratio are rounding errors. This sets its limit.
_TINY = 1e-2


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
        self._reference_squares = (np.asarray(skies.cross)[-REFERENCES:] ** 2).sum(0)
        self._rngs = list(map(np.random.default_rng, keys))
        self._draws: np.ndarray = np.empty((0, 0))
        self._gains, self._rough, self._accurate = np.empty((3, len(keys), 0))
        self.used = np.zeros(len(keys), dtype=int)

    def fill(self, goals: np.ndarray, draws: np.ndarray) -> None:
        """Bring each sky up to its goal, a number of `draws`. That list may grow between calls."""
        self._draws = draws
        if (more := goals.max() - self._gains.shape[1]) > 0:
            self._gains, self._rough, self._accurate = (
                np.pad(table, ((0, 0), (0, more)), constant_values=np.nan)
                for table in (self._gains, self._rough, self._accurate)
            )

        def column(index: int) -> None:
            skies = np.flatnonzero((self.used <= index) & (index < goals))
            if not len(skies):
                return
            draw = self._ratios.whiten(draws[index])
            if index not in self._draw_factors:
                log_det = self._ratios.log_dets(draw, self._skies, self._references).sum()
                trace = (self._reference_squares * np.asarray(draw.pair_weights)).sum()
                self._draw_factors[index] = (log_det - _TINY / 2) / (trace + _TINY)
            gains, traces = self._ratios.gains_and_traces(draw, self._skies, skies)
            self._gains[skies, index] = gains
            self._rough[skies, index] = traces * self._draw_factors[index]

        parallel_map(column, range(self.used.min(), goals.max()))
        self.used = np.maximum(self.used, goals)

    def log_weights(self, sky: int) -> np.ndarray:
        """The best present values."""
        return self._row(sky)[0]

    def scatter(self) -> float:
        """The typical error of the fitted form, over all skies."""
        residuals = np.concatenate([self._row(sky)[1] for sky in range(len(self.used))])
        residuals = residuals[np.isfinite(residuals)]
        return float(np.sqrt(residuals @ residuals / max(1, len(residuals) - len(self.used))))

    def check(self, skies: np.ndarray, floor: float) -> np.ndarray:
        """Add accurate determinants until the others cost each ln BF little; return that error.

        A sky's own few residuals can be small by chance, so their scatter has a `floor`.
        """
        errors, pending = np.zeros(len(self.used)), skies
        while len(pending):
            wanted = np.zeros(self._gains.shape, dtype=bool)
            for sky in pending:
                log_weights, residuals = self._row(sky)
                unchecked = np.flatnonzero(np.isnan(self._accurate[sky, : self.used[sky]]))
                weights, checks = scipy.special.softmax(log_weights)[unchecked], len(residuals)
                errors[sky], more = np.inf if len(unchecked) else 0.0, _FIRST_CHECKS[int(floor > 0)]
                if checks > 1:
                    scatter = max(floor, residuals.std(ddof=1))
                    errors[sky] = scatter * np.sqrt(weights.sum() ** 2 / checks + weights @ weights)
                    more = max(2, checks // 3)
                if errors[sky] > _TOLERANCE:
                    lots = log_weights[unchecked] + self._rngs[sky].gumbel(size=len(unchecked))
                    wanted[sky, unchecked[np.argsort(-lots)[:more]]] = True
            self._evaluate(wanted)
            pending = np.flatnonzero(wanted.any(axis=1))
        return np.hypot(errors[skies], self._ratios.error)

    def _evaluate(self, wanted: np.ndarray) -> None:
        def column(index: int) -> None:
            skies, draw = np.flatnonzero(wanted[:, index]), self._ratios.whiten(self._draws[index])
            log_dets = self._ratios.log_dets(draw, self._skies, skies)
            # NaN marks an unchecked entry, so a failed one must not stay NaN.
            self._accurate[skies, index] = np.where(np.isnan(log_dets), np.inf, log_dets)

        parallel_map(column, np.flatnonzero(wanted.any(axis=0)).tolist())

    def _row(self, sky: int) -> tuple[np.ndarray, np.ndarray]:
        """A sky's log-weights, and the errors of the fitted form where it has been checked."""
        gains, rough, accurate = (
            table[sky, : self.used[sky]] for table in (self._gains, self._rough, self._accurate)
        )
        checked = ~np.isnan(accurate)
        fitted = rough * (accurate[checked].sum() - _TINY) / (rough[checked].sum() - _TINY)
        log_dets = np.where(checked, accurate, fitted)
        return (gains - log_dets) / 2, (accurate - fitted)[checked] / 2
