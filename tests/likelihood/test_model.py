from dataclasses import dataclass

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.linalg
from jax.test_util import check_grads

import jaxpta
from jaxpta import InputError, Model, PowerLaw, Process
from tests import oracles
from tests.builders import array_of, make_pulsar, typical_values

# A long pulsar, a short one, one with two dozen TOAs, and two at one position.
PULSARS = [
    make_pulsar(0, years=12),
    make_pulsar(1, years=1.5),
    make_pulsar(2, epochs=12),
    make_pulsar(3),
    make_pulsar(4, position=make_pulsar(3).position),
]
ARRAY = array_of(*PULSARS)
POSITIONS = ARRAY.positions
HD = oracles.hellings_downs(POSITIONS)
CUSTOM = 0.4 ** np.abs(np.subtract.outer(range(5), range(5)))
MATRICES = {
    "hd": HD,
    "curn": np.eye(5),
    "monopole": np.ones((5, 5)),
    "dipole": POSITIONS @ POSITIONS.T,
}


@pytest.mark.parametrize(
    ("red_bins", "common"),
    [
        (8, []),
        *[(8, [("gw", kind, 4)]) for kind in MATRICES],
        (8, [("gw", CUSTOM, 8)]),
        (8, [("gw", "hd", 3), ("clock", "monopole", 5), ("crn", "curn", 2)]),
        (3, [("gw", "hd", 6)]),
        (0, [("gw", "hd", 4)]),
    ],
)
def test_likelihood_equals_a_dense_time_domain_gaussian(red_bins, common):
    model = Model(ARRAY, [Process(kind, bins, name=name) for name, kind, bins in common], red_bins)
    dense = [(n, MATRICES[kind] if isinstance(kind, str) else kind, b) for n, kind, b in common]
    for seed in range(2):
        values = typical_values(ARRAY.names, seed, ["gw", "clock", "crn"])
        expected = oracles.time_domain_log_likelihood(PULSARS, values, red_bins, dense)
        assert model.log_likelihood(model.parameters(values)) == pytest.approx(expected, abs=1e-6)


def test_grouping_by_rank_changes_nothing(monkeypatch):
    pulsars = [
        make_pulsar(i, years=years, epochs=24) for i, years in enumerate(np.geomspace(0.8, 12, 18))
    ]
    array = array_of(*pulsars)
    values, hd = typical_values(array.names), oracles.hellings_downs(array.positions)
    for kind, matrix, gpu in [("curn", np.eye(18), False), ("hd", hd, False), ("hd", hd, True)]:
        monkeypatch.setattr("jaxpta.likelihood.layout.on_gpu", lambda gpu=gpu: gpu)
        model = Model(array, [Process(kind, 6)], 15)
        assert len(model.kernel.groups) == (1 if gpu else 3)
        expected = oracles.time_domain_log_likelihood(pulsars, values, 15, [("gw", matrix, 6)])
        theta = model.parameters(values)
        assert model.log_likelihood(theta) == pytest.approx(expected, abs=1e-6)
        check_grads(model.log_likelihood, (theta,), order=2 if kind == "curn" else 1, modes=["rev"])


@pytest.mark.parametrize("kind", ["curn", "hd"])
def test_vmap_and_grad_agree_with_single_calls_and_the_dense_slope(kind):
    model = Model(ARRAY, [Process(kind, 4)], 8)
    points = [typical_values(ARRAY.names, seed) for seed in range(3)]
    thetas = jnp.stack([model.parameters(values) for values in points])
    batched = jax.jit(jax.vmap(jax.value_and_grad(Model.log_likelihood, argnums=1), (None, 0)))
    values, gradients = batched(model, thetas)
    np.testing.assert_allclose(values, [model.log_likelihood(theta) for theta in thetas])
    np.testing.assert_allclose(values, jax.vmap(model.log_likelihood)(thetas))
    by_name = jax.grad(lambda named: model.log_likelihood(model.parameters(named)))(points[1])
    for name, gradient in model.named(gradients[1]).items():
        up, down = (
            oracles.time_domain_log_likelihood(
                PULSARS, points[1] | {name: points[1][name] + step}, 8, [("gw", MATRICES[kind], 4)]
            )
            for step in (1e-4, -1e-4)
        )
        assert gradient == pytest.approx((up - down) / 2e-4, rel=1e-5, abs=1e-5)
        assert by_name[name] == pytest.approx(gradient)


def exact_log_likelihood(small, values, correlation, common_bins):
    """The compressed Gaussian in 60-digit arithmetic."""
    common = [("gw", correlation, common_bins)]
    prior = oracles.coefficient_covariance(
        small.names, small.span, values, small.bins, common, small.bins
    )
    with mpmath.workdps(60):
        basis = mpmath.matrix(scipy.linalg.block_diag(*small.basis))
        data = mpmath.matrix(small.data.ravel())
        covariance = mpmath.eye(len(prior)) + basis * mpmath.matrix(prior) * basis.T
        quadratic = (data.T * (data - mpmath.lu_solve(covariance, data)))[0]
        return float(quadratic - mpmath.log(mpmath.det(covariance))) / 2


