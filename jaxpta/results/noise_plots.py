"""The figure of a pulsar's noise fit."""

import numpy as np
import scipy.stats
from matplotlib import colormaps
from matplotlib.figure import Figure

from jaxpta.results.drawing import BLACK, canvas
from jaxpta.results.noise import Whitened

CAPTION = (
    "Whitened residuals at the best fit, by backend. If the model is right, they show no pattern "
    "and follow the curve, a standard normal."
)
# The strong colours first, and then their pale partners.
_COLOURS = colormaps["tab20"](np.r_[0:20:2, 1:20:2])


def figure(whitened: Whitened) -> Figure:
    names = np.unique(whitened.backends).tolist()
    named = names[: len(_COLOURS)]
    drawn = canvas(height=3.4 + 0.05 * len(named))
    series, side = drawn.subplots(1, 2, sharey=True, width_ratios=[4, 1])
    for number, name in enumerate(names):
        rows, colour = whitened.backends == name, _COLOURS[number % len(_COLOURS)]
        points = whitened.mjd[rows], whitened.residuals[rows]
        series.plot(*points, ".", markersize=2.5, color=colour, rasterized=True)
    series.set(xlabel="MJD", ylabel="Whitened residual")
    series.locator_params(axis="x", nbins=5)
    finite, heights = whitened.residuals[np.isfinite(whitened.residuals)], np.linspace(-4, 4, 81)
    side.hist(finite, 40, density=True, orientation="horizontal", color="0.75")
    side.plot(scipy.stats.norm.pdf(heights), heights, color=BLACK, linewidth=1)
    side.set_xticks([])
    # Names go in afterwards: a legend would drop one that starts with "_", and read "$" as maths.
    lines, blanks = series.lines[: len(named)], ["-"] * len(named)
    legend = drawn.legend(
        lines, blanks, loc="outside lower center", ncols=3, frameon=False, fontsize=7, markerscale=3
    )
    for text, name in zip(legend.get_texts(), named, strict=True):
        text.set(text=name or "(no backend)", parse_math=False)
    return drawn
