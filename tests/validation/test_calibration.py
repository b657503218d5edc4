"""Over many simulated arrays, ranks of the truth and p-values are uniform. Prints its figures."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.stats

import jaxpta

pytestmark = pytest.mark.slow

RUNS = 120
SMALL = jaxpta.compress(jaxpta.simulate_array(pulsars=10, years=10, seed=0).array, 5)
# Backgrounds from undetectable to loud.
PRIORS = {"gw_log10_A": (-16.0, -13.0), "red_noise_log10_A": (-17.0, -13.0)}
SETTINGS = {"common_bins": 4, "red_bins": 5, "priors": PRIORS}


def analyses(correlation, scrambles):
    """Truths drawn from the prior, on positions drawn afresh, each with its result."""
    process = jaxpta.Process(correlation, 4)
    model = jaxpta.Model(SMALL, [process], 5, PRIORS)
    for seed in range(RUNS):
        sky_key, prior_key = jax.random.split(jax.random.key(seed))
        array = replace(
            SMALL, positions=np.asarray(jaxpta.sky.random_positions(sky_key, len(SMALL)))
        )
        truth = model.named(np.asarray(model.sample_prior(prior_key)))
        data = jaxpta.simulate_like(array, truth, [process], 5, seed)
        result = jaxpta.detect(data, scrambles, RUNS + seed, **SETTINGS)
        assert result.converged
        yield truth, result


def test_posteriors_are_calibrated():
    ranks = np.array(
        [
            np.mean(
                result.hd.weights[..., None] * (result.hd.draws < list(truth.values())), axis=(0, 1)
            )
            for truth, result in analyses("hd", scrambles=0)
        ]
    )
    groups = {"gw_log10_A": ranks[:, -2], "gw_gamma": ranks[:, -1]}
    groups |= {"red_noise_log10_A": ranks[:, :-2:2], "red_noise_gamma": ranks[:, 1:-2:2]}
    chances = {name: scipy.stats.kstest(r.ravel(), "uniform").pvalue for name, r in groups.items()}
    print("Kolmogorov-Smirnov p-values of the ranks:", chances)
    assert min(chances.values()) > 0.005


def test_p_values_are_uniform_without_correlations():
    exceed = np.array([result.significance.exceed for _, result in analyses("curn", scrambles=19)])
    # A uniform jitter makes the twenty possible values continuous.
    levels = (exceed + np.random.default_rng(0).uniform(size=RUNS)) / 20
    chance = scipy.stats.kstest(levels, "uniform").pvalue
    print("Kolmogorov-Smirnov p-value:", chance, "; share with p = 0.05:", np.mean(exceed == 0))
    assert chance > 0.005