@pytest.mark.parametrize("kind", ["curn", "hd"])
@pytest.mark.parametrize(
    ("red", "gw"),
    [
        ((-11, 7), (-11, 7)),
        ((-20, 0), (-11, 7)),
        ((-11, 7), (-18, 0)),
        ((-20, 7), (-18, 7)),
        ((-11, 0), (-11, 0)),
    ],
)
def test_corners_of_the_prior_equal_extended_precision(kind, red, gw):
    small = jaxpta.compress(array_of(make_pulsar(0, years=20), PULSARS[1], PULSARS[3]), 7)
    values = {"gw_log10_A": float(gw[0]), "gw_gamma": float(gw[1])}
    for name in small.names:
        values |= {
            f"{name}_red_noise_log10_A": float(red[0]),
            f"{name}_red_noise_gamma": float(red[1]),
        }
    model = Model(small, [Process(kind, 4)], 7)
    matrix = oracles.hellings_downs(small.positions) if kind == "hd" else np.eye(3)
    theta = model.parameters(values)
    exact = exact_log_likelihood(small, values, matrix, 4)
    assert model.log_likelihood(theta) == pytest.approx(exact, abs=1e-5)
    moved = {name: value + 1e-6 for name, value in values.items()}
    slope = (exact_log_likelihood(small, moved, matrix, 4) - exact) / 1e-6
    assert jax.grad(model.log_likelihood)(theta).sum() == pytest.approx(slope, rel=1e-4, abs=1e-4)


def test_priors_can_be_changed_and_parameters_fixed():
    first = ARRAY.names[0]
    priors = {"red_noise_gamma": (1, 6), f"{first}_red_noise_gamma": 3.0, "gw_log10_A": (-16, -14)}
    model = Model(ARRAY, [Process("hd", 4, PowerLaw(gamma=13 / 3))], 8, priors)
    assert len(model.names) == 10
    thetas = jax.vmap(model.sample_prior)(jax.random.split(jax.random.key(0), 2000))
    draws = model.named(thetas)
    np.testing.assert_allclose(
        np.quantile(draws["gw_log10_A"], [0, 0.5, 1]), [-16, -15, -14], atol=0.07
    )
    assert model.log_prior(thetas[0]) == pytest.approx(-np.log(9.0**5 * 5**4 * 2))
    assert model.log_prior(thetas[0].at[-1].set(-13.9)) == -np.inf

    values = typical_values(ARRAY.names) | {"gw_gamma": 13 / 3, f"{first}_red_noise_gamma": 3.0}
    expected = oracles.time_domain_log_likelihood(PULSARS, values, 8, [("gw", HD, 4)])
    assert model.log_likelihood(model.parameters(values)) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(InputError, match=r"gw_gamma is fixed at 4\.33"):
        model.parameters(values | {"gw_gamma": 3.0})


def test_a_spectrum_of_ones_own():
    @dataclass(frozen=True)
    class Flat:
        @property
        def priors(self):
            return {"log10_psd": (-10.0, -2.0)}

        def __call__(self, frequencies, log10_psd):
            return jnp.full_like(frequencies, 10**log10_psd)

    model, values = (
        Model(ARRAY, [Process("hd", 4, Flat())], 0),
        {"gw_log10_A": -13.0, "gw_gamma": 0},
    )
    theta = model.parameters({"gw_log10_psd": np.log10(1e-26 * oracles.YEAR**3 / (12 * np.pi**2))})
    expected = oracles.time_domain_log_likelihood(PULSARS, values, 0, [("gw", HD, 4)])
    assert model.log_likelihood(theta) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: Process("quadrupole"), "hd, curn"),
        (lambda: Process("hd", bins=0), "bins"),
        (lambda: Model(ARRAY, ["hd"]), r"Process\('hd'\)"),
        (lambda: Model(ARRAY, [Process("hd"), Process("monopole")]), "named 'gw'"),
        (lambda: Model(ARRAY, [Process(np.eye(4))]), "5 x 5"),
        (lambda: Model(ARRAY, [Process(2 * HD)]), "ones on its diagonal"),
        (lambda: Model(ARRAY, [Process(np.triu(HD))]), "symmetric"),
        (lambda: Model(ARRAY, [Process(2 * np.eye(5) - 1)]), "semi-definite"),
        (lambda: Model(ARRAY, red_bins=10**6), "red_bins"),
        (lambda: Model(ARRAY, [Process("hd")], priors={"gw_log10A": (0, 1)}), "'gw_log10_A'"),
        (lambda: Model(ARRAY, [Process("hd")], 0).parameters({"gw_log10A": -14}), "'gw_log10A'"),
        (lambda: Model(ARRAY, [Process("hd")], 0).log_likelihood(jnp.zeros(3)), "2 free"),
    ],
)
def test_mistakes_are_named(build, words):
    with pytest.raises(InputError, match=words):
        build()


def test_float32_is_refused():
    model = Model(ARRAY, [Process("curn", 4)], 8)
    theta = model.sample_prior(jax.random.key(0))
    with jax.enable_x64(False):
        for call in (lambda: Model(ARRAY), lambda: model.log_likelihood(theta)):
            with pytest.raises(InputError, match="float64"):
                call()
