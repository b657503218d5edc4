import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxpta.inference import gibbs
from jaxpta.inference.mixture import Mixture


def test_a_mixture_is_normalised_and_samples_its_own_density():
    rng = np.random.default_rng(0)
    points = np.concatenate([rng.normal(2, 0.1, (500, 1, 2)), rng.normal(-1, 0.7, (500, 1, 2))])
    mixture = Mixture.fit(points, 0.05)
    draws = mixture.sample(jax.random.key(0), 200_000)
    assert (np.abs(draws - 2).max(-1) < 0.4).mean() == pytest.approx(0.47, abs=0.04)
    weights = np.exp(jax.vmap(mixture.log_prior_ratio)(draws))
    assert weights.mean() == pytest.approx(1, abs=0.02)
    assert (weights[..., None] * draws**2).mean() == pytest.approx(1, abs=0.04)


def test_sweeps_that_skip_needless_likelihoods_take_the_same_steps():
    proposals = gibbs.Proposals(Mixture.prior(3, 1), Mixture.prior(1, 1))

    def log_likelihoods(local, shared):
        return -((local[:, 0] - 1) ** 2)

    @jax.jit
    def run(state, known, idle):
        return gibbs.sweeps(jax.random.key(0), state, log_likelihoods, proposals, 4, known, idle)

    start = gibbs.GibbsState.at(jnp.zeros((3, 1)), jnp.zeros((1, 1)))
    plain = run(start, False, False)
    brief = run(start._replace(log_likelihoods=-np.ones(3)), True, True)
    jax.tree.map(np.testing.assert_array_equal, brief, plain)
    assert plain.local.all() and plain.shared.all()


def worst_p_value(kind):
    """Start 20,000 chains in a Gaussian posterior, sweep with poor proposals, and compare."""
    data, rng = jnp.array([1.5, -0.5, 2.0]), np.random.default_rng(1)
    design = np.column_stack([np.eye(3), np.ones(3)])
    covariance = np.linalg.inv(np.eye(4) + design.T @ design / 0.25)
    mean = covariance @ design.T @ data / 0.25
    start = rng.multivariate_normal(mean, covariance, 20_000)
    proposals = gibbs.Proposals(
        *(Mixture.fit(rng.normal(1, 0.6, (500, n, 1)), 0.05) for n in (3, 1))
    )

    def log_likelihoods(local, shared):
        return -((data - local[:, 0] - shared[0, 0]) ** 2) / 0.5

    def run(key, x):
        state = x[:3, None], x[3:, None]

        def move(state, key):
            if kind == "jump":
                return gibbs.jump(key, *state, log_likelihoods, proposals), None
            start = gibbs.GibbsState.at(*state)
            wrong = gibbs.Shortcut(
                lambda *state: 0.7 * log_likelihoods(*state) + state[0][:, 0], True
            )
            shortcut = wrong if kind == "walk" else None
            return gibbs.sweeps(key, start, log_likelihoods, proposals, 2, shortcut=shortcut)[
                :2
            ], None

        return jnp.append(
            *jax.lax.scan(move, state, jax.random.split(key, 4 if kind == "walk" else 12))[0]
        )

    end = np.asarray(jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(0), len(start)), start))
    assert (end != start).mean() > 0.9
    scores = np.linalg.solve(np.linalg.cholesky(covariance), (end - mean).T)
    return min(scipy.stats.kstest(row, "norm").pvalue for row in scores)


def test_walks_on_a_wrong_stand_in_are_corrected(monkeypatch):
    assert worst_p_value("walk") > 0.002
    walk = gibbs._walk
    monkeypatch.setattr(gibbs, "_walk", lambda *given: (*walk(*given)[:2], jnp.full(3, -jnp.inf)))
    assert worst_p_value("walk") < 1e-6


@pytest.mark.parametrize("kind", ["sweep", "jump"])
def test_the_kernel_leaves_its_target_invariant_and_needs_its_hastings_term(kind, monkeypatch):
    assert worst_p_value(kind) > 0.002
    monkeypatch.setattr(Mixture, "log_prior_ratio", lambda self, x: -(x**2).sum(-1) / 2)
    assert worst_p_value(kind) < 1e-6
