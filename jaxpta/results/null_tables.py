"""The nulls of a detection, and the p-values that each can support."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxpta.errors import InputError
from jaxpta.results.base import Result
from jaxpta.results.detection import Detection
from jaxpta.significance.components import Components
from jaxpta.significance.contributions import Contributions
from jaxpta.significance.families import KINDS
from jaxpta.significance.independent import IndependentSkies
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.pvalue import PValue, p_value
from jaxpta.significance.simulated import STATISTICS, Tail
from jaxpta.significance.sweep import ERROR, Scrambles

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
class NullTables(Result):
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
        margin = 2 * self.exact[statistic].error * (kind == "simulations")
        low, high = found.interval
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

    def exact_tail(self, statistic: str) -> dict[str, Any]:
        """The generalised chi-squared p-value, its error, and what the simulations support."""
        p, error = self.exact[statistic][:2]
        reach = self._reach(statistic, 1 / (len(self.samples[statistic]["simulations"]) + 1))
        return {"p_value": p, "error": error, "supported_p_value": max(p, reach)}
