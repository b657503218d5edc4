from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxpta
from jaxpta import FreeSpectrum, Model, Process
from jaxpta.inference.ratios import Ratios
from jaxpta.inference.target import Target
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from tests import oracles


def loud_values(model, seed=0):
    """Every process matters at these values."""
    rng, ranges = np.random.default_rng(seed), {"A": (-14, -13), "gamma": (2, 6)}
    return {n: rng.uniform(*ranges.get(n.split("_")[-1], (-8.5, -7.5))) for n in model.names}


def dense(array, values, common, red_bins=None):
    """`common` has each process's name, bins and correlation matrix."""

    def psd(prefix, bins):
        if f"{prefix}_log10_A" in values:
            shape = values[f"{prefix}_log10_A"], values[f"{prefix}_gamma"]
            found = oracles.variances(*shape, bins, array.span)[::2] * array.span
        else:
            found = 10 ** np.array([values[f"{prefix}_log10_psd_{k}"] for k in range(bins)])
        return np.pad(found, (0, array.bins - bins))

    red_bins = array.bins if red_bins is None else red_bins
    own = [
        10 ** values[f"{name}_white_noise_log10_psd"] + psd(f"{name}_red_noise", red_bins)
        for name in array.names
    ]
    terms = [(psd(name, bins), matrix) for name, bins, matrix in common]
    return oracles.binned_log_likelihood(array, own, terms)


@pytest.mark.parametrize("samples", [80, 31])
@pytest.mark.parametrize("case", ["null", "diagonal", "hd", "scrambled", "free", "two"])
def test_the_likelihood_is_a_dense_gaussian_in_time(case, samples):
    array = jaxpta.simulate_binned(5, log10_A=-13.3, samples=samples).array
    hd, bins = oracles.hellings_downs(array.positions), array.bins
    scrambled = oracles.hellings_downs(array.positions[::-1])
    processes, common = {
        "null": ([], []),
        "diagonal": ([Process("curn")], [("gw", bins, np.eye(5))]),
        "hd": ([Process("hd")], [("gw", bins, hd)]),
        "scrambled": ([Process(scrambled, 9)], [("gw", 9, scrambled)]),
        "free": ([Process("hd", spectrum=FreeSpectrum(bins))], [("gw", bins, hd)]),
        "two": (
            [Process("hd"), Process("monopole", 4, name="clock")],
            [("gw", bins, hd), ("clock", 4, np.ones((5, 5)))],
        ),
    }[case]
    red_bins = 6 if case == "scrambled" else None
    model = Model(array, processes, red_bins)
    values = loud_values(model)
    found = model.log_likelihood(model.parameters(values))
    assert abs(found - dense(array, values, common, red_bins)) < 1e-8


@pytest.mark.parametrize(
    ("pulsars", "samples"), [(5, 31), pytest.param(22, 150, marks=pytest.mark.slow)]
)
def test_gradients_equal_differences_also_under_vmap(pulsars, samples):
    array = jaxpta.simulate_binned(pulsars, log10_A=-13.5, samples=samples).array
    model = Model(array, [Process("hd"), Process("dipole", 4, name="ephemeris")])
    thetas = np.array([model.parameters(loud_values(model, seed)) for seed in (0, 1)])
    values, gradients = jax.vmap(jax.value_and_grad(model.log_likelihood))(thetas)
    steps, many = 1e-5 * np.eye(thetas.shape[1]), jax.vmap(model.log_likelihood)
    np.testing.assert_allclose(values, many(thetas), rtol=1e-13)
    for theta, gradient in zip(thetas, gradients, strict=True):
        differences = (many(theta + steps) - many(theta - steps)) / 2e-5
        np.testing.assert_allclose(gradient, differences, rtol=1e-6, atol=1e-5)


@pytest.fixture(scope="module")
def paper():
    return jaxpta.simulate_binned(6, seed=2)


def test_the_defaults_are_the_papers(paper):
    model = Model(paper.array, [Process("hd")])
    assert (paper.array.samples, paper.array.cadence) == (512, 7 * 86400)
    assert (model.red_bins, model.common_bins) == (256, 256)
    for prefix in ("gw", "SIM0_red_noise"):
        assert model.priors[f"{prefix}_gamma"] == (2, 6)
        at_one_year = oracles.variances(model.priors[f"{prefix}_log10_A"], 4.0, 1, oracles.YEAR)
        np.testing.assert_allclose(at_one_year[:, 0] * oracles.YEAR, [1e-35, 1e-4])
    assert model.priors["SIM0_white_noise_log10_psd"] == (-35, -4)
    free = Model(paper.array, Process("hd", spectrum=FreeSpectrum(256)))
    assert len(free.names) == 256 + 3 * 6
    assert free.priors["gw_log10_psd_255"] == (-35, -4)


@pytest.mark.parametrize(
    "spectrum", [jaxpta.PowerLaw(), pytest.param(FreeSpectrum(256), marks=pytest.mark.slow)]
)
def test_all_of_the_prior_gives_finite_values_below_the_injections(paper, spectrum):
    model = Model(paper.array, [Process("hd", spectrum=spectrum)])
    draws = jax.vmap(model.sample_prior)(jax.random.split(jax.random.key(0), 300))
    values, gradients = jax.vmap(jax.value_and_grad(model.log_likelihood))(draws)
    assert np.isfinite(gradients).all()
    true = Model(paper.array, [Process("hd")])
    assert values.max() < true.log_likelihood(true.parameters(paper.injection))


