import numpy as np
import pytest
import scipy.stats

from jaxpta.significance.pvalue import p_value


def test_ties_and_failures_count_against_a_detection():
    count, exceed, p, (low, high) = p_value(2.0, np.array([1, 2, 3, np.nan] + [0] * 95))
    assert (count, exceed, p) == (99, 3, 0.04)
    assert scipy.stats.binom.sf(2, 99, low) == pytest.approx(0.025)
    assert scipy.stats.binom.cdf(3, 99, high) == pytest.approx(0.025)


def test_no_null_sample_gives_no_significance():
    assert p_value(2.0, np.array([])) == (0, 0, 1.0, (0.0, 1.0))
