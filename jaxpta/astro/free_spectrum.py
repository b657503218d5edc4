"""A free spectrum's posterior as a likelihood, bin by bin (Lamb, Taylor & van Haasteren 2023)."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.astro.mergers import PAPER
from jaxpta.astro.physics import Parameters, Physics
from jaxpta.astro.spectrum import BinarySpectrum
from jaxpta.astro.strain import check_frequencies
from jaxpta.spectra import YEAR, strain_to_psd

Bins = Float[np.ndarray, " bin"]

_STEP = 0.01
# Of the posterior over the prior. A few thousand draws say nothing about less.
_FLOOR = 1e-6


class SpectrumPosterior(NamedTuple):
    """ln of each bin's posterior over its uniform prior, on an even grid of `log10_rho`.

    The bins are taken as independent, and each as flat below the grid.
    """

    frequencies: Bins
    log10_rho: Float[np.ndarray, " point"]
    log_ratios: Float[np.ndarray, "bin point"]
    drop_span_yr: float

    @classmethod
    def of(
        cls, frequencies: Bins, points: np.ndarray, weights: np.ndarray, edges: tuple[float, float]
    ) -> SpectrumPosterior:
        """From a row of weighted `log10_rho` for each bin, whose prior has these `edges`."""
        borders = np.linspace(*edges, max(8, round((edges[1] - edges[0]) / _STEP)))
        grid, rows = (borders[1:] + borders[:-1]) / 2, []
        for own, weight in zip(*np.broadcast_arrays(points, weights), strict=True):
            counts = np.histogram(own, borders, weights=weight)[0]
            lower, upper = np.quantile(grid, [0.84, 0.975], weights=counts, method="inverted_cdf")
            # Narrow at a peak or an upper edge, and wide on the plateau far below, where the data
            # cannot tell one power from another.
            widths = np.clip(0.25 * (upper - lower), _STEP, 0.04) + 0.2 * (upper - 0.7 - grid).clip(
                0
            )
            kernel = np.exp(-(((grid[:, None] - grid) / widths[:, None]) ** 2) / 2)
            rows.append(np.log(kernel @ counts / kernel.sum(1) / counts.mean() + _FLOOR))
        return cls(frequencies, grid, np.array(rows), float(1 / (frequencies[0] * YEAR)))

    def checked(self) -> SpectrumPosterior:
        check_frequencies(self.frequencies, self.drop_span_yr)
        return self

    def strain_quantiles(self, levels: list[float]) -> Float[np.ndarray, "level bin"]:
        """Of the characteristic strain."""
        each = [
            np.quantile(self.log10_rho, levels, weights=np.exp(row), method="inverted_cdf")
            for row in self.log_ratios
        ]
        psd = 100.0 ** np.transpose(each) / self.frequencies[0]
        return np.sqrt(psd / strain_to_psd(self.frequencies, 1.0))

    def log_likelihood(self, parameters: Parameters, physics: Physics = PAPER) -> Array:
        """It is relative to the free spectrum's evidence."""
        frequencies, grid = jnp.asarray(self.frequencies), self.log10_rho
        variances = BinarySpectrum(physics)(frequencies, *parameters) * frequencies[0]
        place = (jnp.log10(variances + 1e-100) / 2 - grid[0]) / (grid[1] - grid[0])
        place = jnp.clip(place, 1, len(grid) - 3)
        # A cubic B-spline, whose gradient is smooth.
        t, first = place % 1, jnp.floor(place).astype(int) - 1
        shares = (1 - t) ** 3, 4 + t**2 * (3 * t - 6), 1 + 3 * t * (1 + t - t**2), t**3
        near = jnp.take_along_axis(self.log_ratios, first[:, None] + np.arange(4), axis=1)
        return (near * jnp.stack(shares, axis=1)).sum() / 6
