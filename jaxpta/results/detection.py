"""The result of `detect`: numbers with their errors, the draws behind them, and a verdict."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpta.data import Prepared
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.likelihood import Model, Process
from jaxpta.priors import Fixed, Prior
from jaxpta.results.base import Result
from jaxpta.results.posterior import Interval, Posterior
from jaxpta.results.text import describe, plain
from jaxpta.significance.families import scramble_positions
from jaxpta.significance.optimal import BinnedCorrelations
from jaxpta.significance.pvalue import PValue, p_value
from jaxpta.significance.sweep import Scrambles
from jaxpta.spectra import YEAR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMMON = {"log10_A": "gw_log10_A", "gamma": "gw_gamma"}


@dataclass(frozen=True, eq=False, repr=False)
class Detection(Result):
    """What an array says about a gravitational-wave background. Check `converged` first.

    `ln_evidence` has the keys noise, curn and hd.
    `curn` and `hd` are the two posteriors. A scramble's ln BF comes from the first
    `scrambles.draws` of the CURN draws, taken in `draw_order`, whose rows are (chain, draw).
    `problems` says why a run did not converge.
    """

    array: Prepared
    settings: dict[str, Any]
    priors: dict[str, Prior]
    ln_evidence: dict[str, Estimate]
    ln_bf_hd_curn: Estimate
    ln_bf_curn_noise: Estimate
    os_snr: Estimate
    os_snr_draws: np.ndarray
    correlations: BinnedCorrelations
    curn: Posterior
    hd: Posterior
    scrambles: Scrambles
    draw_order: np.ndarray
    convergence: Convergence
    diagnostics: dict[str, Any]
    problems: tuple[str, ...]
    injection: dict[str, float]
    versions: dict[str, str]
    seconds: float

    @property
    def significance(self) -> PValue:
        """How the true sky's ln BF ranks among the scrambles'."""
        return p_value(self.ln_bf_hd_curn.value, self.scrambles.ln_bf)

    def model(self, correlation: Any = "hd") -> Model:
        """The analysed model, or the same with another correlation pattern."""
        process = Process(correlation, self.settings["common_bins"])
        return Model(self.array, [process], self.settings["red_bins"], self.priors)

    def scramble_positions(self, index: int) -> np.ndarray:
        """The false positions of the pulsars in one scramble."""
        return np.asarray(scramble_positions(self.scrambles.key[index], len(self.array)))

    def interval(self, name: str) -> Interval:
        """A parameter's median and 90% interval under Hellings-Downs, or its fixed value."""
        prior = self.priors.get(name)
        return Interval(*[prior.value] * 3) if isinstance(prior, Fixed) else self.hd.interval(name)

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`. A number that could not be computed is None."""
        summary: dict[str, Any] = {"converged": self.converged, "problems": list(self.problems)}
        estimates = {
            key: getattr(self, key) for key in ("ln_bf_hd_curn", "ln_bf_curn_noise", "os_snr")
        }
        estimates |= {f"ln_evidence_{key}": value for key, value in self.ln_evidence.items()}
        for key, name in COMMON.items():
            median, *bounds = self.interval(name)
            summary |= {key: median, f"{key}_interval": bounds}
            if name in self.hd.names:
                estimates[f"hd_mean_{key}"] = self.hd.mean(name)
                estimates[f"curn_mean_{key}"] = self.curn.mean(name)
        for key, (value, error) in estimates.items():
            summary |= {key: value, f"{key}_error": error}
        summary |= {
            "os_snr_sd": float(self.os_snr_draws.std()),
            "scrambles": self.significance._asdict(),
            "diagnostics": self.diagnostics,
            "pulsars": len(self.array),
            "span_years": self.array.span / YEAR,
            "settings": self.settings,
            "injection": {
                key: self.injection[n] for key, n in COMMON.items() if n in self.injection
            },
            "seconds": self.seconds,
        }
        return plain(summary)

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        rows = [
            ("ln BF, Hellings-Downs / uncorrelated", str(self.ln_bf_hd_curn)),
            ("ln BF, uncorrelated / noise only", str(self.ln_bf_curn_noise)),
            ("Optimal-statistic S/N", f"{self.os_snr} (spread {self.os_snr_draws.std():.2f})"),
        ]
        for key, name in COMMON.items():
            interval = self.interval(name)
            text = str(interval) if name in self.hd.names else f"{interval.median:.2f} (fixed)"
            injected = f", injected {self.injection[name]:.2f}" if name in self.injection else ""
            rows.append((key, text + injected))
        count, exceed, p, (low, high) = self.significance
        if count:
            rows.append(("Scrambles that reach the true sky", f"{exceed:,} of {count:,}"))
            rows.append(("p-value", f"{p:.2g} (95%: {low:.2g} to {high:.2g})"))
        return rows

    def plot(self, name: str) -> "Figure":
        """One figure of the report: spectrum, corner, correlations, scrambles, match or traces."""
        from jaxpta.results import plots  # matplotlib takes long to import

        return plots.figure(self, name)

    def __repr__(self) -> str:
        heading = f"{len(self.array)} pulsars over {self.array.span / YEAR:.1f} yr"
        return describe(f"{heading}, analysed in {self.seconds:.0f} s", self.problems, self.rows())