def test_timing_terms_at_the_edge_of_the_papers_prior_change_nothing(paper):
    array, k = paper.array, np.arange(1.0, 257)
    transform = np.sqrt(512 / (2 * array.cadence)) * np.append(1, 0.8 / k**2 - 0.8j / k)
    moved = replace(array, residuals=array.residuals + np.fft.irfft(transform))
    first, second = (Model(data, [Process("hd")]) for data in (array, moved))
    theta = first.parameters(paper.injection)
    assert abs(first.log_likelihood(theta) - second.log_likelihood(theta)) < 1e-8


@pytest.mark.parametrize(("log10_A", "bins"), [(-15.0, 32), (-14.3, 96), (-12.5, 256)])
def test_the_sweeps_ratios_equal_exact_ones_within_their_stated_error(log10_A, bins):
    array, injection = jaxpta.simulate_binned(6, log10_A=log10_A)
    model, rng = Model(array, [Process("hd")]), np.random.default_rng(0)
    draws = np.asarray(model.parameters(injection)) + rng.normal(0, 0.03, (24, len(model.names)))
    whiten, cross = Whitener(model), np.asarray(model.cross[0])
    assert whiten(draws[0]).modes.data.shape[-1] == bins
    ratios = Ratios.calibrate(whiten, draws[:12], Template(np.array([cross] * 12)))
    exact = [jax.vmap(m.log_likelihood)(draws[12:]) for m in (model, Model(array, Process("curn")))]
    errors = ratios(draws[12:], Template(cross[None]))[:, 0] - (exact[0] - exact[1])
    assert np.sqrt(np.mean(errors**2)) < ratios.error < 0.008


@pytest.fixture(scope="module")
def small():
    """A model, a point, and the dense `F' C^-1 F` and `F' C^-1 r` of its lowest five bins."""
    array = jaxpta.simulate_binned(3, log10_A=-13.3, samples=24).array
    model = Model(array, [Process("hd", 5)])
    theta = model.parameters(loud_values(model))
    k, phase = np.arange(1.0, 13), 2 * np.pi * np.outer(np.arange(24), np.arange(1, 6)) / 24
    columns = np.stack([np.sin(phase), np.cos(phase)], -1).reshape(24, -1)
    columns *= np.sqrt(model.common_variances(theta)[0])
    timing = [np.fft.irfft(np.append(0, shape)) for shape in (1 / k**2, 1j / k)]
    kept = oracles.scipy.linalg.null_space(np.array([np.ones(24), *timing]))
    psds = np.asarray(model.variances(theta)) * array.span
    covariances = np.array([kept.T @ oracles.circulant(p, 24, array.cadence) @ kept for p in psds])
    weighted = columns.T @ kept @ np.linalg.inv(covariances) @ kept.T
    return model, theta, weighted @ columns, np.einsum("pcn,pn->pc", weighted, array.residuals)


def test_the_optimal_statistic_equals_the_dense_one(small):
    model, theta, w, x = small
    cross = np.asarray(model.cross[0])
    trace = (cross**2 * np.einsum("aij,bji->ab", w, w)).sum()
    snr = (cross * (x @ x.T)).sum() / np.sqrt(2 * trace)
    assert jaxpta.optimal_statistic(model, theta).snr == pytest.approx(snr, rel=1e-9)


def test_the_noise_of_the_modes_has_their_covariance(small):
    model, theta, w, _ = small
    modes = model.whiten(theta)[1].scaled(*model.common_variances(theta))
    noise = jax.vmap(modes.noise)(jax.random.split(jax.random.key(0), 100_000))
    scale = np.sqrt(np.einsum("pii,pjj->pij", w, w))
    np.testing.assert_allclose(
        np.einsum("npi,npj->pij", noise, noise) / 1e5 / scale, w / scale, atol=0.02
    )


def test_the_latent_earth_term_integrates_to_the_correlated_likelihood(small):
    model, theta, *_ = small
    target, scores = Target.correlated(model, model.cross[0]), model.space.prior.to_normal(theta)

    def log_joint(latent):
        given = target.log_likelihoods(
            scores[:9].reshape(3, 3), scores[None, 9:], latent.reshape(3, 10)
        )
        return given.sum() - latent @ latent / 2

    origin = np.zeros(30)
    slope, curvature = (
        jax.jit(jax.grad(log_joint))(origin),
        -jax.jit(jax.hessian(log_joint))(origin),
    )
    integral = slope @ np.linalg.solve(curvature, slope) - np.linalg.slogdet(curvature)[1]
    assert abs(log_joint(origin) + integral / 2 - model.log_likelihood(theta)) < 1e-7


def test_more_bins_than_the_data_have_are_refused(paper):
    with pytest.raises(jaxpta.InputError, match=r"process 'gw'.* 1 to 256, not 300"):
        Model(paper.array, [Process("hd", 300)])
    with pytest.raises(jaxpta.InputError, match="14 bins"):
        Process("hd", 14, FreeSpectrum(256))
