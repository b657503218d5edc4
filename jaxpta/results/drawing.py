"""What all figures share. None uses pyplot's state, so they work without a display."""

from collections.abc import Collection

import numpy as np
import scipy.ndimage
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxpta.errors import InputError

BLACK, BLUE, ORANGE, RED = "#222222", "#0b62a4", "#d9822b", "#c0392b"


def canvas(width: float = 5.6, height: float = 4.2) -> Figure:
    """An empty figure of so many inches."""
    return Figure((width, height), layout="constrained")


def require_plot(name: str, available: Collection[str]) -> None:
    if name not in available:
        raise InputError(f"This result has the plots {', '.join(available)}; not {name!r}.")


def contours(
    axes: Axes, columns: list[np.ndarray], weights: np.ndarray | None, colour: str, bins: int = 36
) -> None:
    """Around 68% and 95% of the points."""
    density, x, y = np.histogram2d(columns[0], columns[1], bins, weights=weights)
    density = scipy.ndimage.gaussian_filter(density, 1.0)
    falling = np.sort(density, axis=None)[::-1]
    levels = np.unique(falling[np.searchsorted(falling.cumsum() / falling.sum(), [0.95, 0.68])])
    axes.contour((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, density.T, levels, colors=colour)
