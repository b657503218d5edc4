import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from jaxpta.pipelines.noise import best_noise
from tests import noisy
from tests.builders import array_of, flattened, write_feather

PULSAR, TRUTH = noisy.noisy_pulsar()
MODEL = np.ptp(PULSAR.toas), {"red_noise": 5}


@pytest.fixture(scope="module")
def fit():
    return jaxpta.fit_noise(array_of(PULSAR), red_bins=5)


def test_the_best_fit_is_a_peak_above_the_truth_and_compresses():
    array = array_of(PULSAR)
    best = best_noise(array, 5)
    assert best.keys() == {*TRUTH, f"{PULSAR.name}_red_components"}
    height = noisy.log_likelihood(PULSAR, best, *MODEL)
    assert height > noisy.log_likelihood(PULSAR, TRUTH, *MODEL)
    for name in TRUTH:
        for step in -0.03, 0.03:
            assert noisy.log_likelihood(PULSAR, best | {name: best[name] + step}, *MODEL) < height
    assert not jaxpta.compress(array.with_dictionary(best), 5).noise_problems


def test_the_dictionary_gives_the_same_processes_and_knows_backends_outside_the_dates():
    late = np.where(np.arange(480) < 470, PULSAR.backends, "late")
    pulsar = replace(PULSAR, backends=late, radio_frequencies=np.tile(np.arange(8, 16) * 100, 60))
    dip = {"mjd": 56000, "log10_amplitude": -7, "log10_days": 2, "index": 1}
    own = {"red_bins": 2, "dm_bins": 1, "chromatic_bins": 2, "chromatic_index": 3, "dips": [dip]}
    array = array_of(pulsar).select(mjd=(0, pulsar.toas[460] / 86400))
    modelled = array.with_model({"noise": own})
    small = jaxpta.compress(array.with_dictionary(best_noise(modelled, 5)), 5)
    assert small.processes[0] == modelled.own_noise(modelled[0])


@pytest.mark.parametrize("column", ["residuals", "errors"])
def test_microseconds_are_refused(column):
    wrong = replace(PULSAR, **{column: 1e6 * getattr(PULSAR, column)})
    with pytest.raises(jaxpta.InputError, match=r"J0000.*presses.*seconds"):
        best_noise(array_of(wrong), 5)


def test_a_prior_of_the_users_that_holds_the_fit_back_gives_a_warning():
    with pytest.warns(UserWarning, match="_efac presses on the edge of its prior, 0.5"):
        best_noise(
            array_of(PULSAR).with_model({"priors": {"efac": [0.4, 0.5], "log10_t2equad": -7}}), 5
        )


def test_the_posterior_covers_the_truth(fit):
    assert fit.converged
    for name, draws in fit.pulsars[PULSAR.name].posterior.samples().items():
        assert 0.002 < (draws < TRUTH[name]).mean() < 0.998
        assert draws.std() < (0.15 if name.endswith("efac") else 1.5)


def test_the_posterior_of_a_plateau_and_a_ridge_is_that_of_quadrature():
    """With equal TOA errors, only one combination of EFAC and EQUAD is measured."""
    pulsar, truth = noisy.noisy_pulsar(errors=np.full(480, 1e-6), bins={})
    name = f"{pulsar.name}_430_ASP"
    priors = {key: -10 if key.endswith("ecorr") else value for key, value in truth.items()}
    priors |= {f"{name}_efac": (0.5, 3), f"{name}_log10_t2equad": (-8, -5)}
    # The timing model acts on the other backend alone, so this one's likelihood is plain.
    rows = pulsar.backends == "430_ASP"
    pulsar = replace(pulsar, design=pulsar.design * ~rows[:, None])
    result = jaxpta.fit_noise(array_of(pulsar), red_bins=0, priors=priors)
    efac, equad = np.meshgrid(np.linspace(0.5, 3, 1000), np.linspace(-8, -5, 1000))
    variance = efac**2 * (1e-12 + 100.0**equad)
    chi2 = (pulsar.residuals[rows] ** 2).sum() / variance
    weights = scipy.special.softmax(-(chi2 + rows.sum() * np.log(variance)) / 2)
    posterior = result.pulsars[pulsar.name].posterior
    assert result.converged
    for key, values in (f"{name}_efac", efac), (f"{name}_log10_t2equad", equad):
        mean, error = posterior.mean(key)
        assert abs(mean - (weights * values).sum()) < 3.5 * error
        spread = np.sqrt((weights * (values - mean) ** 2).sum())
        assert posterior.samples()[key].std() == pytest.approx(spread, rel=0.08)
    assert (posterior.samples()[f"{name}_log10_ecorr"] == -10).all()


