import numpy as np
import pytest

import jaxpta
from jaxpta.inference.ratios import Ratios
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.columns import log_det_by_column
from jaxpta.likelihood.modes import Template
from jaxpta.significance.families import Family, random_keys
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
    # A weak signal lets most modes go. A loud one does not, and is taken by column.
    assert ratios.strong_modes < 300 if log10_A < -14 else ratios.strong_modes is None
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


def test_padding_in_float32_moves_no_ratio_of_shifted_phases():
    array, injection = jaxpta.simulate_array(pulsars=5, log10_A=-14, seed=1)
    model = jaxpta.Model(array, [jaxpta.Process("hd", 3)], 3)
    keys, draws = random_keys(np.random.default_rng(0), 9), np.array([model.parameters(injection)])
    skies = Family.of(model, array.positions, "combined").templates(keys)[0]
    ratios = Ratios(Whitener(model), 1e-6, model.kernel.dense_modes, 0.0, 0.0)
    single, double = (ratios._replace(single=s)(draws, skies) for s in (True, False))
    assert 0 < np.abs(single - double).max() < 1e-3 < double.std()


def dense_log_det(response, cross):
    rows = response.reshape(-1, response.shape[-1])
    coupling = rows @ rows.T * np.kron(cross, np.ones(response.shape[1:2] * 2))
    return np.linalg.slogdet(np.eye(len(rows)) + coupling)[1]


def test_a_determinant_by_column_has_an_error_of_third_order():
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(12, 3))
    cross = oracles.hellings_downs(positions / np.linalg.norm(positions, axis=1)[:, None])
    cross, basis = cross - np.eye(12), np.linalg.qr(rng.normal(size=(6, 6)))[0]
    aligned = rng.uniform(0.8, 1, (12, 6, 1)) * np.linspace(0.3, 0.95, 6)[:, None] * basis
    disorder = rng.normal(size=aligned.shape)
    errors = [
        abs(log_det_by_column(response, cross) - dense_log_det(response, cross))
        for response in (aligned + size * disorder for size in (0, 0.005, 0.02))
    ]
    assert errors[0] < 1e-12
    assert 4**2.7 * errors[1] < errors[2] < 1e-3


def test_determinants_by_column_are_refused_where_they_miss(monkeypatch):
    array, injection = jaxpta.simulate_array(pulsars=20, log10_A=-12.5, seed=1)
    model = jaxpta.Model(array, [jaxpta.Process("hd")])
    draws, skies = np.tile(model.parameters(injection), (12, 1)), np.array([model.cross[0]] * 12)
    right = Ratios._log_dets
    monkeypatch.setattr(Ratios, "_log_dets", lambda *arguments: right(*arguments) + 0.03)
    assert Ratios.calibrate(Whitener(model), draws, Template(skies)).strong_modes > 400
