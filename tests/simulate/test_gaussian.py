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


def test_binned_simulators_draw_from_the_stated_model():
    errors = np.linspace(1e-7, 3e-7, 20)
    array, injection = jaxpta.simulate_binned(20, errors, log10_A=-12.0, gamma=3.0, samples=64)
    again = jaxpta.simulate_like(array, injection, [jaxpta.Process("hd")], seed=5)

    def chi_squared(data, log10_A, correlation):
        psd = oracles.variances(log10_A, 3.0, 32, array.span)[::2] * array.span
        covariance = np.kron(correlation, oracles.circulant(psd, 64, array.cadence))
        covariance += np.diag(np.repeat(errors**2, 64))
        return data.residuals.ravel() @ np.linalg.solve(covariance, data.residuals.ravel()) / 1260

    hd = oracles.hellings_downs(array.positions)
    for data in (array, again):
        assert chi_squared(data, -12.0, hd) == pytest.approx(1, abs=3.5 * np.sqrt(2 / 1260))
        assert chi_squared(data, -12.15, hd) > 1.25
        assert chi_squared(data, -12.0, hd[::-1, ::-1]) > chi_squared(data, -12.0, hd) + 0.05


def test_the_ipta_array_has_the_papers_effective_number_of_pulsars():
    array, weights = jaxpta.simulate_binned("IPTA", log10_A=-20).array, 1 / jaxpta.ipta_errors()
    np.testing.assert_allclose(array.residuals.std(1) * weights, 1, atol=0.12)
    assert weights.sum() / weights.max() == pytest.approx(4.35, abs=0.01)


def test_the_ipta_array_lies_where_its_timing_models_put_it(shared):
    array = jaxpta.simulate_binned("ipta").array
    files = sorted((shared / "data/mdc1_open1").glob("*.par"))
    assert array.names == tuple(file.stem for file in files)
    for file, position in zip(files, array.positions, strict=True):
        fields = dict(
            line.split()[:2] for line in file.read_text().splitlines() if line.split()[1:]
        )
        hours, degrees = (
            np.abs(np.array(fields[key].split(":"), float)) @ [1, 1 / 60, 1 / 3600]
            for key in ("RAJ", "DECJ")
        )
        ra, dec = np.radians([15 * hours, -degrees if fields["DECJ"][0] == "-" else degrees])
        true = [np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)]
        assert np.degrees(np.arccos(position @ true)) < 0.25


def test_a_bad_seed_is_named():
    with pytest.raises(jaxpta.InputError, match="seed must be"):
        jaxpta.simulate_like(*jaxpta.simulate_binned(2, samples=8), seed=-1)
