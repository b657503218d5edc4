"""Searches beyond a power law, upper limits, and data that come without a noise dictionary."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.special

import jaxpta
from jaxpta.pipelines.search import Search
from jaxpta.running import silent
from jaxpta.spectra import YEAR
from tests import oracles
from tests.builders import array_of, flattened

QUIET = {"red_noise_log10_A": -19, "red_noise_gamma": 3}


def test_a_broken_power_law_has_its_two_slopes():
    frequencies, arguments = np.array([1e-11, 1e-10, 1e-6, 1e-5]), (-14.0, 4.0, -8.0, 1.0, 0.1)
    psd = jaxpta.BrokenPowerLaw()(frequencies, *arguments)
    np.testing.assert_allclose(np.diff(np.log10(psd))[::2], [-4, -1], atol=1e-9)
    assert float(psd[0]) == pytest.approx(1e-28 / (12 * np.pi**2) / YEAR / 1e-44, rel=1e-9, abs=0)


@pytest.mark.slow
def test_a_free_spectrum_has_the_evidences_of_plain_sampling_and_is_stored(tmp_path):
    array = jaxpta.simulate_array(pulsars=4, years=10, log10_A=-14.3, seed=2).array
    priors = {"gw_log10_rho": (-8.5, -5.5), "red_noise_log10_A": -15, "red_noise_gamma": 3}
    priors["SIM0_red_noise_log10_A"] = (-15, -13)
    file = {"common": {"spectrum": "Free", "bins": 3}, "priors": priors | {"efac": 1}}
    result = jaxpta.detect(array, 0, red_bins=3, model=file)
    assert result.converged
    model = result.model()
    points = jax.vmap(model.sample_prior)(jax.random.split(jax.random.key(0), 250_000))
    log_weights = np.asarray(jax.lax.map(model.log_likelihood, points))
    value, error = result.ln_evidence["hd"]
    weights = scipy.special.softmax(log_weights)
    error = np.hypot(error, np.linalg.norm(weights))
    assert abs(scipy.special.logsumexp(log_weights, b=1 / len(points)) - value) < 4 * error < 0.5
    top = np.quantile(points[:, -2], 0.95, weights=weights, method="inverted_cdf")
    assert np.log10(result.bands["hd"][2, 1]) / 2 == pytest.approx(top, abs=0.1)

    result.save(tmp_path)
    opened = jaxpta.open_result(tmp_path)
    np.testing.assert_equal(flattened(opened), flattened(result))
    assert opened.summary()["log10_A"] is None
    assert opened.summary()["log10_rho_1"] == result.interval("gw_log10_rho_1").median
    with pytest.raises(jaxpta.InputError, match="power law"):
        jaxpta.null_distribution(opened)


@pytest.mark.slow
def test_a_function_of_ones_own_gives_what_the_same_power_law_does(simulation, detection, tmp_path):
    def psd(frequencies, log10_A, gamma):
        return 100**log10_A / (12 * np.pi**2) * YEAR ** (3 - gamma) * frequencies**-gamma

    own = jaxpta.SpectrumFunction(psd, log10_A=(-18, -11), gamma=(0, 7))
    result = jaxpta.detect(simulation, 20, common_bins=4, spectrum=own)
    difference = result.ln_evidence["hd"].minus(detection.ln_evidence["hd"])
    assert result.converged and abs(difference.value) < 4 * difference.error
    result.save(tmp_path)
    opened = jaxpta.open_result(tmp_path)
    with pytest.raises(jaxpta.InputError, match="own_spectrum"):
        opened.model()
    assert replace(opened, own_spectrum=own).model().names == result.hd.names


def test_with_no_signal_the_upper_limit_equals_quadrature(tmp_path):
    array = jaxpta.simulate_array(pulsars=3, years=10, log10_A=-19, seed=4).array
    priors = QUIET | {"SIM0_red_noise_log10_A": -13.5}
    result = jaxpta.detect(array, 0, common_bins=3, red_bins=3, priors=priors)
    assert result.converged
    grid = np.linspace(-18, -13, 201)
    values = {name: prior.low for name, prior in result.priors.items()} | {"gw_gamma": 13 / 3}
    common = [("gw", oracles.hellings_downs(array.positions), 3)]
    small = jaxpta.compress(array, 3)
    basis, data = scipy.linalg.block_diag(*small.basis), small.data.ravel()

    def log_likelihood(log10_A):
        point = values | {"gw_log10_A": log10_A}
        prior = oracles.coefficient_covariance(array.names, array.span, point, 3, common, 3)
        return oracles.log_normal(data, np.eye(len(data)) + basis @ prior @ basis.T)

    density = scipy.special.softmax([log_likelihood(x) + np.log(10) * x for x in grid])
    exact = 10 ** np.interp(0.95, density.cumsum() - density / 2, grid)
    limit = result.upper_limit
    assert abs(limit.amplitude - exact) < 4 * limit.error < 0.25 * exact
    assert not limit.by_prior
    result.save(tmp_path)
    assert jaxpta.open_result(tmp_path).upper_limit == limit
    assert "95% upper limit" in (tmp_path / "report.html").read_text("utf-8")


def test_data_without_noise_values_get_their_best_fit_and_say_so(detection, tmp_path):
    members = list(jaxpta.simulate_array(pulsars=2, years=10, seed=1).array)
    bare = [replace(pulsar, errors=pulsar.errors / 2, noise={}) for pulsar in members]
    search = Search.of(array_of(*bare), silent)
    for pulsar, whole in zip(search.source, members, strict=True):
        variance = oracles.white_covariance(pulsar)[0, 0]
        assert np.sqrt(variance) == pytest.approx(whole.errors[0], rel=0.15)
    result = replace(detection, fitted_noise=search.fitted_noise)
    assert "no noise dictionary" in repr(result)
    result.save(tmp_path)
    assert json.loads((tmp_path / "noise.json").read_text()) == search.fitted_noise

    with pytest.raises(jaxpta.InputError, match="SIM1 has no white-noise values"):
        jaxpta.detect(array_of(members[0], bare[1]))
    with pytest.raises(jaxpta.InputError, match="SIM0 has no white-noise values"):
        jaxpta.detect(array_of(*bare), fit_missing_noise=False)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"spectrum": "bent"}, "power-law, broken, free"),
        ({"spectrum": np.sqrt}, "SpectrumFunction"),
        ({"spectrum": jaxpta.SpectrumFunction(lambda f, a: -a * f, a=(1, 2))}, "must give a PSD"),
        ({"spectrum": "free", "gamma": 4}, "gamma fixes"),
        ({"spectrum": "free", "checks": True}, "need a power law"),
        ({"spectrum": "broken", "upper_limit": True}, "need a power law"),
    ],
)
def test_options_that_do_not_go_together_are_refused(simulation, options, words):
    with pytest.raises(jaxpta.InputError, match=words):
        jaxpta.detect(simulation, **options)


def test_options_overrule_the_model_file(simulation):
    def search(**options):
        file = {"common": {"gamma": "13/3", "bins": 5}, "priors": {"SIM0_red_noise_gamma": 2}}
        return Search.of(simulation.array, silent, model=file, **options)

    priors = search().model.priors
    assert (priors["gw_gamma"].value, priors["SIM0_red_noise_gamma"].value) == (13 / 3, 2)
    priors = search(priors={"red_noise_gamma": 4, "gw_gamma": (1, 2)}).model.priors
    assert (priors["gw_gamma"].high, priors["SIM0_red_noise_gamma"].value) == (2, 4)
    for spectrum, expected in [
        ("free", ("free", None, 5)),
        (jaxpta.FreeSpectrum(2, "rho"), ("free", None, 2)),
        (jaxpta.PowerLaw(3), ("power-law", 3, 5)),
    ]:
        settings = search(spectrum=spectrum).settings
        assert (settings["spectrum"], settings["gamma"], settings["common_bins"]) == expected
