import shutil
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.scipy.stats import norm

import jaxpta
from jaxpta.inference.tempering import algorithm, driver, ladders
from jaxpta.inference.tempering.run import Run


def gaussians(dimensions, prior_sd, *components):
    """A Gaussian prior, a likelihood that mixes (weight, centre, sd) Gaussians, and ln Z."""

    def log_mixture(x, extra):
        terms = [
            jnp.log(w) + norm.logpdf(x, c, jnp.hypot(sd, extra)).sum() for w, c, sd in components
        ]
        return jax.nn.logsumexp(jnp.array(terms))

    problem = algorithm.Problem(
        lambda x: norm.logpdf(x, 0, prior_sd).sum(),
        lambda x: log_mixture(x, 0.0),
        lambda key: prior_sd * jax.random.normal(key, (dimensions,)),
    )
    return problem, float(log_mixture(jnp.zeros(dimensions), prior_sd))


SMALL, SMALL_EVIDENCE = gaussians(3, 2.0, (1.0, 1.0, 0.1))


def assert_right(result, exact):
    assert result.converged
    for value, error in (result.ln_evidence, result.ln_evidence_thermodynamic):
        assert abs(value - exact) < min(3 * error, 0.3)


@pytest.mark.slow
def test_a_gaussian_in_a_hundred_dimensions():
    widths = np.geomspace(0.03, 1, 100)
    problem, exact = gaussians(100, 1.0, (1.0, 0.5, widths))
    result = jaxpta.temper(*problem)
    assert_right(result, exact)
    np.testing.assert_allclose(result.draws.std(0), widths / np.hypot(1, widths), rtol=0.12)
    assert np.ptp(result.swap_rates) < 0.3


def test_well_separated_modes_get_their_weights():
    problem, exact = gaussians(5, 3.0, (0.25, -3.0, 0.1), (0.75, 3.0, 0.1))
    result = jaxpta.temper(*problem, move="mala", error=0.04)
    assert_right(result, exact)
    assert (result.draws[:, 0] > 0).mean() == pytest.approx(0.75, abs=0.06)


@pytest.mark.slow
def test_a_sharp_transition():
    # A broad slab rules until beta is about 0.6, where a spike with nearly all the evidence wins.
    problem, exact = gaussians(8, 1.0, (1e-3, 0.0, 0.5), (1.0, 0.0, 0.1))
    results = [jaxpta.temper(*problem, seed) for seed in range(4)]
    assert all(result.converged for result in results)
    for method in ("ln_evidence", "ln_evidence_thermodynamic"):
        values, errors = np.transpose([getattr(result, method) for result in results])
        assert np.abs(values - exact).max() < 0.3
        assert abs(values.mean() - exact) < 3 * np.linalg.norm(errors) / 4


@pytest.mark.parametrize("ladder", ["equalised", "cornish-sampson"])
def test_a_variance_whose_prior_spans_thirty_one_decades(ladder):
    """Hottest chains at 1e6 are still far from this prior."""
    count, squares = 200, 200 * 1e-12

    def log_likelihood(x):
        return -(squares * 10 ** -x[0] + count * np.log(10) * (x[0] + 12)) / 2

    result = jaxpta.temper(
        lambda x: jnp.where((x[0] > -35) & (x[0] < -4), -np.log(31), -jnp.inf),
        log_likelihood,
        lambda key: jax.random.uniform(key, (1,), minval=-35, maxval=-4),
        move="random_walk",
        ladder=ladder,
        error=0.03,
    )
    grid = np.linspace(-13, -11, 2001)
    assert_right(result, np.log(np.trapezoid(np.exp(log_likelihood(grid[None])), grid) / 31))
    assert result.betas[-1] == 0


def test_a_likelihood_that_is_zero_over_part_of_the_prior():
    def log_likelihood(x):
        return jnp.where(x[0] > 1, SMALL.log_likelihood(x), -jnp.inf)

    result = jaxpta.temper(SMALL.log_prior, log_likelihood, SMALL.sample_prior, move="random_walk")
    kept = scipy.stats.norm(4 / 4.01, 0.2 / np.sqrt(4.01)).sf(1)
    assert_right(result, SMALL_EVIDENCE + np.log(kept))


def test_a_jump_of_the_users_own_joins_modes_and_is_reported():
    problem, exact = gaussians(5, 3.0, (0.25, -3.0, 0.1), (0.75, 3.0, 0.1))
    result = jaxpta.temper(*problem, move="mala", jumps=[lambda key, x: (-x, 0.0)])
    assert_right(result, exact)
    # Always from the lighter mode, and one time in three from the heavier.
    assert result.jump_rates == pytest.approx([0.25 + 0.75 / 3], abs=0.03)


