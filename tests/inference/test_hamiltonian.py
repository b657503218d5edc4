import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm
from jax.tree_util import Partial

from jaxpta.inference.hamiltonian import bridge, surface
from jaxpta.inference.hamiltonian.nuts import NutsSampler
from jaxpta.inference.hamiltonian.sheet import SheetSampler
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
    sampler = NutsSampler(Partial(sheet), rng.normal(size=(4, 4)), rng)
    sampler.warm_up(silent)
    draws, (r_hat, sizes, _) = sampler.converge(np.asarray, 1000, 30_000, silent)
    assert r_hat.max() < 1.01
    assert sizes.min() >= 1000
    assert not draws.divergent.any()
    x = np.concatenate(draws.positions)
    bend = np.tanh(0.7 * rng.normal(size=100_000)) ** 2
    np.testing.assert_allclose(x.mean(0), [0, 0, 0, bend.mean()], atol=0.1)
    np.testing.assert_allclose(x.std(0), [1, 1, 1, np.sqrt(bend.var() + 0.25)], rtol=0.12)
    value, error = sampler.log_evidence(draws, 0.03)
    assert abs(value - 5) < 3 * error <= 0.09


def ring(x):
    """A shell of radius 1.5 and width 0.001 about the origin, in a normal centred beside it.

    It closes on itself, so no single chart covers it, and it is steeper on one side.
    """
    misfit = (jnp.hypot(x[0], x[1]) - 1.5) * jnp.exp(0.5 * jnp.tanh(x[1])) / 0.001
    return misfit[None], norm.logpdf(x, jnp.array([1.0, 0, 0])).sum() - misfit**2 / 2


def test_a_closed_thin_sheet_is_sampled_and_integrated():
    rng = np.random.default_rng(0)
    sampler = SheetSampler(Partial(ring), np.tile([1.5, 0, 0], (4, 1)), rng)
    sampler.warm_up(silent)
    draws, convergence = sampler.converge(np.asarray, 8000, 20_000, silent)
    assert convergence.passed
    angles = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    x, y = 1.5 * np.cos(angles), 1.5 * np.sin(angles)
    weights = np.exp(-((x - 1) ** 2 + y**2) / 2 - 0.5 * np.tanh(y))
    found = np.concatenate(draws.positions)
    expected = np.average([x, y, x**2], axis=1, weights=weights)
    np.testing.assert_allclose(np.c_[found[:, :2], found[:, 0] ** 2].mean(0), expected, atol=0.035)
    assert np.std(draws.local.place[..., -1]) == pytest.approx(1, abs=0.03)
    value, error = sampler.log_evidence(draws, 0.02)
    exact = np.log(weights.mean() * 1.5 * 0.001 * np.sqrt(2 * np.pi))
    assert abs(value - exact) < 3 * error <= 0.06


@pytest.mark.parametrize("checked", [True, False])
def test_long_steps_are_exact_only_if_they_lead_home(checked, monkeypatch):
    def waves(x):
        misfit = (x[1] - jnp.sin(4 * x[0])) / 0.3
        return misfit[None], -(x[0] ** 2 + misfit**2) / 2

    def chain(key, x):
        def step(state, key):
            return surface.step(key, state, Partial(waves), 1.0)[0], None

        keys = jax.random.split(key, 31)
        start = surface.init(keys[0], x, Partial(waves))
        return jax.lax.scan(step, start, keys[1:])[0].point.position

    if not checked:
        monkeypatch.setattr(surface, "same", lambda place, other: jnp.array(True))
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    starts = np.c_[x, np.sin(4 * x) + 0.3 * noise]
    ends = jax.jit(jax.vmap(chain))(jax.random.split(jax.random.key(0), len(x)), starts)
    changes = np.cos(8 * ends[:, 0]) - np.cos(8 * x)
    assert np.mean(changes != 0) > 0.9
    assert (abs(changes.mean()) < 3.5 * changes.std() / np.sqrt(len(x))) == checked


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
