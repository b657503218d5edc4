"""Quantiles of a density along one coordinate or two, from few of its values and gradients."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import scipy.interpolate
import scipy.special

LogDensityAndGradient = Callable[[np.ndarray], tuple[float, np.ndarray]]

# In ln: what lies this far below the peak is not resolved, and the error allowed at the peak.
_DEPTH, _ERROR = 11.0, 0.1
_MOST_NODES, _STEPS = 60, np.linspace(0, 1, 24, endpoint=False)


class Profile(NamedTuple):
    """A density on a fine `grid`: its distribution function, ln of its integral, and the mean of
    the gradient of its ln, which is the gradient of `log_mass` in the other coordinates."""

    grid: np.ndarray
    levels: np.ndarray
    log_mass: float
    gradient: np.ndarray

    def quantiles(self, scores: np.ndarray) -> np.ndarray:
        """At the levels of these standard normal scores."""
        return np.interp(scipy.special.ndtr(scores), self.levels, self.grid)


def profile(
    function: Callable[[float], tuple[float, np.ndarray]], axis: int, nodes: Iterable[float]
) -> Profile:
    """Between the outermost `nodes`, which are added to until cubics describe the log density."""
    known = {node: function(node) for node in nodes}
    while True:
        x = np.array(sorted(known))
        values, gradients = (np.array(part) for part in zip(*map(known.get, x), strict=True))
        widths, rise = np.diff(x), np.diff(values)
        left, right = gradients[:-1, axis] * widths, gradients[1:, axis] * widths
        # A peak between two nodes lies below both their tangents.
        peaked = (left > 0) & (right < 0)
        crossing = np.clip((rise - right) / np.where(peaked, left - right, 1), 0, 1)
        summits = values[:-1] + peaked * left * crossing
        tops = summits.clip(values[:-1]).clip(values[1:])
        depths = np.maximum(values.max() - tops, 0)
        rough = np.abs(left + right - 2 * rise) / 8 > _ERROR * (1 + depths)
        wanted = np.flatnonzero(rough & (depths < _DEPTH))
        if not len(wanted) or len(known) >= _MOST_NODES:
            break
        for node in x[wanted] + widths[wanted] / 2:
            known[node] = function(node)
        if len(known) == len(x):  # no number lies between the nodes
            break

    t = _STEPS[:, None]
    bend = ~rough * t * (1 - t) * ((left - rise) * (1 - t) - (right - rise) * t)
    logs = np.append((values[:-1] + rise * t + bend).T, values[-1])
    grid = np.append((x[:-1] + widths * t).T, x[-1])
    # Each step's mass is that of an exponential, so a wall beside the peak adds none.
    highs, falls = np.maximum(logs[1:], logs[:-1]), np.abs(np.diff(logs))
    masses = np.diff(grid) * np.exp(highs - logs.max()) * scipy.special.exprel(-falls)
    levels = np.append(0.0, masses.cumsum()) / masses.sum()
    middles = (grid[1:] + grid[:-1]) / 2
    slopes = scipy.interpolate.make_interp_spline(x, gradients, k=1)(middles)
    gradient = np.diff(levels) * (np.diff(levels) > 1e-5) @ slopes
    return Profile(grid, levels, logs.max() + np.log(masses.sum()), gradient)


class Slices:
    """A density through `centre`, inside the box from `low` to `high`."""

    def __init__(
        self, function: LogDensityAndGradient, centre: np.ndarray, low: np.ndarray, high: np.ndarray
    ):
        self._function, self._box = function, np.transpose([low, high])
        self._centre = centre.clip(low, high)

    def _nodes(self, axis: int, hints: Iterable[float] = ()) -> list[float]:
        return [*(list(hints) or [self._centre[axis]]), *self._box[axis]]

    def _at(self, changes: dict[int, float]) -> tuple[float, np.ndarray]:
        point = self._centre.copy()
        point[list(changes)] = list(changes.values())
        return self._function(point)

    def single(self, axis: int) -> Profile:
        return profile(lambda x: self._at({axis: x}), axis, self._nodes(axis))

    def pair(
        self, parent: int, child: int, scores: np.ndarray
    ) -> tuple[Profile, Callable[[np.ndarray], np.ndarray]]:
        """The `parent` with the `child` integrated out, and given it, the child's quantiles."""
        rows: dict[float, Profile] = {}

        def marginal(x: float) -> tuple[float, np.ndarray]:
            near = rows[min(rows, key=lambda other: abs(other - x))] if rows else None
            nodes = self._nodes(child, near.quantiles(np.array([-4.8, 0, 4.8])) if near else ())
            rows[x] = profile(lambda y: self._at({parent: x, child: y}), child, nodes)
            return rows[x].log_mass, rows[x].gradient

        outer = profile(marginal, parent, self._nodes(parent))
        # A narrow ridge can bend where the marginal is smooth.
        for x in outer.quantiles(np.array([0, 2, -2, 1, -1, 3, -3, *np.arange(-3.5, 4)])):
            known = sorted(rows)
            after = np.clip(np.searchsorted(known, x), 1, len(known) - 1)
            one, other = (rows[known[i]].quantiles(np.arange(2)) for i in (after - 1, after))
            if abs(one[0] - other[0]) > 2 * min(one[1] - one[0], other[1] - other[0]):
                marginal(x)
        table = [rows[x].quantiles(scores) for x in sorted(rows)]
        return outer, scipy.interpolate.Akima1DInterpolator(sorted(rows), table, method="makima")
