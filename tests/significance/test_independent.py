import jax
import numpy as np

from jaxpta import sky
from jaxpta.significance.independent import independent_skies, perturbed

TRUE = np.asarray(sky.random_positions(jax.random.key(0), 20))


def matches(skies):
    pairs = np.array(jax.vmap(sky.hellings_downs)(skies))[:, *np.triu_indices(20, 1)]
    pairs /= np.linalg.norm(pairs, axis=1, keepdims=True)
    return pairs @ pairs.T


def test_independent_skies_match_neither_the_true_one_nor_each_other():
    for threshold, fewest in [(0.0, 8), (0.1, 40)]:
        skies = independent_skies(TRUE, np.random.default_rng(0), threshold, 20_000)
        assert len(skies) >= fewest
        assert (
            matches(np.array([TRUE, *skies]))[np.triu_indices(len(skies) + 1, 1)].max() < threshold
        )


def test_the_match_falls_with_the_perturbation():
    rng = np.random.default_rng(0)
    found = matches(np.array([perturbed(TRUE, angle, rng) for angle in (0, 0.05, 0.3, 10)]))[0]
    assert found[1] > 0.95 > found[2] > 0.3 > found[3]
