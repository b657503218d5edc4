"""The paper's ten fits against other methods, and the calibration of the posterior."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.tree_util import Partial
from scipy.special import logsumexp

from jaxpta import astro
from jaxpta.astro import bands
from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.pipelines.astro_paper import reproduce
from jaxpta.pipelines.astro_posterior import AstroPosterior
from jaxpta.results.astro_paper import FITS
from jaxpta.running import silent

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fits(tmp_path_factory):
    return reproduce(tmp_path_factory.mktemp("paper"), 0, False, silent)


def sequential_monte_carlo(name, seed, particles=1000, moves=80):
    """ln Z by tempering particles from the prior, with differential-evolution steps."""
    case, kind = FITS[name]
    prior, observation = astro.Prior.named(kind), astro.case(case).observation

    @jax.jit
    def terms(scores):
        def one(z):
            p, log_prior = prior.from_scores(z)
            return jnp.stack([log_prior, observation.log_likelihood(p)])

        return jax.lax.map(one, scores)

    rng, keys = np.random.default_rng(seed), jax.random.split(jax.random.key(seed), particles)
    x = np.array(jax.jit(jax.vmap(prior.sample_scores))(keys))
    now, beta, ln_z, scale = np.array(terms(x)), 0.0, 0.0, 0.3
    while beta < 1:
        step = 1 - beta
        while (w := np.exp(step * (now[:, 1] - now[:, 1].max()))).mean() ** 2 < 0.5 * (w**2).mean():
            step *= 0.9
        ln_z, beta = ln_z + np.log(w.mean()) + step * now[:, 1].max(), beta + step
        kept = np.searchsorted(
            w.cumsum() / w.sum(), (np.arange(particles) + rng.random()) / particles
        )
        x, now = x[kept], now[kept]
        for _ in range(moves):
            moved = x + scale * (rng.permutation(x) - rng.permutation(x))
            new = np.array(terms(moved))
            accepted = np.log(rng.random(particles)) < (new - now) @ [1, beta]
            x[accepted], now[accepted] = moved[accepted], new[accepted]
            scale *= np.exp(accepted.mean() - 0.25)
    return ln_z


def plain(prior, observation, draw):
    return draw, observation.log_likelihood(astro.Parameters(*draw))


def steered(prior, observation, places, draw):
    """A prior draw whose parameters at `places` are drawn again, near their best fit, and ln of
    its importance weight. They are `ln tau0`, `log10_mstar` and perhaps `log10_zeta0`."""
    values, noise = draw[:18], draw[18:]

    def at(u):
        return values.at[places].set(u.at[0].set(jnp.exp(u[0])))

    def improve(u, _):
        moved = u + 1e-6 * jnp.eye(len(u) + 1)[:, 1:]
        found = jax.lax.map(lambda u: observation.misfits(astro.Parameters(*at(u))), moved)
        slopes = (found[1:] - found[0]) / 1e-6
        precision = slopes @ slopes.T + jnp.eye(len(u))
        move = jnp.linalg.solve(precision, slopes @ found[0])
        return u - move / jnp.maximum(1, abs(move).max() / 1.5), precision

    u, precisions = jax.lax.scan(improve, jnp.array([-0.4, 8, 0.5])[: len(places)], length=5)
    root = jnp.linalg.cholesky(jnp.linalg.inv(precisions[-1]))
    u += root @ noise
    log_proposal = jax.scipy.stats.t.logpdf(noise, 6).sum() - jnp.log(root.diagonal()).sum()
    p = astro.Parameters(*at(u))
    low, high = bands.BLACK_HOLES - p.alpha_star * (bands.MASSES - 11)
    room = jnp.minimum(high.min(), 8.75) - jnp.maximum(low.max(), 7.75)
    log_prior = jnp.log(p.tau0 / (1.9 * room * 4 ** (len(places) - 2)))
    log_weight = observation.log_likelihood(p) + log_prior - log_proposal
    return at(u), jnp.where(prior.holds(p), log_weight, -jnp.inf)


def weighted_draws(name, fit):
    prior, observation, key = fit.prior, fit.case.observation, jax.random.key(1)
    if "ideal" not in name:
        draws = np.stack(prior.sample(key, 200_000), axis=1)
        return at_each(Partial(plain, prior, observation), draws)
    draws, log_stretch = np.stack(prior.sample(key, 20_000), axis=1), 0.0
    places = np.array([9, 13, 17] if "eccentric" in name else [9, 13])
    # More draws near the injected epsilon and e0, which lie on their priors' lower edges.
    for at, power in [(15, 2), (16, 1 if "eccentric" in name else 3)]:
        share = (draws[:, at] - prior.low[at]) / (width := prior.high[at] - prior.low[at])
        draws[:, at] = prior.low[at] + width * share**power
        log_stretch += np.log(power * share ** (power - 1))
    noise = np.random.default_rng(1).standard_t(6, (len(draws), len(places)))
    values, log_weights = at_each(Partial(steered, prior, observation, places), np.c_[draws, noise])
    return values, log_weights + log_stretch


@pytest.mark.parametrize("name", FITS)
def test_each_fit_converges_and_agrees_with_another_method(name, fits):
    fit = fits[name]
    print(fit, fit.diagnostics)
    assert fit.converged
    if fit.case.injection:
        low, high = np.quantile(fit.predictions["posterior"].strain, [0.05, 0.95], axis=0)
        injected, bins = fit.predictions["injection"].strain[0], fit.case.observation.frequencies
        measured = (bins.min() <= fit.frequencies) & (fit.frequencies <= bins.max())
        assert ((low < injected) & (injected < high))[measured].all()
    if name == "ppta17":
        others = [sequential_monte_carlo(name, seed) for seed in range(5)]
        ln_z, error = np.mean(others), scipy.stats.sem(others)
    else:
        values, log_weights = weighted_draws(name, fit)
        ln_z = logsumexp(log_weights) - np.log(len(values))
        weights = np.exp(log_weights - ln_z)
        error = scipy.stats.sem(weights)
        edges = np.array([fit.interval(name) for name in astro.Parameters._fields])
        below, wanted = values[..., None] < edges, np.array([0.5, 0.05, 0.95])
        levels = np.average(below, axis=0, weights=weights)
        variances = np.tensordot((weights / weights.sum()) ** 2, (below - levels) ** 2, 1)
        pulls = abs(levels - wanted) / np.sqrt(variances + wanted * (1 - wanted) / 1000)
        print("Worst percentile, in errors:", pulls.max())
        assert pulls.max() < 4.5
    print(f"{name}: ln Z {fit.ln_evidence} against {ln_z:.3f} ± {error:.3f}")
    assert error < 0.15
    assert abs(fit.ln_evidence.value - ln_z) < 3.5 * np.hypot(fit.ln_evidence.error, error)


def test_ranks_are_uniform_over_noisy_injections():
    """The error bars are those of `ipta30` whatever the injection, as the likelihood assumes."""
    rng, prior = np.random.default_rng(0), astro.Prior.named()
    like, ranks = astro.case("ipta30").observation, []
    for truth in np.stack(prior.sample(jax.random.key(0), 100), axis=1):
        strain = astro.characteristic_strain(like.frequencies, astro.Parameters(*truth), 30.0)
        observation = like._replace(strain=np.asarray(strain) * np.exp(rng.normal(0, like.errors)))
        posterior = AstroPosterior(observation, prior, astro.Physics())
        sampler = posterior.sampler(posterior.prior_scores(rng), rng)
        sampler.warm_up(silent)
        draws = posterior.values(sampler.converge(np.asarray, 1, 50, silent)[0].positions)[0]
        points = np.vstack([truth, *draws])
        # The likelihood's rank is what shows a sampler that ignores the data.
        points = np.c_[points, at_each(Partial(plain, prior, observation), points)[1]]
        ranks.append(((points[1:] < points[0]).sum(0) + rng.random(19)) / len(points))
    p_values = scipy.stats.kstest(ranks, "uniform", axis=0).pvalue
    print("KS p-values of the 18 parameters and ln L:", p_values.round(3))
    assert p_values.min() > 0.01 / len(p_values)
