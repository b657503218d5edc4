import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import h5py
import jax
import numpy as np
import pytest
import xarray as xr

import jaxpta
from jaxpta.results.posterior import Posterior
from jaxpta.results.report import render
from tests.builders import flattened
from tests.oracles import dense_bayes_factors, dense_scramble_bayes_factors, hellings_downs

STORED = Path(__file__).parent / "stored"


@pytest.fixture(scope="module")
def folder(detection, tmp_path_factory):
    path = tmp_path_factory.mktemp("results") / "new" / "run"
    detection.save(path)
    return path


def test_a_result_comes_back_whole(detection, folder):
    opened = jaxpta.open_result(folder)
    np.testing.assert_equal(flattened(opened), flattened(detection))
    assert opened.model().priors == detection.model().priors
    assert json.loads((folder / "summary.json").read_text()) == opened.summary()


def test_an_earlier_result_stays_unless_asked(detection, folder):
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    assert sorted(before) == ["report.html", "result.nc", "summary.json"]
    with pytest.raises(jaxpta.InputError, match="--overwrite"):
        replace(detection, seconds=1.0).save(folder)
    assert before == {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_posterior_group_holds_equally_weighted_samples(detection, folder):
    posterior = xr.load_dataset(folder / "result.nc", group="posterior", engine="h5netcdf")
    assert posterior["red_noise_gamma"].dims == ("chain", "draw", "pulsar")
    found = posterior["red_noise_log10_A"].sel(pulsar="SIM3").mean()
    assert found == pytest.approx(detection.hd.mean("SIM3_red_noise_log10_A").value, abs=0.1)


def test_weighted_summaries_of_a_tilted_gaussian():
    draws = np.random.default_rng(0).normal(size=(4, 50_000, 1))
    posterior = Posterior(("x",), draws, 0.7 * draws[..., 0])
    np.testing.assert_allclose(posterior.interval("x"), [0.7, 0.7 - 1.645, 0.7 + 1.645], atol=0.03)
    assert abs(posterior.mean("x").value - 0.7) < 3 * posterior.mean("x").error < 0.015
    assert posterior.samples()["x"].mean() == pytest.approx(0.7, abs=0.015)


def test_foreign_and_newer_files_are_refused(folder, tmp_path):
    path = tmp_path / "result.nc"
    path.write_bytes((folder / "result.nc").read_bytes())
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(jaxpta.InputError, match="newer"):
        jaxpta.open_result(tmp_path)
    path.write_text("no")
    with pytest.raises(jaxpta.InputError, match="not a jaxpta result"):
        jaxpta.open_result(tmp_path)


def test_the_report_is_self_contained(detection, folder):
    html = (folder / "report.html").read_text(encoding="utf-8")
    images = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert len(images) == 6
    for image in images:
        assert b"<svg" in base64.b64decode(image.removeprefix("data:image/svg+xml;base64,"))
    assert str(detection.ln_bf_hd_curn) in html


def test_users_text_stays_text_and_a_failure_is_prominent(detection):
    html = render(replace(detection, problems=("<script>alert(1)</script>",)))
    assert "<script" not in html
    assert "Not converged" in html
    assert "The run converged" not in html


def test_files_of_format_1_open():
    result = jaxpta.open_result(STORED / "result-1.nc")
    expected = json.loads((STORED / "summary-1.json").read_text())
    for key in ("ln_bf_hd_curn", "ln_bf_curn_noise_error", "log10_A", "gamma", "converged"):
        assert result.summary()[key] == pytest.approx(expected[key])
    # The keys still give the skies that the stored Bayes factors belong to.
    np.testing.assert_allclose(
        result.scrambles.ln_bf, dense_scramble_bayes_factors(result, range(3)), atol=0.05
    )
    np.testing.assert_array_equal(jaxpta.load(STORED / "array-1.npz").basis, result.array.basis)


def test_files_of_format_2_open_with_their_processes():
    """The run was cut short, to keep the file small."""
    result, array = jaxpta.open_result(STORED / "result-2.nc"), jaxpta.load(STORED / "array-2.npz")
    assert array.processes == result.array.processes
    assert array.processes[2].dips[0].mjd == 56500
    assert result.noise_model["J0000+1000"].endswith("DM noise in TempoNest's units on 9 bins")
    assert result.bands["hd"].shape == (3, 2)
    assert abs(result.model("curn").log_likelihood(result.curn.draws[0, 0]) - 42.265085) < 1e-5


def test_an_evenly_sampled_array_of_format_1_opens():
    array = jaxpta.load(STORED / "binned-1.npz")
    assert (array.names, array.cadence) == (("SIM0", "SIM1"), 604800)
    np.testing.assert_array_equal(array.residuals, np.load(STORED / "binned-1.npz")["residuals"])


def test_nulls_of_format_1_open():
    result = jaxpta.open_result(STORED / "significance-1.nc")
    expected = json.loads((STORED / "significance-summary-1.json").read_text())

    def close(value):
        """The last digits of a derived interval depend on the version of SciPy."""
        return pytest.approx(value, rel=1e-12, abs=0) if isinstance(value, float) else value

    for key in ("combined", "contributions", "n_eff", "independent", "patterns", "settings"):
        assert result.summary()[key] == jax.tree.map(close, expected[key])
    # The keys still give the positions and phases that the stored Bayes factors belong to.
    table, skies = result.sweeps["combined"], [result.sky("combined", row) for row in range(3)]
    patterns, phases = (
        np.array([hellings_downs(s[0]) for s in skies]),
        np.array([s[1] for s in skies]),
    )
    dense = dense_bayes_factors(result.detection, result.draw_order, table.draws, patterns, phases)
    np.testing.assert_allclose(table.ln_bf, dense, atol=0.05)


def test_a_study_of_format_1_opens():
    study = jaxpta.open_result(STORED / "study-1.nc")
    expected = json.loads((STORED / "study-summary-1.json").read_text())
    assert study.summary()["means"] == expected["means"]
    assert study.settings == expected["settings"]


def test_an_astrophysical_fit_of_format_1_opens():
    """The file keeps a few of its draws."""
    fit = jaxpta.open_result(STORED / "astro-1.nc")
    assert fit.summary()["settings"]["case"] == "ipta30"
    np.testing.assert_allclose(fit.case.observation[:3], jaxpta.astro.case("ipta30")[0][:3], 0.01)
    strain = jaxpta.astro.characteristic_strain(fit.frequencies, fit.best_fit, 30.0)
    np.testing.assert_allclose(fit.predictions["best_fit"].strain[0], strain, rtol=0.01)
