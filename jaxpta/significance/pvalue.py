"""A p-value from a finite null sample."""

from typing import NamedTuple

import numpy as np
import scipy.stats


class PValue(NamedTuple):
    """`exceed` of `count` null values reach the observed one. The interval holds with 95%."""

    count: int
    exceed: int
    p_value: float
    interval: tuple[float, float]


def p_value(observed: float, null: np.ndarray) -> PValue:
    """`(exceed + 1) / (count + 1)`, with the Clopper-Pearson interval of the chance to exceed."""
    # A value that is not a number counts against a detection.
    count, exceed = len(null), int((~(null < observed)).sum())
    low, high = scipy.stats.binomtest(exceed, count).proportion_ci() if count else (0.0, 1.0)
    return PValue(count, exceed, (exceed + 1) / (count + 1), (float(low), float(high)))
