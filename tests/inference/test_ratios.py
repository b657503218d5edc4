import numpy as np
import pytest

import jaxpta
from jaxpta.inference.ratios import Ratios, Whitener
from jaxpta.likelihood.modes import Template
from tests import oracles


@pytest.mark.parametrize("log10_A", [-14.6, -12.5])
def test_approximate_ratios_equal_dense_ones_within_their_stated_error(log10_A):
    array, injection = jaxpta.simulate_array(pulsars=20, log10_A=log10_A, seed=1)
    small, rng = jaxpta.compress(array), np.random.default_rng(0)
    model = jaxpta.Model(small, [jaxpta.Process("hd")])
    draws = np.asarray(model.parameters(injection)) + rng.normal(0, 0.1, (24, len(model.names)))
    pattern = oracles.hellings_downs(small.positions)
    cross = pattern - np.eye(20)
    ratios = Ratios.calibrate(Whitener(model), draws[:12], Template(np.array([cross] * 12)))
    # A weak signal lets most modes go, and a loud one does not.
    assert (ratios.strong_modes < 300) == (log10_A < -14)
    dense = [
        oracles.dense_log_ratios(small, model.named(draw), [pattern], 14) for draw in draws[12:]
    ]
    assert (
        np.sqrt(np.mean((ratios(draws[12:], Template(cross[None])) - dense) ** 2))
        < 2.5 * ratios.error + 1e-6
    )
    assert ratios.error < 0.012

    # Rounding to float32 moves no ratio by a tenth of that error, so no ln BF either.
    assert ratios.single
    skies = Template(np.array([cross, cross[::-1, ::-1]]))
    single, double = (ratios._replace(single=s)(draws[12:], skies) for s in (True, False))
    assert 0 < np.abs(single - double).max() < 1e-3
