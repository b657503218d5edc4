"""The whole analysis of NANOGrav 15-yr, against an independent calculation. Prints its figures."""

import json

import numpy as np
import pytest
import scipy.stats

import jaxpta
from jaxpta.inference import bridges
from tests import oracles

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def release(shared):
    return jaxpta.load(shared / "data/ng15_compressed.npz")


@pytest.fixture(scope="module")
def result(release):
    return jaxpta.detect(release)


def test_five_seeds_agree_with_quadrature_and_scatter_as_stated(shared, release, result):
    reference = json.loads((shared / "reference/ng15_evidence.json").read_text())
    others = [jaxpta.detect(release, scrambles=0, seed=seed) for seed in range(1, 5)]
    summaries = [run.summary() for run in (result, *others)]
    tolerances = {"ln_bf_hd_curn": 0.2, "ln_bf_curn_noise": 0.4, "os_snr": 0.12}
    for model in ("curn", "hd"):
        tolerances |= {f"{model}_mean_log10_A": 0.03, f"{model}_mean_gamma": 0.08}
    chances = []
    for key, tolerance in tolerances.items():
        values, errors = np.transpose([(s[key], s[f"{key}_error"]) for s in summaries])
        chances.append(scipy.stats.chi2.sf(np.sum(((values - values.mean()) / errors) ** 2), 4))
        print(
            key,
            reference[key],
            values.round(3),
            "scatter",
            values.std(ddof=1),
            "stated",
            errors.mean(),
        )
        assert np.abs(values - reference[key]).max() < tolerance
    assert 0.002 < min(chances) <= max(chances) < 0.998
    for summary in summaries:
        assert summary["converged"]
        assert summary["ln_bf_hd_curn_error"] <= 0.1
        assert summary["os_snr_sd"] == pytest.approx(reference["os_snr_sd"], abs=0.08)


def check_against_dense(result):
    table = result.scrambles
    reweighted = np.flatnonzero(table.draws > 0)
    skies = np.union1d(reweighted[:18], reweighted[np.argsort(table.ln_bf[reweighted])[-4:]])
    differences = table.ln_bf[skies] - oracles.dense_scramble_bayes_factors(result, skies)
    print(result, result.diagnostics, sep="\n")
    print(
        len(skies), "skies; largest difference", np.abs(differences).max(), "rms", differences.std()
    )
    assert result.converged
    assert len(skies) >= 20
    assert np.abs(differences).max() < 0.05


def test_scrambles_equal_the_dense_calculation(result):
    check_against_dense(result)
    assert result.scrambles.error.max() <= 0.15


def test_scrambles_equal_the_dense_calculation_with_ten_times_the_power(shared, release):
    stored = dict(np.load(shared / "data/ng15_compressed.npz"))
    values = {"gw_log10_A": stored["gw_log10_A"] + 0.5, "gw_gamma": 13 / 3}
    for name, log10_A, gamma in zip(
        release.names, stored["red_log10_A"], stored["red_gamma"], strict=True
    ):
        values |= {f"{name}_red_noise_log10_A": log10_A, f"{name}_red_noise_gamma": gamma}
    result = jaxpta.detect(jaxpta.simulate_like(release, values, [jaxpta.Process("hd")], seed=1))
    check_against_dense(result)
    distance = np.abs(result.scrambles.ln_bf - result.ln_bf_hd_curn.value)
    allowed = np.where(distance < 5, 0.15, distance / 5)
    print(
        "nearest",
        distance.min(),
        "largest error over allowed",
        (result.scrambles.error / allowed).max(),
    )
    assert (result.scrambles.error <= allowed).all()


def test_the_bridge_agrees_with_quadrature(shared, release, monkeypatch):
    reference = json.loads((shared / "reference/ng15_evidence.json").read_text())
    verdicts = iter([10.0])  # distrust the direct weights, and nothing after them
    monkeypatch.setattr(bridges, "tail_error", lambda _: next(verdicts, 0.0))
    result = jaxpta.detect(release, scrambles=0)
    print(result, result.diagnostics, sep="\n")
    assert result.converged
    assert result.diagnostics["bridge_steps"] > 0
    assert result.ln_bf_hd_curn.value == pytest.approx(reference["ln_bf_hd_curn"], abs=0.2)
    assert result.hd.mean("gw_gamma").value == pytest.approx(reference["hd_mean_gamma"], abs=0.05)
