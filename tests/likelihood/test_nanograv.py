"""The likelihood on NANOGrav 15-yr data, against enterprise and discovery."""

import json

import jax
import mpmath
import numpy as np
import pytest

import jaxpta
from tests import oracles


@pytest.fixture(scope="module")
def small(shared):
    return jaxpta.compress(jaxpta.load(shared / "data/ng15"))


@pytest.fixture(scope="module")
def reference(shared):
    return json.loads((shared / "reference/ng15_likelihood.json").read_text())


@pytest.mark.parametrize("kind", ["noise", "curn", "hd"])
def test_likelihood_differences_and_gradients_equal_the_peers(small, reference, kind):
    assert not any(small.misfits)
    model = jaxpta.Model(small, [] if kind == "noise" else [jaxpta.Process(kind)])
    thetas = [model.parameters(point["params"]) for point in reference["points"]]
    theirs = [point["enterprise"][kind] for point in reference["points"]]
    assert np.ptp(np.array([model.log_likelihood(theta) for theta in thetas]) - theirs) < 1e-5
    if kind != "noise":
        gradient = jax.grad(model.log_likelihood)(thetas[reference["gradient"]["point"]])
        expected = model.parameters(reference["gradient"][kind])
        np.testing.assert_allclose(gradient, expected, rtol=0, atol=1e-5)


def test_optimal_statistic_equals_enterprise_extensions(small, reference):
    model = jaxpta.Model(small, [jaxpta.Process("hd")])
    for point in reference["points"]:
        power, sigma, snr = jaxpta.optimal_statistic(model, model.parameters(point["params"]))
        scale = 10 ** (2 * point["params"]["gw_log10_A"])
        theirs = point["optimal_statistic"]["enterprise_extensions"]
        expected = [theirs["A2"], theirs["sigma"], theirs["snr"]]
        np.testing.assert_allclose([power * scale, sigma * scale, snr], expected, rtol=1e-6)


def test_the_compressed_release_gives_its_stated_values(shared):
    path = shared / "data/ng15_compressed.npz"
    small, stored = jaxpta.load(path), dict(np.load(path))
    values = {name: stored[name].item() for name in ("gw_log10_A", "gw_gamma")}
    for name, log10_A, gamma in zip(
        small.names, stored["red_log10_A"], stored["red_gamma"], strict=True
    ):
        values |= {f"{name}_red_noise_log10_A": log10_A, f"{name}_red_noise_gamma": gamma}
    curn, hd = (jaxpta.Model(small, [jaxpta.Process(kind)]) for kind in ("curn", "hd"))
    theta = hd.parameters(values)
    assert hd.log_likelihood(theta) - curn.log_likelihood(theta) == pytest.approx(5.803, abs=1e-3)
    assert jaxpta.optimal_statistic(hd, theta).snr == pytest.approx(5.459, abs=1e-3)


@pytest.mark.parametrize("gamma", [0.0, 7.0])
@pytest.mark.slow
def test_real_pulsars_at_the_loudest_corner_equal_extended_precision(small, gamma):
    model = jaxpta.Model(small)
    ours = model.pulsar_log_likelihoods(np.tile([-11.0, gamma], len(small)))
    phi = oracles.variances(-11.0, gamma, 30, small.span)
    # The pulsar with the least information in each group is the hardest for its formula.
    for group in model.kernel.groups:
        index = min(
            np.asarray(group.pulsars),
            key=lambda i: np.linalg.slogdet(small.basis[i] / np.abs(small.basis[i]).max())[1],
        )
        with mpmath.workdps(50):
            root, data = (
                mpmath.matrix(small.basis[index] * np.sqrt(phi)),
                mpmath.matrix(small.data[index]),
            )
            covariance = mpmath.eye(60) + root * root.T
            quadratic = (data.T * (data - mpmath.lu_solve(covariance, data)))[0]
            exact = float(quadratic - mpmath.log(mpmath.det(covariance))) / 2
        assert ours[index] == pytest.approx(exact, abs=1e-4)
