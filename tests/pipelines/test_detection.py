import numpy as np
import pytest

import jaxpta
from jaxpta.inference.ratios import Ratios
from tests.builders import array_of, make_pulsar


def test_an_injection_is_recovered(detection, simulation):
    assert detection.converged
    assert detection.ln_bf_curn_noise.value > 3
    for name in ("gw_log10_A", "gw_gamma"):
        spread = detection.hd.samples()[name].std()
        assert abs(detection.hd.mean(name).value - simulation.injection[name]) < 3 * spread
    assert (
        detection.summary()["scrambles"]["exceed"]
        == (detection.scrambles.ln_bf >= detection.ln_bf_hd_curn.value).sum()
    )
    assert "injected -14.20" in str(detection)


def test_the_same_seed_gives_the_same_result(detection, simulation):
    again = jaxpta.detect(simulation, scrambles=40, seed=1, common_bins=4)
    assert again.summary() | {"seconds": 0} == detection.summary() | {"seconds": 0}
    np.testing.assert_array_equal(again.scrambles.ln_bf, detection.scrambles.ln_bf)


@pytest.mark.slow
def test_data_without_a_background_give_no_detection(simulation):
    quiet = jaxpta.simulate_like(simulation.array, simulation.injection, seed=2)
    result = jaxpta.detect(quiet, scrambles=40, common_bins=4)
    assert result.converged
    assert result.ln_bf_curn_noise.value < 0.5
    assert abs(result.ln_bf_hd_curn.value) < 0.5


def test_an_unconverged_run_says_so_everywhere(simulation):
    with pytest.warns(jaxpta.ConvergenceWarning, match="have not mixed"):
        result = jaxpta.detect(simulation, scrambles=40, common_bins=4, max_draws=25)
    assert not result.converged
    assert result.summary()["converged"] is False
    assert "NOT CONVERGED" in str(result)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"scrambles": -1}, "scrambles"),
        ({"scrambles": 10**9}, "10,000,000"),
        ({"priors": {"gw_log10_A": (1e-16, 1e-14)}}, "gw_log10_A.*log10 of a strain"),
        ({"seed": -1}, "seed"),
        ({"method": "nested"}, "fast, tempering"),
        ({"checkpoint": "folder"}, "Only method='tempering'"),
        ({"common_bins": 0}, "common_bins"),
        ({"gamma": float("nan")}, "gamma"),
        ({"gamma": 4.0, "priors": {"gw_gamma": (1, 5)}}, "only one"),
    ],
)
def test_bad_settings_are_named(simulation, options, words):
    with pytest.raises(jaxpta.InputError, match=words):
        jaxpta.detect(simulation, **options)


def test_one_pulsar_is_refused(simulation):
    with pytest.raises(jaxpta.InputError, match="two pulsars"):
        jaxpta.detect(simulation.array.select(["SIM0"]))


def test_a_pulsar_that_its_timing_model_absorbs_does_not_count():
    with pytest.raises(jaxpta.InputError, match=r"absorbs all the data of J0100\+1000"):
        jaxpta.detect(array_of(make_pulsar(0), make_pulsar(1, epochs=2, design=np.eye(3))))


def test_weights_that_cannot_be_computed_fail_the_run_but_not_its_saving(
    simulation, monkeypatch, tmp_path
):
    monkeypatch.setattr(Ratios, "_log_dets", lambda self, draw, skies, pairs: pairs.T * np.nan)
    with pytest.warns(Warning):
        result = jaxpta.detect(simulation, scrambles=40, common_bins=4)
        result.save(tmp_path)
    summary = jaxpta.open_result(tmp_path).summary()
    assert (summary["converged"], summary["ln_bf_hd_curn"]) == (False, None)
    assert summary["scrambles"]["p_value"] == 1
