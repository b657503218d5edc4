"""The 18 parameters in the timing likelihood, and against a free spectrum's posterior."""

from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.special
import scipy.stats
from typer.testing import CliRunner

import jaxpta
from jaxpta.astro import BinarySpectrum, Parameters, Prior, SpectrumPosterior, read_free_spectrum
from jaxpta.astro.mergers import PAPER
from jaxpta.astro.spectrum import ScoredSpectrum
from jaxpta.cli import application
from jaxpta.pipelines.astro_timing import free_spectrum, restated
from jaxpta.pipelines.search import Search
from jaxpta.running import silent
from jaxpta.spectra import YEAR
from tests.builders import flattened

SPAN = 16 * YEAR
FREQUENCIES = np.arange(1, 4) / SPAN
GRID = np.linspace(-12, -4, 4001)


def log10_rho(parameters, frequencies=FREQUENCIES):
    strain = jaxpta.astro.characteristic_strain(frequencies, parameters, 1 / frequencies[0] / YEAR)
    return np.log10(strain**2 / (12 * np.pi**2 * frequencies**3) * frequencies[0]) / 2


def test_the_timing_likelihood_is_that_of_the_strain_with_the_arrays_drop():
    array, p = jaxpta.simulate_array(pulsars=3, years=16, seed=1).array, Parameters(e0=0.6)
    binaries, free = (
        jaxpta.Model(array, [jaxpta.Process("curn", 3, spectrum)], red_bins=0)
        for spectrum in (BinarySpectrum(), jaxpta.FreeSpectrum(3, "rho"))
    )
    theta = binaries.parameters({f"gw_{name}": value for name, value in p._asdict().items()})
    assert abs(binaries.log_likelihood(theta) - free.log_likelihood(log10_rho(p))) < 1e-8


def test_the_scores_carry_the_prior_with_its_bands():
    prior = Prior.named()
    spectrum = ScoredSpectrum(tuple(map(tuple, np.array(prior).tolist())), PAPER)
    scores = 1.15 * np.random.default_rng(0).normal(size=(100_000, 18))
    log_weights = jax.jit(jax.vmap(lambda z: spectrum.joint_prior(*z)))(scores)
    log_weights += (scipy.stats.norm.logpdf(scores) - scipy.stats.norm.logpdf(scores, 0, 1.15)).sum(
        1
    )
    assert np.exp(log_weights).mean() == pytest.approx(1, abs=0.03)


def published(tmp_path, centres, change=lambda x: x):
    log_density = scipy.stats.norm.logpdf(GRID, np.array(centres)[:, None], 0.15)
    np.savez(
        tmp_path / "one.npz", freqs=FREQUENCIES, hd_log10_rho=GRID, hd_logpdf=change(log_density)
    )
    for name, values in {
        "freqs": FREQUENCIES,
        "log10rhogrid": GRID,
        "density": log_density[None],
    }.items():
        np.save(tmp_path / f"{name}.npy", values)
    return tmp_path / "one.npz"


def test_published_densities_and_draws_give_the_gaussian_likelihood(tmp_path):
    offsets = np.array([0.1, -0.2, 0.0])
    centres = log10_rho(Parameters()) + offsets
    draws = np.random.default_rng(0).normal(centres, 0.15, (20_000, 3)).T
    exact = (scipy.stats.norm.logpdf(offsets, 0, 0.15) + np.log(8)).sum()
    for found in (
        read_free_spectrum(published(tmp_path, centres)),
        read_free_spectrum(tmp_path),
        SpectrumPosterior.of(FREQUENCIES, draws, np.ones(20_000), (-12, -4)),
    ):
        assert float(found.log_likelihood(Parameters())) == pytest.approx(exact, abs=0.1)
        assert found.drop_span_yr == pytest.approx(16)


def test_a_plateau_of_few_draws_is_smooth_and_keeps_its_edge():
    draws = np.random.default_rng(0).uniform(-15.5, -7.5, (1, 2000))
    found = SpectrumPosterior.of(FREQUENCIES[:1], draws, np.ones(2000), (-15.5, -4))
    assert np.abs(found.log_ratios[0, found.log10_rho < -9] - np.log(11.5 / 8)).max() < 0.15
    assert found.log_ratios[0, found.log10_rho > -7.35].max() < -5