@pytest.mark.slow
def test_twenty_seeds_scatter_as_the_errors_say():
    results = [jaxpta.temper(*SMALL, seed, move="mala") for seed in range(20)]
    values, errors = np.transpose([result.ln_evidence for result in results])
    assert 0.6 < np.sqrt(np.mean(((values - SMALL_EVIDENCE) / errors) ** 2)) < 1.45


def test_swaps_are_a_permutation_of_neighbours():
    betas, keys = jnp.linspace(1, 0, 9), jax.random.split(jax.random.key(0), 200)
    values = jax.random.normal(keys[0], (9,)).at[-1].set(-jnp.inf)
    for parity in (0, 1):
        orders = jax.vmap(algorithm.swap, (0, None, None, None))(keys, values, betas, parity)[0]
        assert (np.sort(orders) == np.arange(9)).all()
        assert set(np.nonzero(orders > np.arange(9))[1].tolist()) == set(range(parity, 7, 2))


def test_the_papers_ladder_adds_three_temperatures_where_contact_is_lost():
    ladder = ladders.CornishSampson(floor=1e-3)
    betas, rates = ladder.first(), np.full(50, 0.5)
    np.testing.assert_allclose(1 / betas[:-1], np.geomspace(1, 1e6, 50))
    rates[0] = 0.009
    np.testing.assert_allclose(
        1 / ladder.refined(betas, rates)[:5], np.linspace(1, 1 / betas[1], 5)
    )


@pytest.fixture(scope="module")
def unbroken():
    return jaxpta.temper(*SMALL, move="mala", error=0.015)


@pytest.mark.parametrize("survives", [3, 30])
def test_a_killed_run_resumes_with_the_draws_of_an_unbroken_one(
    unbroken, survives, tmp_path, monkeypatch
):
    options = {"move": "mala", "error": 0.015}
    advance, calls = Run.advance, iter(range(10**6))

    def dying(run):
        advance(run)
        if next(calls) == survives:
            raise KeyboardInterrupt

    monkeypatch.setattr(driver, "_CHECKPOINT_SECONDS", -1.0)
    monkeypatch.setattr(Run, "advance", dying)
    with pytest.raises(KeyboardInterrupt):
        jaxpta.temper(*SMALL, checkpoint=tmp_path / "run.npz", **options)
    monkeypatch.undo()
    resumed = jaxpta.temper(*SMALL, checkpoint=tmp_path / "run.npz", **options)
    np.testing.assert_array_equal(resumed.draws, unbroken.draws)
    assert resumed.ln_evidence == unbroken.ln_evidence
    assert len(resumed.draws) <= 16384 < resumed.steps


def test_a_checkpoint_of_something_else_is_refused_and_kept(tmp_path):
    path = tmp_path / "run.npz"
    jaxpta.temper(*SMALL, move="mala", checkpoint=path)
    before = path.read_bytes()
    others = [gaussians(3, 2.0, (1.0, 1.1, 0.1))[0], gaussians(3, 2.5, (1.0, 1.0, 0.1))[0]]
    for arguments in [*others, (*SMALL, 1)]:
        with pytest.raises(jaxpta.InputError, match="another problem"):
            jaxpta.temper(*arguments, move="mala", checkpoint=path)
    assert path.read_bytes() == before
    path.write_text("my notes")
    with pytest.raises(jaxpta.InputError, match="not a checkpoint"):
        jaxpta.temper(*SMALL, checkpoint=path)


def test_a_run_that_ends_early_says_so():
    with pytest.warns(jaxpta.ConvergenceWarning, match="error of ln Z"):
        result = jaxpta.temper(*SMALL, move="mala", error=1e-4, max_steps=1)
    assert not result.converged
    assert "NOT CONVERGED" in str(result)


def test_a_likelihood_that_is_not_a_number_is_refused():
    with pytest.raises(jaxpta.InputError, match="never NaN"):
        jaxpta.temper(SMALL.log_prior, lambda x: jnp.log(x[0]), SMALL.sample_prior)


def test_a_checkpoint_of_format_1_resumes(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "results/stored/tempering-1.npz", tmp_path))
    stored = np.load(path)["draws"].reshape(-1, 3)
    result = jaxpta.temper(*SMALL, move="mala", checkpoint=path)
    np.testing.assert_array_equal(result.draws[: len(stored)], stored)
    assert result.converged
    assert result.ln_evidence.value == pytest.approx(SMALL_EVIDENCE, abs=0.3)
