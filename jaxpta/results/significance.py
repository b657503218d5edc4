"""The result of `null_distribution`: a detection's nulls and p-values, in JSON and in words."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.stats

from jaxpta.likelihood import Model
from jaxpta.results.null_tables import NULLS, NullTables
from jaxpta.results.text import plain
from jaxpta.significance.components import PATTERNS
from jaxpta.significance.families import KINDS, Family
from jaxpta.significance.simulated import STATISTICS
from jaxpta.significance.sweep import Scrambles

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LABELS = dict(zip(STATISTICS, ["ln BF", "S/N"], strict=True))


@dataclass(frozen=True, eq=False, repr=False)
class Significance(NullTables):
    """The nulls of a `detection`, which `NullTables` holds, as a summary, text and plots."""

    def sky(self, kind: str, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of one row of `sweeps[kind]`, and its (pulsar, bin) phases in radians."""
        key, array = self.sweeps[kind].key[index], self.detection.array
        given = {"file": self.given, "independent": self.independent.positions}
        family = Family.of(self._model, array.positions, given.get(kind, kind))
        phases, shape = family.phases(key), (len(array), self._model.common_bins)
        angles = np.zeros(shape) if phases is None else np.asarray(phases)
        return np.asarray(family.positions(key)), angles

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
            entries["generalised_chi_squared"] = self.exact_tail(statistic)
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
            if p > self.counted(kind, statistic).p_value:
                text += f", held to the {'exact' if kind == 'simulations' else 'simulated'} null"
            yield NULLS[kind].lower(), text
        if not self.has_simulations(statistic):
            yield "simulations", "the common process is too weak: those of the S/N stand in"
            return
        p, error, reach = self.exact_tail(statistic).values()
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

    @property
    def heading(self) -> str:
        return f"The nulls of {len(self.detection.array)} pulsars, in {self.seconds:.0f} s"


def _sigma(p: float) -> float:
    """One-sided, as for a Gaussian."""
    return float(scipy.stats.norm.isf(p))


def _in_sigmas(p: float) -> str:
    return f", {_sigma(p):.1f} sigma" if p < 0.5 else ""
