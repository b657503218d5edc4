"""Lattice rules on the unit cube, stretched and sheared to put nodes where the integrand is."""

from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import rel_entr

Column = Float[np.ndarray, " node"]

# A rule is this many interleaved copies of a coarser one, and their scatter measures its error.
_COPIES = 4
_CANDIDATES = 256
# An axis is refitted to a histogram on cells that hold equal numbers of its nodes.
_CELLS = np.linspace(0, 1, 33)
_KERNELS = 16
_KERNEL_WIDTH = 4.0
_KNOTS = np.sinh(np.linspace(-8, 8, 64))
# The share of a refitted axis that follows the old one, so that a few heavy nodes cannot take it.
_INERTIA = 0.1
_TILTS = np.sinh(np.linspace(-1.5, 1.5, 21))
# The entropy, in nats, that a tilt must save. On a plateau it would only follow noise.
_LEAST_GAIN = 0.3


@cache
def _generator(size: int, axes: int) -> Int[np.ndarray, " axis"]:
    """A vector `(1, a, a^2...)` whose lattice and its copies have a small worst-case error."""
    steps = np.arange(size)[:, None]

    def worst_error(vector: np.ndarray) -> float:
        x = steps * vector % size / size
        terms = (1 + 2 * np.pi**2 * (x * x - x + 1 / 6)).prod(1) - 1
        return terms.mean() * terms[::_COPIES].mean()

    odd = np.unique(np.linspace(0, size // 4, _CANDIDATES, dtype=int)) * 2 + 1
    return min(odd[:, None] ** np.arange(axes) % size, key=worst_error)


def _histogram(values: Column, weights: Column, edges: np.ndarray) -> np.ndarray:
    """Values beyond the edges count in the outermost cells."""
    return np.bincount(np.searchsorted(edges[1:-1], values), weights, len(edges) - 1)


class Axis(NamedTuple):
    """A density of nodes, with the fraction `below` each of the `knots` and flat between them.

    It slides by `tilt * (other - pivot)`, to follow a ridge across another coordinate.
    """

    knots: Float[np.ndarray, " knot"] = np.array([0.0, 1.0])
    below: Float[np.ndarray, " knot"] = np.array([0.0, 1.0])
    tilt: float = 0.0
    pivot: float = 0.0

    def place(self, even: Column, other: Column | None) -> tuple[Column, Column]:
        """Where evenly spread points go in [0, 1], and ln of the Jacobian."""
        slide = 0.0 if other is None else self.tilt * (other - self.pivot)
        low, high = (np.interp(end - slide, self.knots, self.below) for end in (0, 1))
        levels = low + (high - low) * even
        piece = np.searchsorted(self.below, levels) - 1
        slopes = np.diff(self.knots)[piece] / np.diff(self.below)[piece]
        return np.interp(levels, self.below, self.knots) + slide, np.log(slopes * (high - low))

    def refitted(self, places: Column, shares: Column, other: Column | None) -> Axis:
        """The axis that suits an integral of which the nodes at `places` held these `shares`."""
        edges, tilt, pivot = np.interp(_CELLS, self.below, self.knots), 0.0, 0.0
        if other is not None:
            pivot = float(shares @ other)
            edges += self.tilt * (pivot - self.pivot)
            # Cells finer than the lattice would take its rows for ridges.
            tilt = self._best_tilt(places, shares, other - pivot, edges[::4])
            places = places - tilt * (other - pivot)
        # Root sums of squares, as in VEGAS, favour the places that the other axes serve badly.
        below = np.append(0.0, np.cumsum(np.sqrt(_histogram(places, shares**2, edges))))
        below = (1 - _INERTIA) * below / below[-1] + _INERTIA * _CELLS
        quantiles = np.interp((np.arange(_KERNELS + 1) + 0.5) / (_KERNELS + 1), below, edges)
        # Cauchy kernels, whose tails leave some nodes at every distance from a narrow peak.
        centres, widths = (quantiles[1:] + quantiles[:-1]) / 2, _KERNEL_WIDTH * np.diff(quantiles)
        slides = -tilt * pivot, tilt * (1 - pivot)
        ends = -max(slides), 1 - min(slides)
        inside = (centres + np.outer(_KNOTS, widths)).clip(*ends)
        knots = np.union1d(ends, inside)
        below = np.arctan2(knots[:, None] - centres, widths).sum(1)
        below, distinct = np.unique((below - below[0]) / (below[-1] - below[0]), return_index=True)
        return Axis(knots[distinct], below, tilt, pivot)

    def _best_tilt(
        self, places: Column, shares: Column, across: Column, edges: np.ndarray
    ) -> float:
        """The tilt of least entropy: a regression would see a plateau and miss the ridge by it."""

        def sharpness(tilt: float) -> float:
            values = places - tilt * across
            widths = np.diff(
                [min(edges[0], values.min()), *edges[1:-1], max(edges[-1], values.max())]
            )
            gain = rel_entr(_histogram(values, shares, edges), widths).sum()
            return gain - _LEAST_GAIN * (tilt != 0)

        # The second term keeps the step finite if one node holds everything.
        length = np.sqrt(shares @ across**2) + 0.1 * across.std()
        step = np.ptp(np.quantile(edges, [0.35, 0.65])) / length
        return max([0.0, *(self.tilt + step * _TILTS)], key=sharpness)


class Rule(NamedTuple):
    """`size` nodes, a power of two, on up to three axes. Each `shift` gives unrelated errors.

    The first axis slides with the second, as an amplitude does with its slope.
    """

    size: int
    axes: tuple[Axis, ...]
    shift: int

    def nodes(self) -> tuple[Float[np.ndarray, "axis node"], Column]:
        """The nodes, and ln of their weights."""
        count = len(self.axes)
        offsets = (self.shift * self.size * np.sqrt([2, 3, 5][:count])).astype(int)
        steps = np.outer(_generator(self.size, count), np.arange(self.size)) + offsets[:, None]
        places = (steps % self.size + 0.5) / self.size
        log_weights = np.full(self.size, -np.log(self.size))
        for at in reversed(range(count)):
            places[at], log_jacobian = self.axes[at].place(places[at], _other(places, at))
            log_weights += log_jacobian
        return places, log_weights

    def refitted(self, shares: Column) -> Rule:
        """The rule that suits an integral of which our nodes held these `shares`."""
        places, _ = self.nodes()
        axes = (
            a.refitted(places[at], shares, _other(places, at)) for at, a in enumerate(self.axes)
        )
        return self._replace(axes=tuple(axes))

    def variance(self, shares: Column) -> float:
        """The squared relative error of that integral, were the copies' errors independent."""
        if not self.axes:
            return 0.0
        return float(_COPIES * shares.reshape(-1, _COPIES).sum(0).var(ddof=1))


def _other(places: Float[np.ndarray, "axis node"], axis: int) -> Column | None:
    return places[1] if axis == 0 and len(places) > 1 else None