def test_what_is_no_log_density_is_refused(tmp_path):
    path = published(tmp_path, [-7, -7, -7], np.exp)
    with pytest.raises(jaxpta.InputError, match=r"one\.npz must hold the natural logarithm"):
        read_free_spectrum(path)
    with pytest.raises(jaxpta.InputError, match="lacks curn_log10_rho"):
        read_free_spectrum(path, correlation="curn")


@pytest.mark.slow
@pytest.mark.parametrize("route", ["timing", "spectrum"])
def test_each_route_gives_what_weighting_the_prior_does(route, tmp_path):
    array = jaxpta.simulate_array(pulsars=5, years=16, log10_A=-15, seed=3).array
    priors = {"red_noise_log10_A": -15, "red_noise_gamma": 3, "SIM0_red_noise_log10_A": -13.7}
    priors["SIM3_red_noise_log10_A"] = -13.7
    fit = jaxpta.fit_astro(array, route=route, common_bins=3, red_bins=3, priors=priors)
    assert fit.converged
    model = jaxpta.Model(array, [jaxpta.Process("hd", 3, BinarySpectrum())], 3, priors)
    points = np.stack(Prior.named().sample(jax.random.key(0), 30_000), axis=1)
    log_weights = np.asarray(jax.lax.map(model.log_likelihood, points))
    weights = scipy.special.softmax(log_weights)
    for name, column in zip(Parameters._fields, points.T, strict=True):
        assert abs(fit.samples[name].mean() - weights @ column) < 0.2 * column.std(), name
    if route == "timing":
        noise = jaxpta.Model(array, [], 3, priors).log_likelihood(np.zeros(0))
        exact = scipy.special.logsumexp(log_weights, b=1 / len(points)) - noise
        assert abs(fit.ln_evidence.value - exact) < 4 * fit.ln_evidence.error + 0.05
    fit.save(tmp_path)
    np.testing.assert_equal(flattened(jaxpta.open_result(tmp_path)), flattened(fit))


@pytest.mark.slow
def test_too_few_draws_give_an_unconverged_result():
    array = jaxpta.simulate_array(pulsars=3).array
    with pytest.warns(jaxpta.ConvergenceWarning, match="have not mixed"):
        assert not jaxpta.fit_astro(array, common_bins=3, red_bins=3, max_draws=25).converged


def test_the_command_tells_its_inputs_apart(tmp_path, monkeypatch):
    seen = []

    def stop(data, *_, **options):
        seen.append((type(data).__name__, options["route"], options.get("common_bins")))
        assert options["ranges"] == {"e0": 0.5}
        raise jaxpta.InputError("seen")

    monkeypatch.setattr(jaxpta, "fit_astro", stop)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "ranges.json").write_text('{"e0": 0.5}')
    stored, spectrum = Path(__file__).parents[1] / "results/stored", published(tmp_path, [-7] * 3)
    for data in (stored / "array-2.npz", stored / "result-2.nc", spectrum, tmp_path):
        options = ["--out", str(tmp_path / "out"), "--common-bins", "2", "--route", "Spectrum"]
        options.append("--ranges=~/ranges.json")  # a shell leaves this tilde as it is
        assert (
            str(CliRunner().invoke(application(), ["astro", str(data), *options]).exception)
            == "seen"
        )
    arrays = [(kind, "Spectrum", 2) for kind in ("CompressedArray", "Detection")]
    assert seen == [*arrays, *[("SpectrumPosterior", None, None)] * 2]


def test_a_stored_search_lends_its_draws_or_its_model():
    stored = jaxpta.open_result(Path(__file__).parents[1] / "results/stored/result-2.nc")
    found, used = free_spectrum(stored, {"common_bins": 1}, "hd", 0, 25, silent)
    assert used is stored
    middle = np.average(found.log10_rho, weights=np.exp(found.log_ratios[0]))
    assert middle == pytest.approx(stored.hd.mean("gw_log10_rho_0").value, abs=0.3)
    array, options = restated(stored, {"model": {"priors": {"dm_gp_gamma": 2}}})
    model = Search.of(array, silent, **options).model
    assert (model.common_bins, model.red_bins) == (2, 3)
    assert model.priors["J0000+1000_dm_gp_gamma"].value == 2
