import jax
import numpy as np
import pytest
from numpyro.infer import Predictive

import jaxpta
from jaxpta import astro
from jaxpta.astro import Prior, bands

PRIOR = Prior.named()
# Chen, Sesana & Conselice (2019), table 1: the median, and the way to the ends of 90%.
TABLE = {
    "phi0": (-2.77, -0.29, 0.27),
    "phi_i": (-0.27, -0.21, 0.23),
    "log10_m0": (11.24, -0.17, 0.20),
    "alpha0": (-1.24, -0.16, 0.16),
    "alpha_i": (-0.03, -0.14, 0.16),
    "log10_mstar": (8.17, -0.32, 0.35),
    "alpha_star": (1.01, -0.10, 0.08),
}


@pytest.fixture(scope="module")
def draws():
    return PRIOR.sample(jax.random.key(0), 20_000)


def test_draws_match_the_papers_table(draws):
    for name, (median, below, above) in TABLE.items():
        found = np.quantile(getattr(draws, name), [0.5, 0.05, 0.95])
        np.testing.assert_allclose(
            found, [median, median + below, median + above], atol=0.035, err_msg=name
        )
    rates = np.quantile(np.log10(astro.effective_rate(draws)), [0.05, 0.5, 0.95])
    np.testing.assert_allclose(rates, [-5.08, -4.47, -3.68], atol=0.04)


def test_the_scores_density_is_normalised_and_gives_the_rejection_samples(draws):
    scores = 1.2 * np.random.default_rng(0).normal(size=(100_000, 18))
    found, log_densities = jax.jit(jax.vmap(PRIOR.from_scores))(scores)
    assert jax.jit(jax.vmap(PRIOR.holds))(found).mean() > 0.999  # the rest round onto a wall
    weights = np.exp(log_densities - jax.scipy.stats.norm.logpdf(scores, 0, 1.2).sum(1))
    assert weights.mean() == pytest.approx(1, abs=0.02)
    for ours, exact in zip(np.array(found), np.array(draws), strict=True):
        levels = [
            np.average(ours < q, weights=weights) for q in np.quantile(exact, [0.05, 0.5, 0.95])
        ]
        np.testing.assert_allclose(levels, [0.05, 0.5, 0.95], atol=0.015)


def test_scores_map_back(draws):
    back = jax.jit(jax.vmap(lambda p: PRIOR.from_scores(PRIOR.to_scores(p))[0]))(draws)
    np.testing.assert_allclose(back, draws, atol=1e-9)


def test_every_centre_lies_inside_its_region():
    masses = np.linspace(*bands.LOG10_M0, 1000)
    for region in bands.regions():
        assert jax.vmap(lambda m, r=region: r.holds(r._frame(m)[0], m))(masses).all()


def test_numpyro_draws_from_the_prior_with_other_ranges():
    prior = Prior.named("extended", {"tau0": (1, 3), "e0": 0.5})
    found = Predictive(astro.sample_parameters, num_samples=500)(jax.random.key(0), prior)
    assert (found["e0"] == 0.5).all()
    np.testing.assert_allclose(np.quantile(found["tau0"], [0, 0.5, 1]), [1, 2, 3], atol=0.15)
    assert np.corrcoef(found["phi0"], found["phi_i"])[0, 1] < -0.5


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["wide"], "standard or extended"),
        (["standard", {"tau_0": 1}], "tau0"),
        (["standard", {"phi0": -2.6}], "bands"),
        (["standard", {"e0": (0, 1)}], "e0"),
    ],
)
def test_bad_priors_are_named(arguments, words):
    with pytest.raises(jaxpta.InputError, match=words):
        Prior.named(*arguments)
