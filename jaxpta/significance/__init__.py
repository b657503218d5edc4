"""Can the answer be trusted: the optimal statistic, sky scrambles and p-values."""

from jaxpta.significance.optimal import OptimalStatistic, optimal_statistic

__all__ = ["OptimalStatistic", "optimal_statistic"]
