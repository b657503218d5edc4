"""Can the answer be trusted: the optimal statistic, null distributions and p-values."""

from jaxpta.significance.independent import IndependentSkies, independent_skies
from jaxpta.significance.optimal import (
    OptimalStatistic,
    Sensitivity,
    optimal_statistic,
    sensitivity,
)

__all__ = [
    "IndependentSkies",
    "OptimalStatistic",
    "Sensitivity",
    "independent_skies",
    "optimal_statistic",
    "sensitivity",
]
