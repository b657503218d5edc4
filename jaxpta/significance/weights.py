"""The table of log-weights, one for each scrambled sky and draw, filled in as far as is needed.

Every entry gets its quadratic term by conjugate gradients. Its log-determinant is `-tr M^2 / 2`
times one factor for the draw and one for the sky. Accurate determinants, at entries chosen by
their weight, fit the sky's factor and measure its error, and replace the entries that they cover.
"""

import jax
import numpy as np
import scipy.special

from jaxpta.inference.ratios import Ratios
from jaxpta.running import parallel_map

_FIRST_CHECKS = 8
# In ln BF, the standard error that a sky's approximate determinants may leave.
_TOLERANCE = 0.011
# For a vanishing process, both sides of a factor's ratio are rounding errors. This sets its limit.
_TINY = 1e-9


class WeightTable:
    """Rows are skies and columns are draws. Sky `i` uses the first `used[i]` draws.

    The draws' factors come from the `references`, which are other skies of the same family.
    """

    def __init__(self, ratios: Ratios, crosses: np.ndarray, references: np.ndarray):
        self._ratios = ratios
        self._crosses = jax.device_put(np.concatenate([crosses, references]))
        self._references = len(crosses) + np.arange(len(references))
        self._reference_squares = (references**2).sum(0)
        self._draws: np.ndarray = np.empty((0, 0))
        self._draw_factors = np.empty(0)
        self._gains, self._rough, self._accurate = np.empty((3, len(crosses), 0))
        self.used = np.zeros(len(crosses), dtype=int)

    def fill(self, goals: np.ndarray, draws: np.ndarray) -> None:
        """Bring each sky up to its goal, a number of `draws`. That list may grow between calls."""
        self._draws, known = draws, len(self._draw_factors)
        if (more := goals.max() - known) > 0:
            self._draw_factors = np.pad(self._draw_factors, (0, more))
            self._gains, self._rough, self._accurate = (
                np.pad(table, ((0, 0), (0, more)), constant_values=np.nan)
                for table in (self._gains, self._rough, self._accurate)
            )

        def column(index: int) -> None:
            skies = np.flatnonzero((self.used <= index) & (index < goals))
            if not len(skies):
                return
            draw = self._ratios.whiten(draws[index])
            if index >= known:
                log_det = self._ratios.log_dets(draw, self._crosses, self._references).sum()
                trace = (self._reference_squares * np.asarray(draw.pair_weights)).sum()
                self._draw_factors[index] = (log_det - _TINY / 2) / (trace + _TINY)
            gains, traces = self._ratios.gains_and_traces(draw, self._crosses, skies)
            self._gains[skies, index] = gains
            self._rough[skies, index] = traces * self._draw_factors[index]

        parallel_map(column, range(self.used.min(), goals.max()))
        self.used = np.maximum(self.used, goals)

    def log_weights(self) -> list[np.ndarray]:
        """The best present values for each sky."""
        return [self._row(sky)[0] for sky in range(len(self.used))]

    def check(self, rng: np.random.Generator) -> np.ndarray:
        """Add accurate determinants until the others cost each ln BF little; return that error."""
        while True:
            rows = [self._row(sky) for sky in range(len(self.used))]
            # A sky's own few residuals can be small by chance, so all skies' set a floor.
            everyone = np.concatenate([residuals for _, residuals in rows])
            everyone = everyone[np.isfinite(everyone)]
            floor = np.sqrt(everyone @ everyone / max(1, len(everyone) - len(rows)))
            wanted, errors = np.zeros(self._gains.shape, dtype=bool), np.zeros(len(rows))
            for sky, (log_weights, residuals) in enumerate(rows):
                unchecked = np.flatnonzero(np.isnan(self._accurate[sky, : self.used[sky]]))
                weights, checks = scipy.special.softmax(log_weights)[unchecked], len(residuals)
                errors[sky], more = np.inf if len(unchecked) else 0.0, _FIRST_CHECKS
                if checks > 1:
                    scatter = max(floor, residuals.std(ddof=1))
                    errors[sky] = scatter * np.sqrt(weights.sum() ** 2 / checks + weights @ weights)
                    more = max(2, checks // 3)
                if errors[sky] > _TOLERANCE:
                    lots = log_weights[unchecked] + rng.gumbel(size=len(unchecked))
                    wanted[sky, unchecked[np.argsort(-lots)[:more]]] = True
            if not wanted.any():
                return np.hypot(errors, self._ratios.error)
            self._evaluate(wanted)

    def _evaluate(self, wanted: np.ndarray) -> None:
        def column(index: int) -> None:
            skies, draw = np.flatnonzero(wanted[:, index]), self._ratios.whiten(self._draws[index])
            log_dets = self._ratios.log_dets(draw, self._crosses, skies)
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
