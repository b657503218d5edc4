"""The result of `detect`: numbers with their errors, the draws behind them, and a verdict."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxpta.data import CompressedArray, Prepared
from jaxpta.errors import InputError
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.likelihood import Model, Process
from jaxpta.priors import Fixed, Prior
from jaxpta.results.base import DICTIONARY, Result
from jaxpta.results.posterior import Interval, Posterior
from jaxpta.results.text import plain
from jaxpta.significance.families import scramble_positions
from jaxpta.significance.optimal import BinnedCorrelations
from jaxpta.significance.pvalue import PValue, p_value
from jaxpta.significance.sweep import Scrambles
from jaxpta.spectra import YEAR, Spectrum, named_spectrum

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COMMON = {"log10_A": "gw_log10_A", "gamma": "gw_gamma"}
CHECKS = {
    "hd_monopole": "Hellings-Downs / monopole",
    "hd_dipole": "Hellings-Downs / dipole",
    "hd_plus_monopole": "with a monopole as well / without",
    "hd_plus_dipole": "with a dipole as well / without",
    "hd_plus_curn": "with an uncorrelated process as well / without",
    "hd_plus_ephemeris": "with ephemeris errors as well / without",
    "hd_curn_with_ephemeris": "Hellings-Downs / uncorrelated, both with ephemeris errors",
}


class AmplitudeLimit(NamedTuple):
    """The 95% upper limit on the strain at 1/yr for the slope `gamma`, with its Monte Carlo error.

    `by_prior` says that it lies within a factor of two of the prior's upper edge.
    """

    amplitude: float
    error: float
    gamma: float
    by_prior: bool

    def __str__(self) -> str:
        text = f"{self.amplitude:.3g} ± {self.error:.1g} at gamma = {self.gamma:.2f}"
        return text + ", set by the prior's edge and not by the data" * self.by_prior


@dataclass(frozen=True, eq=False, repr=False)
class Detection(Result):
    """What an array says about a gravitational-wave background. Check `converged` first.

    `ln_evidence` has the keys noise, curn and hd.
    `curn` and `hd` are the two posteriors. A scramble's ln BF comes from the first
    `scrambles.draws` of the CURN draws, taken in `draw_order`, whose rows are (chain, draw).
    `problems` says why a run did not converge.

    `checks` has the keys of `CHECKS`. For a spectrum other than a power law, `bands` has the
    median, 5% and 95% of each bin's variance under curn and hd. `fitted_noise` is the noise
    dictionary that was fitted to data without one. A spectrum of the user's own is not stored.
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
    checks: dict[str, Estimate] = field(default_factory=dict)
    upper_limit: AmplitudeLimit | None = None
    bands: dict[str, np.ndarray] = field(default_factory=dict)
    fitted_noise: dict[str, Any] = field(default_factory=dict)
    own_spectrum: Spectrum | None = None

    @property
    def spectrum(self) -> str:
        """power-law, broken, free or own."""
        return self.settings.get("spectrum", "power-law")

    @property
    def common(self) -> dict[str, str]:
        """The common parameters' short and full names."""
        return {name.removeprefix("gw_"): name for name in self.priors if name.startswith("gw_")}

    @property
    def noise_model(self) -> dict[str, str]:
        """Each pulsar's processes in words. It is empty for evenly sampled data."""
        if not isinstance(self.array, CompressedArray):
            return {}
        pairs = zip(self.array.names, self.array.processes, strict=True)
        return {name: own.describe(self.settings["red_bins"]) for name, own in pairs}

    @property
    def notes(self) -> list[str]:
        """What a reader must know to use the figures."""
        fitted = (
            "The data came with no noise dictionary, so each pulsar's white noise was fitted, "
            "and is held at its best fit (noise.json). `jaxpta noise` shows its posterior."
        ) + " DM noise is in the model where the data can measure it." * any(
            "_dm_gp_" in key for key in self.fitted_noise
        )
        skipped = "Ephemeris errors were not checked: that needs the TOAs, not a compressed array."
        unchecked = bool(self.checks) and "hd_plus_ephemeris" not in self.checks
        return [fitted] * bool(self.fitted_noise) + [skipped] * unchecked

    @property
    def significance(self) -> PValue:
        """How the true sky's ln BF ranks among the scrambles'."""
        return p_value(self.ln_bf_hd_curn.value, self.scrambles.ln_bf)

    def process(self, correlation: Any = "hd") -> Process:
        """The analysed common process, or the same with another correlation pattern."""
        bins = self.settings["common_bins"]
        if self.spectrum == "own" and self.own_spectrum is None:
            raise InputError(
                "A spectrum of your own is not stored. Put it back with "
                "dataclasses.replace(result, own_spectrum=...)."
            )
        return Process(correlation, bins, self.own_spectrum or named_spectrum(self.spectrum, bins))

    def model(self, correlation: Any = "hd") -> Model:
        """The model with that `process`."""
        return Model(
            self.array, [self.process(correlation)], self.settings["red_bins"], self.priors
        )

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
        summary |= {"notes": self.notes} | dict.fromkeys(COMMON)
        estimates = {
            key: getattr(self, key) for key in ("ln_bf_hd_curn", "ln_bf_curn_noise", "os_snr")
        }
        estimates |= {f"ln_evidence_{key}": value for key, value in self.ln_evidence.items()}
        estimates |= {f"ln_bf_{key}": value for key, value in self.checks.items()}
        for key, name in self.common.items():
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
            "upper_limit": self.upper_limit and self.upper_limit._asdict(),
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

    @property
    def extra_files(self) -> tuple[str, ...]:
        return (DICTIONARY,) * bool(self.fitted_noise)

    def documents(self) -> list[Any]:
        return [self.fitted_noise] * bool(self.fitted_noise) + [self.summary()]

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        rows = [
            ("ln BF, Hellings-Downs / uncorrelated", str(self.ln_bf_hd_curn)),
            ("ln BF, uncorrelated / noise only", str(self.ln_bf_curn_noise)),
            ("Optimal-statistic S/N", f"{self.os_snr} (spread {self.os_snr_draws.std():.2f})"),
        ]
        rows += [
            (f"ln BF, {text}", str(self.checks[key]))
            for key, text in CHECKS.items()
            if key in self.checks
        ]
        for key, name in self.common.items():
            interval = self.interval(name)
            text = str(interval) if name in self.hd.names else f"{interval.median:.2f} (fixed)"
            injected = f", injected {self.injection[name]:.2f}" if name in self.injection else ""
            rows.append((key, text + injected))
        if self.upper_limit:
            rows.append(("Amplitude, 95% upper limit", str(self.upper_limit)))
        count, exceed, p, (low, high) = self.significance
        if count:
            rows.append(("Scrambles that reach the true sky", f"{exceed:,} of {count:,}"))
            rows.append(("p-value", f"{p:.2g} (95%: {low:.2g} to {high:.2g})"))
        return rows

    def plot(self, name: str) -> "Figure":
        """One figure of the report: spectrum, corner, correlations, scrambles, match or traces."""
        from jaxpta.results import plots  # matplotlib takes long to import

        return plots.figure(self, name)

    @property
    def heading(self) -> str:
        years = self.array.span / YEAR
        return f"{len(self.array)} pulsars over {years:.1f} yr, analysed in {self.seconds:.0f} s"
