import numpy as np
import pytest

import jaxpta
from jaxpta.simulate.signals import draw_coefficients
from tests import oracles


def test_coefficients_have_the_asked_covariance_even_if_it_is_singular():
    correlation = np.array([[1, 1, -0.3], [1, 1, -0.3], [-0.3, -0.3, 1]])
    drawn = draw_coefficients(np.random.default_rng(0), np.full(40_000, 4.0), correlation)
    np.testing.assert_allclose(np.cov(drawn), 4 * correlation, atol=0.1)


def chi_squared(small, values):
    common = [("gw", oracles.hellings_downs(small.positions), 30)]
    prior = oracles.coefficient_covariance(small.names, small.span, values, 30, common, 30)
    basis, data = oracles.scipy.linalg.block_diag(*small.basis), small.data.ravel()
    return data @ np.linalg.solve(np.eye(len(data)) + basis @ prior @ basis.T, data) / len(data)


def test_both_simulators_draw_from_the_stated_model():
    array, injection = jaxpta.simulate_array(pulsars=20, log10_A=-13.0, gamma=3.0, seed=4)
    again = jaxpta.simulate_like(array, injection, [jaxpta.Process("hd", 30)], seed=5)
    for small in (jaxpta.compress(array), again):
        assert not any(small.misfits)
        assert chi_squared(small, injection) == pytest.approx(1, abs=3.5 * np.sqrt(2 / 1200))
        assert chi_squared(small, injection | {"gw_log10_A": -13.15}) > 1.3
