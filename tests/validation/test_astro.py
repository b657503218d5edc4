"""The astrophysical evidences against a second sampler."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

import jaxpta
from jaxpta import astro
from jaxpta.results.astro_paper import FITS

pytestmark = pytest.mark.slow


def sequential_monte_carlo(name, seed, particles=1000, moves=25):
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


@pytest.mark.parametrize("name", [name for name in FITS if "ideal" not in name])
def test_each_evidence_agrees_with_sequential_monte_carlo(name):
    fit = jaxpta.fit_astro(*FITS[name])
    others = [sequential_monte_carlo(name, seed) for seed in range(4)]
    error = np.hypot(fit.ln_evidence.error, scipy.stats.sem(others))
    print(
        f"{name}: {fit.ln_evidence} against {np.mean(others):.2f} ± {scipy.stats.sem(others):.2f}"
    )
    assert fit.converged
    assert abs(fit.ln_evidence.value - np.mean(others)) < 4 * error
