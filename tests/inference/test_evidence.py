"""The sampler and both evidences, against quadrature and a dense likelihood."""

import itertools

import numpy as np
import pytest
import scipy.linalg
from scipy.special import logsumexp, softmax

import jaxpta
from jaxpta.inference import bridges, correlation, surrogate
from jaxpta.inference.chains import Chains
from jaxpta.inference.diagnostics import chain_error
from jaxpta.inference.evidence import log_evidence
from jaxpta.inference.ratios import Ratios
from jaxpta.inference.target import Target
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.results.posterior import Posterior
from jaxpta.significance.heavy import HeavySkies
from tests import oracles


@pytest.mark.parametrize("with_surrogate", [False, True])
def test_posterior_and_evidences_without_cross_terms_equal_quadrature(with_surrogate, monkeypatch):
    if with_surrogate:
        monkeypatch.setattr(surrogate, "_WORTHWHILE", 0)
        monkeypatch.setattr(surrogate, "on_gpu", lambda: False)
    array, _ = jaxpta.simulate_array(pulsars=4, years=8, log10_A=-14.2, seed=2)
    small, rng = jaxpta.compress(array, 3), np.random.default_rng(0)
    model = jaxpta.Model(small, [jaxpta.Process("curn", 2, jaxpta.PowerLaw(13 / 3))], 3)
    (red_A, red_A_weights), (gamma, gamma_weights), (gw_A, gw_weights) = (
        oracles.gauss_legendre(*rule) for rule in [(-20, -11, 90), (0, 7, 20), (-18, -11, 90)]
    )
    red = oracles.variances(red_A[:, None], gamma, 3, small.span)
    common = np.pad(
        oracles.variances(np.append(gw_A, -40), 13 / 3, 2, small.span), ((0, 0), (0, 2))
    )
    weights = red_A_weights[:, None] + gamma_weights
    *curn, noise = sum(
        logsumexp(
            oracles.pulsar_log_likelihood(*pair, red + common[:, None, None]) + weights, (1, 2)
        )
        for pair in zip(small.basis, small.data, strict=True)
    )

    chains = Chains(Target.uncorrelated(model), rng).tune()
    assert chains.converge(2000, 10_000).passed
    amplitude = chains.values[..., -2]
    assert abs(amplitude.mean() - softmax(curn + gw_weights) @ gw_A) < 3.5 * chain_error(amplitude)
    noise_chains = Chains(Target.noise_only(model), rng, like=chains).tune()
    for sampled, exact in [(chains, logsumexp(curn + gw_weights)), (noise_chains, noise)]:
        target = sampled.target
        if with_surrogate:  # spoiled, so that the exact likelihood has something to correct
            fit = target.surrogate
            assert fit.trusted
            target = target._replace(surrogate=fit._replace(coefficients=0.97 * fit.coefficients))
        found = np.array([log_evidence(target, sampled.proposals, rng, 0.05) for _ in range(25)])
        assert (found[:, 1] <= 0.05).all()
        assert 0.6 < np.sqrt(np.mean(((found[:, 0] - exact) / found[:, 1]) ** 2)) < 1.6
    if with_surrogate:  # with a false peak wherever a pulsar's noise is loud
        false = fit._replace(coefficients=fit.coefficients.at[-1].add(300.0))
        value, error = log_evidence(target._replace(surrogate=false), sampled.proposals, rng, 0.05)
        assert abs(value - noise) < 3.5 * error < 0.2


@pytest.fixture(scope="module")
def loud():
    """A loud background and no red noise, so that a grid over two parameters is exact."""
    array, injection = jaxpta.simulate_array(pulsars=30, years=10, seed=5)
    process = jaxpta.Process("hd", 3)
    small = jaxpta.simulate_like(array, injection | {"gw_log10_A": -13.0}, [process], 0, seed=1)
    model = jaxpta.Model(small, [process], 0, {"gw_log10_A": (-14, -12), "gw_gamma": (2, 7)})
    chains = Chains(Target.uncorrelated(model), np.random.default_rng(0)).tune()
    assert chains.converge(1000, 10_000).passed
    return small, chains


def grid_evidence(small, pattern):
    (amplitudes, first), (slopes, second) = (
        oracles.gauss_legendre(*rule) for rule in [(-14, -12, 70), (2, 7, 40)]
    )
    basis, table = scipy.linalg.block_diag(*small.basis), []
    for log10_A, gamma in itertools.product(amplitudes, slopes):
        prior = np.kron(pattern, np.diag(oracles.variances(log10_A, gamma, 3, small.span)))
        table.append(
            oracles.log_normal(small.data.ravel(), np.eye(len(basis)) + basis @ prior @ basis.T)
        )
    table = np.reshape(table, (70, 40)) + first[:, None] + second
    return logsumexp(table), softmax(table).sum(1) @ amplitudes


@pytest.mark.parametrize(
    "case", ["reweighted", "tilted", "scaled", pytest.param("hostile", marks=pytest.mark.slow)]
)
def test_bayes_factor_and_posterior_with_cross_terms_equal_quadrature(loud, case, monkeypatch):
    small, chains = loud
    pattern = oracles.hellings_downs(small.positions)
    if case == "scaled":
        monkeypatch.setattr(bridges, "WORST_FIT", 0.0)
    if case == "tilted":
        monkeypatch.delattr(bridges.Bridge, "_scaled")
    if case in ("tilted", "scaled"):
        verdicts = iter([10.0])  # distrust the direct weights, and nothing after them
        monkeypatch.setattr(bridges, "tail_error", lambda _: next(verdicts, 0.0))
    if case == "hostile":  # far from the truth, so its posterior is far from the uncorrelated one
        pattern = 0.2 * np.eye(30) + 0.8
    model, rng = chains.target.model, np.random.default_rng(1)
    error = {"reweighted": 0.05, "hostile": 0.15}.get(case, 0.04)
    found = correlation.correlation_evidence(
        chains, Whitener(model), pattern - np.eye(30), rng, error, 10_000
    )
    with jaxpta.running.single_threaded_blas():
        (with_cross, mean), (without, _) = (grid_evidence(small, p) for p in (pattern, np.eye(30)))
    assert found.passed
    assert (found.steps > 0) == (case != "reweighted")
    assert abs(found.ln_bf.value - (with_cross - without)) < 3.5 * found.ln_bf.error < 3.5 * error
    value, mean_error = Posterior(model.names, found.draws, found.log_weights).mean("gw_log10_A")
    assert abs(value - mean) < 3.5 * mean_error


def test_a_heavy_sky_s_own_samples_equal_quadrature(loud):
    small, chains = loud
    pattern, rng = oracles.hellings_downs(small.positions[::-1]), np.random.default_rng(2)
    model = chains.target.model
    exact = Ratios(Whitener(model), 1e-8, model.kernel.dense_modes, 0.0, 0.0)

    def ratios(draws):
        return exact(draws, Template(pattern[None] - np.eye(30)))[:, 0]

    known = ratios(draws := np.concatenate(chains.values[:, :100]))
    found = np.array([HeavySkies(chains, rng).ln_bf(draws, known, ratios) for _ in range(6)])
    with jaxpta.running.single_threaded_blas():
        expected = grid_evidence(small, pattern)[0] - grid_evidence(small, np.eye(30))[0]
    assert known.std() > 1
    assert (found[:, 1] < 0.125).all()
    assert 0.3 < np.sqrt(np.mean(((found[:, 0] - expected) / found[:, 1]) ** 2)) < 2
