"""The result of `fit_astro`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxpta.astro import (
    Case,
    Parameters,
    Prior,
    SpectrumPosterior,
    TimingData,
    UpperLimit,
    effective_rate,
)
from jaxpta.astro.predictions import Predictions, frequencies_for
from jaxpta.astro.prior import NAMES
from jaxpta.inference.diagnostics import Convergence, Estimate, chain_error, effective_size
from jaxpta.results.base import Result
from jaxpta.results.posterior import Interval, Posterior
from jaxpta.results.text import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADLINE = ("log10_n_eff", "tau0", "log10_mstar", "e0", "log10_zeta0")
STAND_IN = (
    "The upper-limit likelihood is a stand-in, calibrated on the paper's results. "
    "Its agreement with the paper validates nothing."
)
_INFORMATION_BINS = 10


def with_rate(values: np.ndarray) -> dict[str, np.ndarray]:
    """Each parameter, from the last axis, and `log10_n_eff`."""
    parameters = Parameters(*np.moveaxis(np.asarray(values), -1, 0))
    return parameters._asdict() | {"log10_n_eff": np.log10(effective_rate(parameters))}


@dataclass(frozen=True, eq=False, repr=False)
class AstroFit(Result):
    """What a spectrum or a limit says about black-hole binaries. Check `converged` first.

    `ln_evidence` is relative to a perfect fit, or for a limit to no signal; for a free spectrum's
    posterior to that model, and for timing data to the pulsars' own noise alone. `predictions` has
    the keys prior, posterior, best_fit and, for a simulation, injection.
    """

    case: Case
    settings: dict[str, Any]
    prior: Prior
    prior_draws: np.ndarray
    posterior: Posterior
    ln_evidence: Estimate
    best_fit: Parameters
    predictions: dict[str, Predictions]
    convergence: Convergence
    diagnostics: dict[str, Any]
    problems: tuple[str, ...]
    versions: dict[str, str]
    seconds: float

    @property
    def frequencies(self) -> np.ndarray:
        """Those of the predicted strain, in Hz. The last is 1/yr."""
        return frequencies_for(self.case.observation)

    @property
    def notes(self) -> list[str]:
        """What a reader must know to use the figures."""
        observation = self.case.observation
        if isinstance(observation, UpperLimit):
            return [STAND_IN]
        notes = []
        if "white_noise" in self.diagnostics:
            notes.append("The data came with no noise dictionary, so their white noise was fitted.")
        if isinstance(observation, TimingData):
            return notes
        bins, chi2 = len(observation.frequencies), -2 * self.diagnostics["best_log_likelihood"]
        if isinstance(observation, SpectrumPosterior):
            chi2 += 2 * observation.log_ratios.max(axis=1).sum()
        if chi2 > bins + 5 * np.sqrt(2 * bins):
            notes.append(f"The model does not fit: at best, chi^2 is {chi2:.0f} for {bins} bins.")
        return notes

    @cached_property
    def samples(self) -> dict[str, np.ndarray]:
        """The (chain, draw) posterior samples of each parameter, and of `log10_n_eff`."""
        return with_rate(self.posterior.draws)

    @cached_property
    def prior_samples(self) -> dict[str, np.ndarray]:
        return with_rate(self.prior_draws)

    @property
    def injection(self) -> dict[str, float]:
        found = {} if self.case.injection is None else with_rate(np.array(self.case.injection))
        return {name: float(value) for name, value in found.items()}

    @property
    def free(self) -> list[str]:
        """The parameters that are not fixed."""
        return [name for name, low, high in zip(NAMES, *self.prior, strict=True) if high > low]

    def interval(self, name: str) -> Interval:
        """The posterior median and 90% interval of a parameter, or of `log10_n_eff`."""
        return Interval.of(self.samples[name])

    def information(self, name: str) -> Estimate:
        """The Kullback-Leibler divergence of a marginal posterior from its prior, in bits.

        It is taken over the prior's ten deciles, less the bias of a finite sample, so it is a lower
        bound, and cannot pass 3.3.
        """
        draws, prior, count = self.samples[name], self.prior_samples[name], _INFORMATION_BINS
        if not np.ptp(prior):
            return Estimate(0.0, 0.0)
        bins = np.searchsorted(np.quantile(prior, np.arange(1, count) / count), draws)
        gains = np.log2(count * np.bincount(bins.ravel())[bins] / bins.size)
        noise = (1 / float(effective_size(draws)) + 1 / len(prior)) / (2 * np.log(2))
        error = np.hypot(chain_error(gains), noise * np.sqrt(2 * (count - 1)))
        error = np.hypot(error, gains.std() / np.sqrt(len(prior)))
        return Estimate(float(gains.mean() - noise * (count - 1)), float(error))

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        parameters = {
            name: self.interval(name)._asdict()
            | dict(zip(["bits", "bits_error"], self.information(name), strict=True))
            for name in self.samples
        }
        strain = Interval.of(self.predictions["posterior"].strain[:, -1])
        return plain(
            {
                "converged": self.converged,
                "problems": self.problems,
                "notes": self.notes,
                "ln_evidence": self.ln_evidence.value,
                "ln_evidence_error": self.ln_evidence.error,
                "h_c_at_one_per_year": strain._asdict(),
                "parameters": parameters,
                "best_fit": self.best_fit._asdict(),
                "injection": self.injection,
                "diagnostics": self.diagnostics,
                "settings": self.settings,
                "seconds": self.seconds,
            }
        )

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        rows, injection = [("ln Z", str(self.ln_evidence))], self.injection
        for name in HEADLINE:
            injected = f", injected {injection[name]:.2f}" if injection else ""
            rows.append((name, f"{self.interval(name)}{injected}"))
        return rows

    def plot(self, name: str) -> "Figure":
        """A figure: spectrum, masses, redshifts, black_holes, marginals, corner or full_corner."""
        from jaxpta.results import astro_plots  # matplotlib takes long to import

        return astro_plots.figure(self, name)

    @property
    def title(self) -> str:
        bins = len(self.case.observation.frequencies)
        kinds: dict[type, str] = {
            SpectrumPosterior: "A free spectrum of ",
            TimingData: "Timing data at ",
        }
        kind = kinds.get(type(self.case.observation), "")
        data = self.settings["case"] or f"{kind}{bins} frequencies"
        own = ", ".join([*self.settings["ranges"], *self.settings["replaced"]])
        return f"{data}, {self.settings['prior']} prior" + (f" with other {own}" if own else "")

    @property
    def heading(self) -> str:
        return f"{self.title}, analysed in {self.seconds:.0f} s"
