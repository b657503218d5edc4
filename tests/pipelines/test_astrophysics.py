import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from jax.tree_util import Partial
from scipy.special import logsumexp
from typer.testing import CliRunner

import jaxpta
from jaxpta import astro
from jaxpta.cli import application
from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.inference.hamiltonian.sheet import SheetSampler
from jaxpta.pipelines.astro_posterior import AstroPosterior


@pytest.fixture(scope="module")
def fit():
    return jaxpta.fit_astro("ipta30-eccentric")


@pytest.fixture(scope="module")
def weighted(fit):
    """Prior draws, and their log-likelihoods."""
    draws = fit.prior.sample(jax.random.key(1), 30_000)
    return draws, np.asarray(jax.lax.map(fit.case.observation.log_likelihood, draws))


def test_evidence_and_posterior_equal_a_plain_average_over_the_prior(fit, weighted):
    assert fit.converged
    draws, log_likelihoods = weighted
    ln_z = logsumexp(log_likelihoods) - np.log(len(log_likelihoods))
    weights = np.exp(log_likelihoods - ln_z)
    error = np.hypot(weights.std() / np.sqrt(len(weights)), fit.ln_evidence.error)
    assert abs(fit.ln_evidence.value - ln_z) < 3 * error < 0.1
    for name, values in draws._asdict().items():
        levels = [
            np.average(np.asarray(values) < edge, weights=weights) for edge in fit.interval(name)
        ]
        np.testing.assert_allclose(levels, [0.5, 0.05, 0.95], atol=0.055, err_msg=name)


def test_the_injection_is_recovered(fit):
    low, high = np.quantile(fit.predictions["posterior"].strain, [0.05, 0.95], axis=0)
    measured = fit.frequencies <= fit.case.observation.frequencies.max()
    injected = fit.predictions["injection"].strain[0]
    assert ((low < injected) & (injected < high))[measured].all()
    assert fit.case.observation.log_likelihood(fit.best_fit) > -0.01


def test_information_is_that_of_the_weights(fit, weighted):
    draws, log_likelihoods = weighted
    for name in ("log10_mstar", "gamma_f"):
        order = np.argsort(getattr(draws, name))
        shares = np.exp(log_likelihoods[order]).reshape(10, -1).sum(1)
        shares /= shares.sum()
        bits, error = fit.information(name)
        assert abs(bits - shares @ np.log2(10 * shares)) < 3 * error + 0.003


def test_a_result_is_saved_whole(fit, tmp_path):
    fit.save(tmp_path)
    opened = jaxpta.open_result(tmp_path)
    assert opened.summary() == fit.summary() == json.loads((tmp_path / "summary.json").read_text())
    np.testing.assert_equal(opened.predictions, fit.predictions)
    np.testing.assert_equal(opened.case, fit.case)
    assert (tmp_path / "report.html").read_text("utf-8").count("<img") == 6


def test_a_limit_or_a_poor_fit_carries_a_note(fit):
    assert not fit.notes
    assert "stand-in" in str(replace(fit, case=astro.case("ppta15")))
    assert "does not fit" in str(replace(fit, diagnostics={"best_log_likelihood": -40.0}))


def test_the_command_reads_a_table_and_flags_a_short_run(fit, tmp_path):
    frequencies, strain, errors, _ = fit.case.observation
    table, header = (
        np.column_stack([frequencies, strain, errors / np.log(10)]),
        "frequency_hz h_c error_dex",
    )
    np.savetxt(tmp_path / "own.txt", table, header=header)
    (tmp_path / "ranges.json").write_text('{"e0": 0.5}')
    options = ["--span", "30", "--max-draws", "25", "--ranges", str(tmp_path / "ranges.json")]
    done = CliRunner().invoke(
        application(), ["astro", str(tmp_path / "own.txt"), "--out", str(tmp_path), *options]
    )
    assert done.exit_code == 3
    result = jaxpta.open_result(tmp_path)
    assert "effective draws" in str(result)
    assert "standard prior with other e0" in str(result)
    assert result.interval("e0") == (0.5, 0.5, 0.5)
    np.testing.assert_allclose(result.case.observation.errors, errors)


def test_precise_data_get_the_sheet_sampler_on_the_same_density(fit):
    rng, observation = np.random.default_rng(0), fit.case.observation
    precise = AstroPosterior(
        observation._replace(errors=observation.errors / 50), fit.prior, astro.Physics()
    )
    scores = precise.prior_scores(rng)
    assert fit.diagnostics["sampler"] == "nuts"
    assert isinstance(precise.sampler(scores, rng), SheetSampler)
    found = at_each(Partial(AstroPosterior.misfits, precise), scores[:10])[1]
    np.testing.assert_allclose(found, at_each(precise, scores[:10]), rtol=1e-10)


def test_an_unknown_case_is_named():
    with pytest.raises(jaxpta.InputError, match="nearest is 'ska20'"):
        jaxpta.fit_astro("ska2")
