"""The table of log-weights, one for each scrambled sky and draw, filled in as far as is needed.

Every entry gets its quadratic term by conjugate gradients. Its log-determinant is `-tr M^2 / 2`
times one factor for the draw and one for the sky. Accurate determinants, at entries chosen by
their weight, fit the sky's factor and measure its error, and replace the entries that they cover.
"""

from collections.abc import Callable

import jax
import numpy as np
import scipy.special

from jaxpta.inference.ratios import Ratios, gains_and_traces, whiten
from jaxpta.running import parallel_map

_BLOCK = 32
_FIRST_CHECKS = 8
# In ln BF, the error that a sky's approximate determinants may leave.
_TOLERANCE = 0.008


class WeightTable:
    """Rows are skies and columns are draws. Sky `i` uses the first `used[i]` draws."""

    def __init__(self, ratios: Ratios, crosses: np.ndarray, references: np.ndarray):
        self._ratios, self._crosses = ratios, crosses
        self._references = jax.device_put(list(references))
        self._reference_squares = (references**2).sum(0)
        self._draws = np.empty((0, len(ratios.model.space.names)))
        self._draw_factors = np.empty(0)
        self._gains, self._rough, self._accurate = np.empty((3, len(crosses), 0))
        self.used = np.zeros(len(crosses), dtype=int)

    def fill(self, skies: np.ndarray, draws: np.ndarray) -> None:
        """Bring `skies`, which all use as many draws now, up to the list `draws`."""
        start, known = self.used[skies[0]], len(self._draws)
        if len(draws) > known:
            self._draws, more = draws, (0, len(draws) - known)
            self._draw_factors = np.pad(self._draw_factors, more)
            self._gains, self._rough, self._accurate = (
                np.pad(table, ((0, 0), more), constant_values=np.nan)
                for table in (self._gains, self._rough, self._accurate)
            )
        size = _BLOCK if len(skies) > 8 else 1
        padded = np.resize(skies, (-(-len(skies) // size), size))
        blocks = jax.device_put(list(self._crosses[padded]))

        def column(index: int) -> None:
            draw = whiten(self._ratios.model, draws[index])
            if index >= known:
                log_det = np.sum([self._ratios.log_det(draw, sky) for sky in self._references])
                trace = (self._reference_squares * np.asarray(draw.pair_weights)).sum()
                # For a vanishing process both are rounding errors, and the factor tends to -1/2.
                self._draw_factors[index] = (log_det - 0.5e-9) / (trace + 1e-9)
            terms = [np.asarray(gains_and_traces(draw, block)) for block in blocks]
            gains, traces = np.concatenate(terms, axis=1)[:, : len(skies)]
            self._gains[skies, index] = gains
            self._rough[skies, index] = traces * self._draw_factors[index]

        parallel_map(column, range(start, len(draws)))
        self.used[skies] = len(draws)

    def log_weights(self, sky: int) -> np.ndarray:
        """The best present values for one sky."""
        return self._row(sky)[0]

    def check(
        self, rng: np.random.Generator, progress: Callable[[float], None] = lambda fraction: None
    ) -> np.ndarray:
        """Add accurate determinants until each sky's error from the others is small; return it."""
        while True:
            rows = [self._row(sky) for sky in range(len(self.used))]
            # A sky's own few residuals can be small by chance, so the others' set a floor.
            pooled = np.sqrt(np.mean(np.concatenate([row[1] for row in rows]) ** 2)) if self._checked() else 0.0
            wanted, errors = np.zeros(self._gains.shape, dtype=bool), np.zeros(len(rows))
            for sky, (log_weights, residuals) in enumerate(rows):
                open_ = np.flatnonzero(np.isnan(self._accurate[sky, : self.used[sky]]))
                weights, checks = scipy.special.softmax(log_weights)[open_], len(residuals)
                errors[sky] = np.inf if len(open_) else 0.0
                if checks > 1:
                    scatter = max(pooled, residuals.std(ddof=1))
                    errors[sky] = scatter * np.sqrt(weights.sum() ** 2 / checks + weights @ weights)
                if errors[sky] > _TOLERANCE:
                    lots = log_weights[open_] + rng.gumbel(size=len(open_))
                    count = _FIRST_CHECKS if checks < 2 else max(4, checks // 2)
                    wanted[sky, open_[np.argsort(-lots)[:count]]] = True
            progress(float(np.mean(errors <= _TOLERANCE)))
            if not wanted.any():
                return np.hypot(errors, self._ratios.error)
            self._evaluate(wanted)

    def _checked(self) -> bool:
        return bool(np.isfinite(self._accurate).any())

    def _evaluate(self, wanted: np.ndarray) -> None:
        def column(index: int) -> None:
            draw = whiten(self._ratios.model, self._draws[index])
            for sky in np.flatnonzero(wanted[:, index]):
                log_det = float(self._ratios.log_det(draw, self._crosses[sky]))
                # NaN marks an open entry, so a failed one must not stay NaN.
                self._accurate[sky, index] = np.inf if np.isnan(log_det) else log_det

        parallel_map(column, np.flatnonzero(wanted.any(axis=0)))

    def _row(self, sky: int) -> tuple[np.ndarray, np.ndarray]:
        """A sky's log-weights, and the errors of the fitted form where it has been checked."""
        gains, rough, accurate = (
            table[sky, : self.used[sky]] for table in (self._gains, self._rough, self._accurate)
        )
        checked = ~np.isnan(accurate)
        fitted = rough * (accurate[checked].sum() - 1e-9) / (rough[checked].sum() - 1e-9)
        log_dets = np.where(checked, accurate, fitted)
        return (gains - log_dets) / 2, (accurate - fitted)[checked] / 2
