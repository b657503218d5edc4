"""Tempering, the fast method and quadrature give the same evidences."""

import numpy as np
import pytest

import jaxpta
from jaxpta.inference.diagnostics import Estimate

pytestmark = pytest.mark.slow


def assert_agree(label, first, second):
    print(f"{label}: {first} against {second}")
    assert abs(first.value - second.value) < min(0.3, 3 * np.hypot(first.error, second.error))


def both_methods(array):
    fast, tempered = (jaxpta.detect(array, 0, method=method) for method in ("fast", "tempering"))
    print(f"\n{array}: {fast.seconds:.0f} s, and tempered {tempered.seconds:.0f} s")
    assert fast.converged
    assert tempered.converged
    assert_agree("HD/CURN, tempered and fast", tempered.ln_bf_hd_curn, fast.ln_bf_hd_curn)
    assert_agree("CURN/noise, tempered and fast", tempered.ln_bf_curn_noise, fast.ln_bf_curn_noise)
    return fast, tempered


def models_without_cross_terms(array):
    return {"noise": jaxpta.Model(array), "curn": jaxpta.Model(array, [jaxpta.Process("curn")])}


@pytest.mark.parametrize(
    ("pulsars", "log10_A", "seed", "ln_bf"),
    [(5, -15.0, 0, (-1, 3)), (20, -15.6, 2, (0, 3)), (20, -15.0, 0, (10, 15))],
)
def test_binned_arrays(pulsars, log10_A, seed, ln_bf):
    array = jaxpta.simulate_binned(pulsars, log10_A=log10_A, seed=seed).array
    fast, tempered = both_methods(array)
    assert ln_bf[0] < fast.ln_bf_hd_curn.value < ln_bf[1]
    for name, model in models_without_cross_terms(array).items():
        exact, key = jaxpta.quadrature_evidence(model), f"{name}_thermodynamic"
        integral = Estimate(tempered.diagnostics[key], tempered.diagnostics[f"{key}_error"])
        assert_agree(f"{name}, stepping stones", tempered.ln_evidence[name], exact)
        assert_agree(f"{name}, thermodynamic", integral, exact)
        assert_agree(f"{name}, fast", fast.ln_evidence[name], exact)


def test_the_best_nanograv_pulsars(shared):
    best = ["J0030+0451", "J0613-0200", "J1600-3053", "J1640+2224", "J1713+0747", "J1744-1134"]
    best += ["J1909-3744", "J2043+1711", "J2317+1439", "B1855+09"]
    both_methods(jaxpta.load(shared / "data/ng15_compressed.npz").select(best))


def scatter_over_error(results, estimate):
    values, errors = np.transpose([estimate(result) for result in results])
    print(f"scatter {values.std(ddof=1):.4f}, stated {errors.mean():.4f}")
    return values.std(ddof=1) / errors.mean()


def test_twenty_seeds_of_tempering_scatter_as_their_errors_say():
    array = jaxpta.simulate_binned(4, log10_A=-13.5, samples=64, seed=1).array
    results = [jaxpta.detect(array, 0, seed, method="tempering") for seed in range(20)]
    assert 0.6 < scatter_over_error(results, lambda result: result.ln_bf_hd_curn) < 1.45
    assert 0.6 < scatter_over_error(results, lambda result: result.ln_bf_curn_noise) < 1.45


def test_twenty_seeds_of_the_fast_method_where_red_noise_can_take_the_power():
    array = jaxpta.simulate_binned(3, log10_A=-13.5, samples=64, seed=1).array
    results = [jaxpta.detect(array, 0, seed) for seed in range(20)]
    print("Draws:", [result.diagnostics["draws_per_chain"] for result in results])
    assert all(result.converged for result in results)
    assert 0.6 < scatter_over_error(results, lambda result: result.ln_bf_hd_curn) < 1.45


def test_the_papers_scheme_from_the_prior_itself():
    """Its ladder and its power shift, with no fitted reference."""
    array = jaxpta.simulate_binned(2, log10_A=-13.5, samples=64, seed=1).array
    model = models_without_cross_terms(array)["curn"]
    options = {"move": "random_walk", "ladder": "cornish-sampson"}
    functions = model.log_prior, model.log_likelihood, model.sample_prior
    result = jaxpta.temper(*functions, jumps=[jaxpta.power_shift(model)], **options)
    print(f"\n{result}\nThe shift's acceptance: {result.jump_rates[0]:.3f}")
    assert result.converged
    exact = jaxpta.quadrature_evidence(model)
    assert_agree("stepping stones", result.ln_evidence, exact)
    assert_agree("thermodynamic", result.ln_evidence_thermodynamic, exact)