def test_whitened_residuals_are_white_and_show_an_outlier(fit):
    white = fit.pulsars[PULSAR.name].whitened.residuals
    assert white.std() == pytest.approx(1, abs=0.03)
    neighbours = [np.corrcoef(x[1:], x[:-1])[0, 1] for x in (white, PULSAR.residuals)]
    assert abs(neighbours[0]) < 0.15 < 0.3 < neighbours[1]
    assert not fit.notes
    spoiled = replace(PULSAR, residuals=PULSAR.residuals + 3e-5 * (np.arange(480) == 100))
    with pytest.warns(jaxpta.ConvergenceWarning):
        short = jaxpta.fit_noise(array_of(spoiled), red_bins=5, max_draws=25)
    assert short.pulsars[PULSAR.name].whitened.residuals.argmax() == 100
    assert "standard deviations: 1." in short.notes[0]


def test_a_fit_comes_back_whole_and_its_dictionary_is_guarded(fit, tmp_path):
    (tmp_path / "noise.json").write_text("{}")
    with pytest.raises(jaxpta.InputError, match=r"noise\.json exists"):
        fit.save(tmp_path)
    fit.save(tmp_path, overwrite=True)
    opened = jaxpta.open_result(tmp_path)
    np.testing.assert_equal(
        flattened(opened.pulsars[PULSAR.name]), flattened(fit.pulsars[PULSAR.name])
    )
    assert json.loads((tmp_path / "summary.json").read_text()) == opened.summary() == fit.summary()
    assert json.loads((tmp_path / "noise.json").read_text()) == fit.dictionary


def test_a_fit_of_format_1_opens():
    """The file keeps a few of its draws and TOAs."""
    stored = jaxpta.open_result(Path(__file__).parents[1] / "results/stored/noise-1.nc")
    best = best_noise(array_of(PULSAR), 5)
    assert stored.dictionary == pytest.approx({name: best[name] for name in TRUTH}, abs=0.02)
    assert stored.summary()["pulsars"][PULSAR.name]["processes"] == "red noise on 5 bins"


def test_the_command_keeps_names_as_text_and_a_failed_run_gives_no_dictionary(tmp_path):
    names = "<b>$a^$/1", "P2"
    backends = np.where(PULSAR.backends == "L-wide", "$x^$", "_<i>")
    pulsars = [
        replace(PULSAR, name=names[0], backends=backends),
        replace(PULSAR, name=names[1], position=-PULSAR.position, errors=1e6 * PULSAR.errors),
    ]
    files = [str(write_feather(p, tmp_path / f"{n}.feather")) for n, p in enumerate(pulsars)]
    (model := tmp_path / "model.toml").write_text("[priors]\nred_noise_gamma = [2, 4]")
    options = ["--out", str(tmp_path / "out"), "--red-bins", "5", "--max-draws", "25"]
    run = CliRunner().invoke(application(), ["noise", *files, *options, "--model", str(model)])
    assert run.exit_code == 3
    result = jaxpta.open_result(tmp_path / "out")
    assert tuple(result.pulsars) == names
    assert result.pulsars["P2"].priors["P2_red_noise_gamma"] == (2, 4)
    assert "effective draws" in " ".join(result.problems)
    assert "P2_430_ASP_efac presses" in " ".join(result.problems)
    html = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "Not converged" in html
    assert not re.search("<[bi]>", html)
    assert b"$x^$" in base64.b64decode(re.findall(r'base64,([^"]*)"', html)[0])
    with pytest.raises(jaxpta.InputError, match="one JSON object"):
        jaxpta.load(files, noise=tmp_path / "out/noise.json")


def test_data_that_cannot_be_fitted_are_refused():
    cases = {
        "needs the TOAs": (jaxpta.simulate_binned().array, {}),
        "fits all 4 TOAs": (array_of(PULSAR.select(np.arange(0, 400, 100))), {}),
        "fix every parameter": (array_of(PULSAR), TRUTH),
    }
    for message, (array, priors) in cases.items():
        with pytest.raises(jaxpta.InputError, match=message):
            jaxpta.fit_noise(array, priors=priors)
