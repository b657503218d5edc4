import mpmath
import numpy as np
import pytest
import scipy.stats

from jaxpta.significance.chi_squared import ln_survival


@pytest.mark.parametrize("count", [1, 2, 7, 500])
@pytest.mark.parametrize("p", [0.999, 0.5, 0.3, 1e-3, 1e-12, 1e-200])
def test_equal_weights_give_chi_squared(count, p):
    value = 3 * scipy.stats.chi2.isf(p, count)
    assert ln_survival(value, np.full(count, 3.0)) == pytest.approx(np.log(p), abs=1e-6)


@pytest.mark.parametrize("value", [-30, -1, 0, 1e-3, 4, 60, 900])
def test_pairs_of_weights_give_a_sum_of_exponentials(value):
    means = [mpmath.mpf(m) for m in ("2", "0.7", "0.01", "-0.3", "-2.41")]
    side = [m for m in means if (m > 0) == (value >= 0)]
    tail = sum(
        mpmath.exp(-value / m) * mpmath.fprod(m / (m - n) for n in means if n != m) for m in side
    )
    expected = float(mpmath.log(tail if value >= 0 else 1 - tail))
    found = ln_survival(value, np.repeat(np.array(means, float) / 2, 2))
    assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("value", [-3, 0, 2, 30])
def test_a_normal_part_is_convolved(value):
    expected = scipy.stats.exponnorm.logsf(value, 1 / 2, scale=2)
    assert ln_survival(value, np.full(2, 0.5), 4.0) == pytest.approx(expected, abs=1e-6)
    assert ln_survival(value, np.zeros(3), 1.0) == pytest.approx(
        scipy.stats.norm.logsf(value), abs=1e-6
    )


def test_a_vanishing_process_gives_a_step():
    weights = np.array([1e-20, -1e-20])
    assert (np.exp(ln_survival(1, weights)), np.exp(ln_survival(-1, weights))) == (0, 1)
    assert (ln_survival(1, 0 * weights), ln_survival(-1, np.ones(2))) == (-np.inf, 0)
