import jax
import numpy as np
import pytest

import jaxpta
from jaxpta import sky
from jaxpta.significance.independent import independent_skies, perturbed
from tests import oracles

TRUE = np.asarray(sky.random_positions(jax.random.key(0), 20))


def matches(skies, weights=1.0):
    rows = np.triu_indices(skies.shape[1], 1)
    pairs = np.array([(oracles.hellings_downs(s) * np.sqrt(weights))[rows] for s in skies])
    pairs /= np.linalg.norm(pairs, axis=1, keepdims=True)
    return pairs @ pairs.T


def mutual(found, true=TRUE, weights=1.0):
    table = matches(np.array([true, *found.positions]), weights)
    return table[np.triu_indices(len(table), 1)]


@pytest.mark.parametrize(("threshold", "fewest"), [(0.0, 8), (0.1, 40)])
def test_signed_skies_match_neither_the_true_one_nor_each_other(threshold, fewest):
    found = independent_skies(TRUE, threshold, signed=True, patience=4000)
    assert len(found.positions) >= fewest
    assert found.exhausted
    assert mutual(found).min() < -0.1 < mutual(found).max() < threshold


def test_optimisation_fills_a_count_that_rejection_cannot():
    assert len(independent_skies(TRUE, count=63, patience=4000).positions) < 50
    found = independent_skies(TRUE, count=63, method="optimisation")
    assert (len(found.positions), found.exhausted) == (63, False)
    assert np.abs(mutual(found)).max() < 0.1
    np.testing.assert_allclose(np.linalg.norm(found.positions, axis=-1), 1)


@pytest.mark.parametrize("method", ["rejection", "optimisation"])
def test_a_few_good_pulsars_exhaust_the_supply(method):
    weights = np.outer(*[np.where(np.arange(20) < 4, 1, 1e-3)] * 2)
    found = independent_skies(TRUE, count=63, weights=weights, method=method, patience=4000)
    assert 2 <= len(found.positions) <= 6  # six pairs leave no room for more
    assert found.exhausted
    assert np.abs(mutual(found, weights=weights)).max() < 0.1
    patterns = map(sky.hellings_downs, (TRUE, found.positions[0]))
    assert sky.cross_match(*patterns, weights) == pytest.approx(mutual(found, weights=weights)[0])


@pytest.mark.parametrize(
    "bad",
    [{"threshold": 0}, {"threshold": np.nan}, {"count": -1}, {"method": "x"}, {"weights": [1.0]}],
)
def test_bad_settings_are_named(bad):
    with pytest.raises(jaxpta.InputError, match=next(iter(bad))):
        independent_skies(TRUE, **bad)


def test_the_weights_of_white_pulsars_are_their_inverse_variances():
    array, values = jaxpta.simulate_binned("ipta", log10_A=-20, samples=32)
    model = jaxpta.Model(array, [jaxpta.Process("hd")])
    found = jaxpta.sensitivity(model, model.parameters(values))
    inverse = (jaxpta.ipta_errors()[0] / jaxpta.ipta_errors()) ** 2
    assert found.n_eff == pytest.approx(2.08, abs=0.005)
    weights = found.pair_weights / found.pair_weights[0, 0]
    np.testing.assert_allclose(weights, np.outer(inverse, inverse), rtol=1e-5)


def test_the_match_falls_with_the_perturbation():
    rng = np.random.default_rng(0)
    found = matches(np.array([perturbed(TRUE, angle, rng) for angle in (0, 0.05, 0.3, 10)]))[0]
    assert found[1] > 0.95 > found[2] > 0.3 > found[3]
