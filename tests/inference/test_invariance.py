"""Every move keeps its target, and the same check fails once the move's correction is removed."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats
from jax.scipy.stats import norm

import jaxpta
from jaxpta.inference.gibbs import Proposals
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.target import Target
from jaxpta.inference.tempering import algorithm
from jaxpta.inference.tempering.algorithm import MOVES, Jumps, Problem, Tuning
from jaxpta.inference.tempering.reference import Reference
from jaxpta.priors import LinearExp, Normal

KEPT, BROKEN = 0.001, 1e-9


def worst_p_value(move, jump=None, dimensions=1, step_size=1.0):
    """Start many ladders in their exact Gaussian targets, take some steps, and compare."""
    problem = Problem(
        lambda x: norm.logpdf(x).sum(),
        lambda x: -x @ x / (2 * 0.2**2 if jump is None else 4.0),
        lambda key: jax.random.normal(key, (dimensions,)),
    )
    betas = jnp.array([1.0, 0.3, 0.05, 0.0])
    precision = -2 * problem.log_likelihood(jnp.ones(1))
    widths = jnp.tile((1 + betas * precision)[:, None] ** -0.5, dimensions)
    tuning = Tuning(betas, jnp.full(4, step_size), widths)
    jumps = Jumps() if jump is None else Jumps((jump,), jnp.zeros(2, int))
    kernel = algorithm.build_kernel(problem, move, jumps)

    def run(key):
        keys = jax.random.split(key, 5)
        state = algorithm.init(widths * jax.random.normal(keys[0], widths.shape), problem)
        end, info = jax.lax.scan(lambda state, key: kernel(key, state, tuning), state, keys[1:])
        return end.positions / widths, info.jump_rates

    scores, rates = jax.jit(jax.vmap(run))(jax.random.split(jax.random.key(1), 20_000))
    assert jump is None or rates.mean() > 0.1
    p_values = scipy.stats.kstest(np.asarray(scores), "norm", axis=0).pvalue
    return p_values.min() * dimensions


@pytest.mark.parametrize("name", list(MOVES))
def test_blackjax_moves(name, monkeypatch):
    assert worst_p_value(MOVES[name]) > KEPT
    # BlackJAX accepts or rejects with this call.
    monkeypatch.setattr(jax.random, "bernoulli", lambda key, p: p >= 0)
    assert worst_p_value(MOVES[name]) < BROKEN


def test_swaps(monkeypatch):
    swap = algorithm.swap
    monkeypatch.setattr(algorithm, "swap", lambda key, values, *rest: swap(key, 0 * values, *rest))
    assert worst_p_value(MOVES["mala"]) < BROKEN


def model_with(priors):
    array = jaxpta.simulate_binned(2, samples=8).array
    return jaxpta.Model(array, [jaxpta.Process("hd")], priors=priors)


def reference_with(priors):
    rng = np.random.default_rng(0)
    mixtures = (Mixture.fit(rng.normal(0.3, 0.8, (500, *s)), 0.05) for s in [(2, 3), (1, 2)])
    return Reference(Target.uncorrelated(model_with(priors)), Proposals(*mixtures))


def power_shift():
    priors = {"red_noise_log10_A": Normal(-14.5, 0.3), "gw_log10_A": Normal(-14.5, 0.3)}
    shift = jaxpta.power_shift(model_with(priors))

    def jump(key, x):
        theta, log_ratio = shift(key, -14.5 + 0.3 * x)
        return (theta + 14.5) / 0.3, log_ratio

    return jump


def redraw():
    return reference_with({}).redraw


def change_of_variables():
    """A symmetric step of the parameters, so the correction is the Jacobian alone."""
    priors = {"red_noise_log10_A": LinearExp(-15, -13), "white_noise_log10_psd": Normal(-8, 1)}

    def step(key, theta):
        return theta + 0.3 * jax.random.normal(key, theta.shape), 0.0

    return partial(reference_with(priors | {"gw_gamma": 4.0}).through_theta, step)


@pytest.mark.parametrize(
    "make",
    [
        power_shift,
        *(pytest.param(m, marks=pytest.mark.slow) for m in (redraw, change_of_variables)),
    ],
)
def test_jumps(make):
    jump, still = make(), MOVES["random_walk"]._replace(repeats=1)
    assert worst_p_value(still, jump, 8, step_size=0.0) > KEPT
    assert worst_p_value(still, lambda key, x: (jump(key, x)[0], 0.0), 8, step_size=0.0) < BROKEN


def test_the_power_shift_is_centred_on_the_mean_red_noise():
    model = model_with({})
    theta = jnp.array([-14.0, 3, -8, -20.0, 3, -8, -25.0, 4])
    keys = jax.random.split(jax.random.key(0), 20_000)
    moved = jax.vmap(jaxpta.power_shift(model), (0, None))(keys, theta)[0]
    np.testing.assert_allclose(moved.mean(0), theta.at[6].set(-14 - np.log10(2) / 2), atol=0.01)
    widths = np.array([0.5**0.5, 0, 0] * 2 + [1, 0]) * 0.5 / 2
    np.testing.assert_allclose(moved.std(0), widths, atol=0.005)
    with pytest.raises(jaxpta.InputError, match="gw_log10_A"):
        jaxpta.power_shift(model_with({"gw_log10_A": -15}))
