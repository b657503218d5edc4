"""The result of `run_study`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from jaxpta.inference.diagnostics import Estimate
from jaxpta.results.base import Result
from jaxpta.results.text import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FACTORS = {
    "ln_bf_hd_noise": "ln BF(HD/noise)",
    "ln_bf_curn_noise": "ln BF(CURN/noise)",
    "ln_bf_hd_curn": "ln BF(HD/CURN)",
}


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """`table` has each of `FACTORS` and its `_error`, by array, sky, kind, noise and realisation.

    A cell that did not converge holds NaN, and is named in `problems`.
    """

    table: xr.Dataset
    settings: dict[str, Any]
    problems: tuple[str, ...]
    versions: dict[str, str]

    @property
    def seconds(self) -> float:
        """The sum of the cells' times. Each core works on a cell of its own."""
        return float(self.table.seconds.sum())

    @property
    def diagnostics(self) -> dict[str, Any]:
        errors = {f"largest_{n}_error": float(self.table[f"{n}_error"].max()) for n in FACTORS}
        return {"cells": self.table.seconds.size, **errors}

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each array with each sky."""
        arrays, skies = (self.table[name].values.tolist() for name in ("array", "sky"))
        return [(array, sky) for array in arrays for sky in skies]

    def gain(self, array: str, sky: str, name: str = "ln_bf_hd_curn") -> Estimate:
        """A population's ln BF less its twin's, averaged over noise levels and realisations.

        The error is from the scatter between realisations, so one realisation has none.
        """
        values = self.table[name].sel(array=array, sky=sky)
        gains = (values.sel(kind="population") - values.sel(kind="isotropic")).values.mean(0)
        error = gains.std(ddof=1) / np.sqrt(len(gains)) if len(gains) > 1 else np.nan
        return Estimate(float(gains.mean()), float(error))

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        gains = [
            {"array": array, "sky": sky} | {n: self.gain(array, sky, n)._asdict() for n in FACTORS}
            for array, sky in self.pairs
        ]
        means = self.table[list(FACTORS)].mean("realisation", skipna=False)
        return plain(
            {
                "converged": self.converged,
                "problems": self.problems,
                "population_less_twin": gains,
                "means": means.to_dict(),
                "diagnostics": self.diagnostics,
                "settings": self.settings,
                "seconds": self.seconds,
            }
        )

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        shown = "ln_bf_hd_noise", "ln_bf_hd_curn"
        text = str if self.table.sizes["realisation"] > 1 else lambda gain: f"{gain.value:.2f}"
        return [("Population less twin", "; ".join(FACTORS[name] for name in shown))] + [
            (", ".join(pair), "; ".join(text(self.gain(*pair, name)) for name in shown))
            for pair in self.pairs
        ]

    def plot(self, name: str = "ln_bf_hd_curn") -> "Figure":
        """One of `FACTORS` against the noise, with a panel for each array and sky."""
        from jaxpta.results import study_plots  # matplotlib takes long to import

        return study_plots.figure(self, name)

    @property
    def title(self) -> str:
        count = self.table.sizes["realisation"]
        return f"{self.table.seconds.size:,} data sets, in {count} realisation{'s' * (count > 1)}"

    @property
    def heading(self) -> str:
        return self.title
