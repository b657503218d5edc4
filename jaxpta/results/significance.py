"""The result of `null_distribution`: every null of a detection, and what each can support."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.stats

from jaxpta.errors import InputError
from jaxpta.likelihood import Model
from jaxpta.results.base import Result
from jaxpta.results.detection import Detection
from jaxpta.results.text import describe, plain
from jaxpta.significance.components import PATTERNS, Components
from jaxpta.significance.contributions import Contributions
from jaxpta.significance.families import KINDS, Family
from jaxpta.significance.independent import IndependentSkies
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.pvalue import PValue, p_value
from jaxpta.significance.simulated import STATISTICS, Tail
from jaxpta.significance.sweep import ERROR, Scrambles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABELS = dict(zip(STATISTICS, ["ln BF", "S/N"], strict=True))
NULLS = {
    "scrambles": "Sky scrambles",
    "phase_shifts": "Phase shifts",
    "combined": "Scrambles with shifts",
    "simulations": "Simulations",
    "reanalyses": "Reanalysed simulations",
    "file": "Scrambles from the file",
    "independent": "Independent skies",
}
# Below this ln BF against noise, the common process may vanish, and a likelihood ratio at its known
# amplitude is no stand-in for a Bayes factor.
_DECISIVE = 5.0
_TIE = 1e-9


@dataclass(frozen=True, eq=False, repr=False)
class Significance(Result):
    """The nulls of a `detection`. The keys of its tables are those of `STATISTICS` and `NULLS`.

    `sweeps` has the Bayes factors of false skies, from the draws in `draw_order`, and `samples`
    all other null values. `exact` has the generalised chi-squared tails. `given` are the skies of
    a file.
    """

    detection: Detection
    settings: dict[str, Any]
    sweeps: dict[str, Scrambles]
    samples: dict[str, dict[str, np.ndarray]]
    exact: dict[str, Tail]
    components: Components
    contributions: Contributions
    sensitivity: Sensitivity
    independent: IndependentSkies
    given: np.ndarray
    draw_order: np.ndarray
    problems: tuple[str, ...]
    versions: dict[str, str]
    seconds: float

    def observed(self, statistic: str) -> float:
        if statistic not in STATISTICS:
            raise InputError(f"The statistics are {' and '.join(STATISTICS)}; not {statistic!r}.")
        return (self.detection.ln_bf_hd_curn if statistic == "ln_bf" else self.detection.os_snr)[0]

    def has_simulations(self, statistic: str) -> bool:
        """Whether data with known noise give a null for this statistic."""
        return statistic == "os_snr" or self.detection.ln_bf_curn_noise.value > _DECISIVE

    def nulls(self, statistic: str = "ln_bf") -> dict[str, np.ndarray]:
        """The values of each null. Independent skies are none: they were chosen by their match."""
        self.observed(statistic)
        swept = {kind: table.ln_bf for kind, table in self.sweeps.items() if statistic == "ln_bf"}
        found = swept | self.samples[statistic]
        withheld = ["independent", "file", *["simulations"] * (not self.has_simulations(statistic))]
        return {kind: found[kind] for kind in NULLS if kind in found and kind not in withheld}

    def unresolved(self, kind: str) -> np.ndarray:
        """The skies of a sweep that the stored draws leave below the true one, but not surely."""
        table = self.sweeps[kind]
        distance = self.observed("ln_bf") - table.ln_bf
        return (distance > 0) & (table.error > np.maximum(ERROR, distance / 3))

    def counted(self, kind: str, statistic: str = "ln_bf") -> PValue:
        """One null's own p-value. Unresolved skies count as exceeding."""
        if kind not in (kinds := [*KINDS, "simulations", "reanalyses"]):
            raise InputError(f"The nulls are {', '.join(kinds)}; not {kind!r}.")
        values = self.nulls(statistic).get(kind, np.empty(0))
        if statistic == "ln_bf" and kind in self.sweeps:
            values = np.where(self.unresolved(kind), np.nan, values)
        found = p_value(self.observed(statistic) - _TIE, values)
        # The simulations share a few draws of the noise.
        margin, (low, high) = (
            2 * self.exact[statistic].error * (kind == "simulations"),
            found.interval,
        )
        return found._replace(interval=(max(0.0, low - margin), min(1.0, high + margin)))

    def supported(self, kind: str, statistic: str = "ln_bf") -> PValue:
        """The same, with the p-value and its interval no smaller than simulated data support."""
        limit = statistic if self.has_simulations(statistic) else "os_snr"
        own, floor = self.counted(kind, statistic), self.counted("simulations", limit)
        exact = self.exact[limit].p_value  # the count of simulations may fall below it by chance
        both = [(own.p_value, *own.interval), (floor.p_value, *floor.interval), (exact, 0, exact)]
        p, low, high = np.max(both, axis=0).clip(self._reach(statistic, 0.0)).tolist()
        return own._replace(p_value=p, interval=(low, high))

    def _reach(self, statistic: str, least: float) -> float:
        """Reanalyses are few, so they only rule out what lies below their interval."""
        return max(least, self.counted("reanalyses", statistic).interval[0])

    def _exact(self, statistic: str) -> dict[str, Any]:
        p, error = self.exact[statistic][:2]
        reach = self._reach(statistic, 1 / (len(self.samples[statistic]["simulations"]) + 1))
        return {"p_value": p, "error": error, "supported_p_value": max(p, reach)}

    def sky(self, kind: str, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of one row of `sweeps[kind]`, and its (pulsar, bin) phases in radians."""
        key, array = self.sweeps[kind].key[index], self.detection.array
        given = {"file": self.given, "independent": self.independent.positions}
        family = Family.of(self._model, array.positions, given.get(kind, kind))
        phases, shape = family.phases(key), (len(array), self._model.common_bins)
        return np.asarray(family.positions(key)), np.zeros(shape) if phases is None else np.asarray(
            phases
        )

    @cached_property
    def _model(self) -> Model:
        return self.detection.model()

    @property
    def correlations_chi_squared(self) -> float:
        """Of the binned correlations about Hellings-Downs, with the covariance between pairs."""
        binned = self.detection.correlations
        misses = binned.correlation - binned.expected
        return float(misses @ np.linalg.solve(self.components.covariance, misses))

    @property
    def diagnostics(self) -> dict[str, Any]:
        tables = self.sweeps.values()
        return {
            "noise_draws": len(self.draw_order),
            "largest_sweep_error": max((float(table.error.max()) for table in tables), default=0.0),
            "unresolved_skies": sum(int(self.unresolved(kind).sum()) for kind in self.sweeps),
            "correlations_chi_squared": self.correlations_chi_squared,
            "correlation_bins": len(self.components.covariance),
        }

    def _entries(self, statistic: str) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for kind in dict.fromkeys([*KINDS, *self.nulls(statistic)]):
            supported = self.supported(kind, statistic)
            entries[kind] = self.counted(kind, statistic)._asdict() | {
                "supported_p_value": supported.p_value,
                "supported_interval": supported.interval,
                "sigma": _sigma(supported.p_value),
            }
        if self.has_simulations(statistic):
            entries["generalised_chi_squared"] = self._exact(statistic)
        return entries

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`: the detection's, and the nulls."""
        patterns, spectrum = (
            {name: values.tolist() for name, values in parts._asdict().items()}
            for parts in self.components[:2]
        )
        bins, array = np.arange(1, len(spectrum["value"]) + 1), self.detection.array
        swept = {k: self.sweeps.get(k, Scrambles.joined([])).ln_bf for k in ("independent", "file")}
        own = {
            "converged": self.converged,
            "problems": list(self.problems),
            **self._entries("ln_bf"),
            "optimal_statistic": self._entries("os_snr"),
            "n_eff": float(self.sensitivity.n_eff),
            "independent": {
                "count": len(self.independent.positions),
                "exhausted": self.independent.exhausted,
                "ln_bf": swept["independent"].tolist(),
            },
            "file": {"count": len(self.given), "ln_bf": swept["file"].tolist()},
            "patterns": {"name": PATTERNS[: len(patterns["value"])], **patterns},
            "spectrum": {"frequency": (bins / array.span).tolist(), **spectrum},
            "contributions": dict(
                zip(array.names, np.transpose(self.contributions).tolist(), strict=True)
            ),
            "diagnostics": self.diagnostics,
            "settings": self.settings,
            "detect_settings": self.detection.settings,
            "seconds": self.seconds,
        }
        return self.detection.summary() | plain(own)

    def _rows_of(self, statistic: str) -> Iterator[tuple[str, str]]:
        for kind in self.nulls(statistic):
            count, exceed, p, (low, high) = self.supported(kind, statistic)
            doubtful = statistic == "ln_bf" and kind in self.sweeps and self.unresolved(kind).sum()
            text = f"{exceed:,} of {count:,}" + f" ({doubtful:,} in doubt)" * bool(doubtful)
            text += f": p = {p:.2g} (95%: {low:.2g} to {high:.2g}){_in_sigmas(p)}"
            raised = p > self.counted(kind, statistic).p_value
            yield NULLS[kind].lower(), text + ", held to the simulated null" * raised
        if not self.has_simulations(statistic):
            yield "simulations", "the common process is too weak: those of the S/N stand in"
            return
        p, error, reach = self._exact(statistic).values()
        beyond = f"below {reach:.1g}, where the simulations' support ends"
        text = f"p = {p:.2g} ± {error:.1g}{_in_sigmas(p)}"
        yield "generalised chi-squared", text if p >= reach else beyond

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        rows = []
        for statistic, label in LABELS.items():
            rows.append(self.detection.rows()[0 if statistic == "ln_bf" else 2])
            rows += [(f"{label}: {name}", text) for name, text in self._rows_of(statistic)]
        if len(self.given):
            reach = (self.sweeps["file"].ln_bf >= self.observed("ln_bf")).sum()
            rows.append((NULLS["file"], f"{reach:,} of {len(self.given):,} reach the true ln BF"))
        count, settings = len(self.independent.positions), self.settings
        match = f"{'noise-weighted ' * settings['weighted']}{'signed ' * settings['signed']}match"
        supply = "the supply ran out" if self.independent.exhausted else "there may be more"
        text = f"{count:,} with a {match} below {settings['threshold']:g}; {supply}"
        n_eff = f"{self.sensitivity.n_eff:.1f} of {len(self.detection.array)}"
        return [*rows, ("Independent skies", text), ("Effective number of pulsars", n_eff)]

    def plot(self, name: str) -> "Figure":
        """One figure of the report: ln_bf, os_snr, independent, patterns, frequencies, angles or
        contributions."""
        from jaxpta.results import significance_plots  # matplotlib takes long to import

        return significance_plots.figure(self, name)

    def __repr__(self) -> str:
        heading = f"The nulls of {len(self.detection.array)} pulsars, in {self.seconds:.0f} s"
        return describe(heading, self.problems, self.rows())


def _sigma(p: float) -> float:
    """One-sided, as for a Gaussian."""
    return float(scipy.stats.norm.isf(p))


def _in_sigmas(p: float) -> str:
    return f", {_sigma(p):.1f} sigma" if p < 0.5 else ""
