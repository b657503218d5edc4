import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from jax.tree_util import Partial

from jaxpta.inference import bridge, nuts
from jaxpta.inference.optimise import maximise
from jaxpta.running import silent


def sheet(x):
    """A thin, curved sheet whose integral is e^5. It flattens far out, as bounded priors do."""
    return (
        5
        + norm.logpdf(x[:3]).sum()
        + norm.logpdf(x[3], jnp.tanh(0.7 * x[0]) ** 2 + 0.5 * x[1], 0.02)
    )


def test_a_curved_sheet_is_sampled_and_integrated():
    rng = np.random.default_rng(0)
    sampler = nuts.Sampler(Partial(sheet), rng.normal(size=(4, 4)), rng)
    sampler.warm_up(silent)
    draws, r_hat, sizes = sampler.converge(np.asarray, 1000, 5000, silent)
    assert r_hat.max() < 1.01
    assert sizes.min() >= 1000
    assert not draws.divergent.any()
    x = np.concatenate(draws.positions)
    bend = np.tanh(0.7 * rng.normal(size=100_000)) ** 2
    np.testing.assert_allclose(x.mean(0), [0, 0, 0, bend.mean()], atol=0.1)
    np.testing.assert_allclose(x.std(0), [1, 1, 1, np.sqrt(bend.var() + 0.25)], rtol=0.12)
    value, error = bridge.log_evidence(sampler, draws, rng, 0.03)
    assert abs(value - 5) < 3 * error <= 0.09


def test_the_bridge_scatters_as_its_error_says():
    def pull(rng):
        def log_ratio(x):
            return 2 - (x - 1) ** 2 / 0.02 - np.log(0.1) + x**2 / 2

        value, error = bridge.bridged(
            log_ratio(rng.normal(1, 0.1, (4, 200))), log_ratio(rng.normal(size=2000))
        )
        return (value - 2) / error

    pulls = [pull(rng) for rng in np.random.default_rng(0).spawn(100)]
    assert np.sqrt(np.mean(np.square(pulls))) == pytest.approx(1, abs=0.2)


def test_the_climb_reaches_the_top_of_a_narrow_ridge():
    top, height = maximise(jax.jit(jax.value_and_grad(sheet)), np.array([1.5, -1, 1, 2]), 200)
    np.testing.assert_allclose(top, 0, atol=1e-3)
    assert height == pytest.approx(float(sheet(jnp.zeros(4))))
