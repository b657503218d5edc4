"""The moves of many shared variables, against importance sampling of the exact likelihood."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special

import jaxpta
from jaxpta.inference.chains import Chains
from jaxpta.inference.diagnostics import chain_error
from jaxpta.inference.target import Target


def rippled(frequencies, **heights):
    wave = sum(h * jnp.cos(k * np.arange(3.0)) for k, h in enumerate(heights.values()))
    return 10 ** (2 * (wave - 7.1)) / frequencies[0]


SPECTRA = {
    "bins": (jaxpta.FreeSpectrum(3, "rho"), {"gw_log10_rho": (-8.5, -5.5)}),
    "gradients": (jaxpta.SpectrumFunction(rippled, **{f"h{k}": [-0.6, 0.6] for k in range(5)}), {}),
}


@pytest.mark.parametrize(
    ("kind", "correlation"),
    [
        ("bins", "hd"),
        ("gradients", "hd"),
        pytest.param("bins", "curn", marks=pytest.mark.slow),
        pytest.param("gradients", "curn", marks=pytest.mark.slow),
    ],
)
def test_the_posterior_is_the_exact_one(kind, correlation):
    array = jaxpta.simulate_array(pulsars=4, years=10, log10_A=-14.3, seed=2).array
    spectrum, priors = SPECTRA[kind]
    priors = priors | {"red_noise_log10_A": -15, "red_noise_gamma": 3}
    priors["SIM0_red_noise_log10_A"] = (-15, -13)
    model = jaxpta.Model(array, [jaxpta.Process(correlation, 3, spectrum)], 3, priors)
    target = Target.uncorrelated(model)
    if correlation == "hd":
        target = Target.correlated(model, np.asarray(model.cross[0]))
    assert target.needs_gradients == (kind == "gradients")
    chains = Chains(target, np.random.default_rng(0)).tune()
    chains.extend(1000)
    draws = model.space.restrict(chains.values)

    points = jax.vmap(model.sample_prior)(jax.random.split(jax.random.key(0), 250_000))
    weights = scipy.special.softmax(jax.lax.map(model.log_likelihood, points))
    for ours, theirs in zip(np.moveaxis(draws, -1, 0), np.asarray(points).T, strict=True):
        centre = ours.mean()
        for drawn, plain in [(ours, theirs), ((ours - centre) ** 2, (theirs - centre) ** 2)]:
            exact = weights @ plain
            error = np.hypot(chain_error(drawn), np.linalg.norm(weights * (plain - exact)))
            assert abs(drawn.mean() - exact) < 4 * error < 0.3 * drawn.std()
