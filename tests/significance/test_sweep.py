import jax
import numpy as np
import pytest
from scipy.special import logsumexp

import jaxpta
from jaxpta.inference import surrogate
from jaxpta.inference.chains import Chains
from jaxpta.inference.ratios import Ratios
from jaxpta.inference.target import Target
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.significance import heavy
from jaxpta.significance import sweep as sweeping
from jaxpta.significance.families import Family
from tests import oracles


def test_every_scramble_equals_the_dense_calculation_on_the_same_draws(detection):
    dense = oracles.dense_scramble_bayes_factors(detection, range(40))
    np.testing.assert_allclose(detection.scrambles.ln_bf, dense, rtol=0, atol=0.05)
    assert dense.std() > 0.5
    assert detection.scrambles.error.max() <= 0.15


def test_matches_are_those_of_the_stored_positions(detection):
    true, false = map(
        oracles.hellings_downs, (detection.array.positions, detection.scramble_positions(7))
    )
    for rows, found in [(np.ones((8, 8), bool), "match"), (~np.eye(8, dtype=bool), "cross_match")]:
        a, b = true[rows], false[rows]
        assert getattr(detection.scrambles, found)[7] == pytest.approx(
            a @ b / np.sqrt((a @ a) * (b @ b))
        )


def run(detection, keys, seed, max_draws=10_000):
    model, rng = detection.model(), np.random.default_rng(seed)
    chains = Chains(Target.uncorrelated(model), rng).tune()
    chains.extend(250)
    family, observed = (
        Family.of(model, detection.array.positions, "scrambles"),
        detection.ln_bf_hd_curn,
    )
    return sweeping.sweep(chains, Whitener(model), family, keys, observed, rng, max_draws)[0]


def pulls(first, second, count):
    return (first.ln_bf - second.ln_bf)[:count] / np.hypot(first.error, second.error)[:count]


@pytest.mark.slow
def test_other_draws_in_other_chunks_scatter_as_the_errors_say(detection, monkeypatch):
    monkeypatch.setattr(sweeping, "_CHUNK_SKIES", 32)
    tables = [run(detection, detection.scrambles.key, seed) for seed in range(4)]
    scatter = np.var([table.ln_bf for table in tables], axis=0, ddof=1).mean()
    assert 0.6 < np.sqrt(scatter / np.mean([table.error**2 for table in tables])) < 1.5
    assert np.abs(pulls(tables[0], detection.scrambles, 40)).max() < 4


def test_only_skies_that_cost_more_in_shared_draws_than_alone_are_set_apart():
    assert heavy.dearest(np.array([1100, 9000, 1150]), 1000).tolist() == [1]
    assert heavy.dearest(np.array([1400]), 1000).tolist() == [0]
    assert heavy.dearest(np.full(50, 3000), 1000).tolist() == []


@pytest.mark.parametrize("way", ["own samples", "bridge"])
def test_skies_that_reweighting_cannot_settle_are_sampled_or_flagged(detection, way, monkeypatch):
    if way == "own samples":
        monkeypatch.setattr(surrogate, "_WORTHWHILE", 0)
        monkeypatch.setattr(surrogate, "on_gpu", lambda: False)
        monkeypatch.delattr(sweeping, "correlation_evidence")

    def hopeless(self, log_weights, counts):
        return np.array([log_weights[:, :64].mean(-1), *np.full((2, len(counts)), 50.0)])

    monkeypatch.setattr(sweeping.DrawPool, "means", hopeless)
    keys, known = detection.scrambles.key[:2], detection.scrambles
    assert not run(detection, keys, 0, max_draws=0).passed.any()
    table = run(detection, keys, 0)
    assert table.passed.all()
    assert (table.draws == 0).all()
    assert (
        np.abs(table.ln_bf - known.ln_bf[:2]) < 3.5 * np.hypot(table.error, known.error[:2])
    ).all()


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [None, 13 / 3])
def test_without_a_signal_the_count_is_that_of_all_draws_at_a_fraction_of_the_cost(gamma):
    array = jaxpta.simulate_array(pulsars=8, years=10, log10_A=-18, seed=1).array
    quiet = jaxpta.simulate_like(
        array, {"gw_log10_A": -18, "gw_gamma": 4}, [jaxpta.Process("hd", 3)], 0
    )
    result = jaxpta.detect(quiet, scrambles=60, common_bins=3, red_bins=0, gamma=gamma)
    model, table = result.model(), result.scrambles
    draws = jax.vmap(model.space.complete)(result.curn.draws.reshape(-1, len(model.names)))
    crosses = [oracles.hellings_downs(result.scramble_positions(i)) - np.eye(8) for i in range(60)]
    exact = Ratios(Whitener(model), 1e-8, len(model.kernel.live), 0.0, 0.0)
    ln_bf = logsumexp(exact(np.asarray(draws), Template(np.array(crosses))), axis=0) - np.log(
        len(draws)
    )
    assert ln_bf.std() < 0.15
    lead = ln_bf - result.ln_bf_hd_curn.value  # within 1e-5, a sky ties with the true one
    assert (lead > 1e-5).sum() <= result.significance.exceed <= (lead > -1e-5).sum()
    assert table.draws.min() < len(draws) / 4
