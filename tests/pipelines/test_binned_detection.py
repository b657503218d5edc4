"""`detect` on evenly sampled data, by both methods."""

import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import jaxpta
from jaxpta.inference.tempering import driver
from jaxpta.inference.tempering.run import Run
from tests import oracles


@pytest.fixture(scope="module")
def simulation():
    return jaxpta.simulate_binned(4, log10_A=-13.5, samples=64, seed=1)


@pytest.fixture(scope="module")
def fast(simulation):
    return jaxpta.detect(simulation, scrambles=20)


@pytest.fixture(scope="module")
def tempered(simulation):
    return jaxpta.detect(simulation, scrambles=20, method="tempering")


def assert_agree(first, second):
    assert abs(first.value - second.value) < min(0.3, 3 * np.hypot(first.error, second.error))


@pytest.mark.slow
def test_the_two_methods_agree(fast, tempered):
    assert fast.converged
    assert tempered.converged
    assert (fast.settings["method"], tempered.settings["method"]) == ("fast", "tempering")
    assert tempered.diagnostics["hd_round_trips"] >= 50
    assert_agree(fast.ln_bf_hd_curn, tempered.ln_bf_hd_curn)
    assert_agree(fast.hd.mean("gw_gamma"), tempered.hd.mean("gw_gamma"))
    for name in ("noise", "curn", "hd"):
        assert_agree(fast.ln_evidence[name], tempered.ln_evidence[name])


@pytest.mark.slow
def test_both_give_the_evidences_of_quadrature(simulation, fast, tempered):
    for name, common in [("noise", []), ("curn", [jaxpta.Process("curn")])]:
        exact = jaxpta.quadrature_evidence(jaxpta.Model(simulation.array, common))
        assert_agree(fast.ln_evidence[name], exact)
        assert_agree(tempered.ln_evidence[name], exact)


def test_scrambles_equal_the_exact_likelihood_on_the_same_draws(fast):
    draws, table = fast.curn.draws[*fast.draw_order.T], fast.scrambles
    many = jax.jit(jax.vmap(jaxpta.Model.log_likelihood, (None, 0)))
    without = many(fast.model("curn"), draws)
    for index, count in enumerate(table.draws):
        model = fast.model(oracles.hellings_downs(fast.scramble_positions(index)))
        ratios = (many(model, draws) - without)[:count]
        assert abs(table.ln_bf[index] - (logsumexp(ratios) - np.log(count))) < 0.05
    assert table.ln_bf.std() > 0.3


@pytest.mark.slow
def test_a_result_is_saved_with_its_residuals(tempered, tmp_path):
    tempered.save(tmp_path)
    opened = jaxpta.open_result(tmp_path)
    assert opened.summary() == tempered.summary()
    np.testing.assert_array_equal(opened.array.residuals, tempered.array.residuals)
    np.testing.assert_array_equal(opened.hd.draws, tempered.hd.draws)


@pytest.mark.slow
def test_a_killed_search_resumes_with_the_result_of_an_unbroken_one(
    simulation, tempered, tmp_path, monkeypatch
):
    advance, options = Run.advance, {"scrambles": 20, "method": "tempering", "checkpoint": tmp_path}
    done = []

    def dying(run):
        if (tmp_path / "tempering-hd.npz").exists() and run.steps > 200:
            raise KeyboardInterrupt
        advance(run)

    monkeypatch.setattr(driver, "_CHECKPOINT_SECONDS", -1.0)
    monkeypatch.setattr(Run, "advance", dying)
    with pytest.raises(KeyboardInterrupt):
        jaxpta.detect(simulation, **options)
    monkeypatch.setattr(Run, "advance", lambda run: done.append(run.steps) or advance(run))
    resumed = jaxpta.detect(simulation, **options)
    assert done[0] > 200
    np.testing.assert_array_equal(resumed.hd.draws, tempered.hd.draws)
    assert resumed.summary() | {"seconds": 0} == tempered.summary() | {"seconds": 0}


def test_white_noise_above_its_prior_is_refused():
    array = jaxpta.simulate_binned(3, errors=[1e-7, 2e-5, 1e-7]).array
    with pytest.raises(jaxpta.InputError, match=r"SIM1.*in seconds.*white_noise_log10_psd"):
        jaxpta.detect(array)
