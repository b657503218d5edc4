from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.integrate

import jaxpta
from benchmarks.skies import numpy_residuals
from jaxpta import sky
from jaxpta.simulate.population import random_angles
from tests.builders import array_of, make_pulsar

YEAR, WEEK = 3.15576e7, 604800.0
SUN, KPC = 4.925490947641267e-6, 3.0856775814913673e19 / 299792458
TIMES = WEEK * np.arange(128)


def binaries(count, seed=0, **fields):
    rng = np.random.default_rng(seed)
    drawn = {
        "chirp_mass": 10 ** rng.uniform(8, 9.5, count),
        "redshift": rng.uniform(0.1, 1, count),
        "frequency": 10 ** rng.uniform(-8.5, -7, count),
    }
    given = {name: np.full(count, value) for name, value in fields.items()}
    return jaxpta.Population(**drawn | random_angles(count, rng) | given)


def places(count, seed=0):
    return np.asarray(sky.random_positions(jax.random.key(seed), count))


def integrated_redshift(source, position, distance, times):
    """From the metric of one chirping binary, at the Earth and at the pulsar, by quadrature."""
    mass, z, f, ra, dec, tilt, psi, phase = (float(v[0]) for v in list(vars(source).values())[:8])
    mass *= SUN * (1 + z)
    comoving = scipy.integrate.quad(lambda z: (0.3 * (1 + z) ** 3 + 0.7) ** -0.5, 0, z)[0]
    luminosity = (1 + z) * comoving * 299792.458 / 70 * 1000 * KPC
    towards = np.array([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)])
    west = np.array([np.sin(ra), -np.cos(ra), 0])
    north = np.array([-np.sin(dec) * np.cos(ra), -np.sin(dec) * np.sin(ra), np.cos(dec)])
    plus = np.outer(west, west) - np.outer(north, north)
    cross = np.outer(west, north) + np.outer(north, west)
    cosine, sine = np.cos(2 * psi), np.sin(2 * psi)
    plus, cross = cosine * plus + sine * cross, cosine * cross - sine * plus

    def strain(t):
        orbital = np.pi * f * (1 - 256 / 5 * mass ** (5 / 3) * (np.pi * f) ** (8 / 3) * t) ** -0.375
        angle = phase + ((np.pi * f) ** (-5 / 3) - orbital ** (-5 / 3)) / (16 * mass ** (5 / 3))
        first = (1 + np.cos(tilt) ** 2) / 2 * np.cos(angle) * (position @ plus @ position)
        second = np.cos(tilt) * np.sin(angle) * (position @ cross @ position)
        return 4 * mass ** (5 / 3) * orbital ** (2 / 3) / luminosity * (first + second)

    lag, fine = 1 - towards @ position, np.linspace(times[0], times[-1], 20_001)
    t = fine - fine.mean()
    redshift = (strain(t - distance * lag) - strain(t)) / (2 * lag)
    return np.interp(times, fine, scipy.integrate.cumulative_simpson(redshift, x=fine, initial=0))


@pytest.mark.parametrize(
    ("mass", "frequency", "tolerance"), [(1e7, 2e-8, 1e-5), (2e9, 2e-8, 1e-3), (1e9, 1.5e-7, 1e-3)]
)
def test_one_binary_equals_the_integral_of_its_redshift(mass, frequency, tolerance):
    """The heavy ones were far slower at the pulsars, and the last chirps within the data."""
    rng, source = np.random.default_rng(1), binaries(1, chirp_mass=mass, frequency=frequency)
    times = [np.r_[0, np.sort(rng.uniform(0, 5, 40 + n)), 5] * YEAR + 5e9 for n in range(4)]
    found = jaxpta.sky_residuals(source, places(4), times, distances_kpc=[0.3, 1, 2, 5])
    for row, position, distance, t in zip(found, places(4), [0.3, 1, 2, 5], times, strict=True):
        expected = integrated_redshift(source, position, distance * KPC, t)
        np.testing.assert_allclose(row - row[0], expected, atol=tolerance * np.ptp(expected))


def test_many_binaries_add_up():

    many = binaries(5000, chirp_mass=3e8)
    expected = numpy_residuals(many, places(3), TIMES - TIMES.mean())
    found = jaxpta.sky_residuals(many, places(3), [TIMES] * 3)
    np.testing.assert_allclose(found, expected, atol=1e-6 * expected.std())


def test_a_merger_ends_the_earth_term():
    source, times = binaries(1, chirp_mass=1e10, frequency=3e-7), np.linspace(0, YEAR, 400)
    (row,) = jaxpta.sky_residuals(source, places(1), [times])
    wiggles = np.abs(np.diff(row, 3))
    assert wiggles[-100:].max() < 1e-3 * wiggles[:100].max()


def test_a_binary_behind_a_pulsar_leaves_no_trace():
    source, both = binaries(1, ascension=0.0, declination=0.0), [[1, 0, 0], [0, 1, 0]]
    behind, beside = jaxpta.sky_residuals(source, both, [TIMES] * 2)
    assert np.abs(behind).max() < 1e-6 * np.abs(beside).max()


def assert_hellings_downs(products, positions):
    """Products of each pair's residuals, over skies. Their errors come from their scatter."""
    products = np.array(products) / np.trace(np.mean(products, 0)) * len(positions)
    errors = products.std(0) / np.sqrt(len(products))
    assert errors.max() < 0.06
    assert (np.abs(products.mean(0) - sky.hellings_downs(positions)) < 4 * errors).all()


@pytest.mark.parametrize("kind", ["binaries", "twin", "remainder"])
def test_the_mean_correlation_over_skies_is_hellings_and_downs(kind):
    products, positions = [], places(5, seed=3)
    for seed in range(150):
        population = binaries(100, seed, chirp_mass=3e8, redshift=0.3)
        population = replace(population, frequency=np.linspace(5e-8, 2e-7, 100))
        if kind == "remainder":
            population = replace(binaries(0), remainder=[[5e-8, 2e-7], [1e-30, 1e-29]])
        rows = jaxpta.sky_residuals(
            population, positions, [TIMES] * 5, seed, isotropic=kind == "twin"
        )
        products.append(np.cov(rows))
    assert_hellings_downs(products, positions)


def test_one_binary_over_many_pulsars_gives_hellings_and_downs():
    positions, source = places(2000), binaries(1, chirp_mass=1e7, frequency=1e-7)
    distances = np.random.default_rng(0).uniform(0.5, 2, 2000)
    rows = jaxpta.sky_residuals(source, positions, [TIMES] * 2000, distances_kpc=distances)
    products, pairs = np.cov(rows), np.triu_indices(2000, 1)
    cosines, edges = (positions @ positions.T)[pairs], np.linspace(-1, 1, 9)
    counts, found, expected = (
        np.histogram(cosines, edges, weights=weights)[0]
        for weights in (None, products[pairs], sky.hellings_downs_curve(cosines))
    )
    np.testing.assert_allclose(
        found / products.diagonal().mean() / counts, expected / counts, atol=0.025
    )


def test_the_twin_has_the_arrays_own_spectrum_and_the_remainder_its_stated_one():
    def spectra(population, count, **options):
        rows = [
            jaxpta.sky_residuals(population, places(8), [TIMES] * 8, seed, **options)
            for seed in range(count)
        ]
        windowed = np.array(rows) * np.hanning(128) / np.sqrt(np.mean(np.hanning(128) ** 2))
        return (np.abs(np.fft.rfft(windowed)) ** 2).mean((0, 1)) * 2 * WEEK / 128

    sources = replace(
        binaries(6, chirp_mass=1e5), frequency=np.array([3, 9, 15, 22, 29, 36]) * 1.31e-8
    )
    own, twin = spectra(sources, 1), spectra(sources, 200, isotropic=True)
    lines = np.round(sources.frequency * 128 * WEEK).astype(int)
    np.testing.assert_allclose(twin[lines], own[lines], rtol=0.15)
    frequencies = np.geomspace(3e-8, 8e-7, 100)
    rest = replace(binaries(0), remainder=[frequencies, (frequencies * 1e-8) ** 2])
    expected = 1e-16 / (12 * np.pi**2 * np.fft.rfftfreq(128, WEEK)[8:58])
    assert (spectra(rest, 50)[8:58] / expected).mean() == pytest.approx(1, abs=0.03)


def test_injection_adds_the_delays_up_to_the_timing_model():
    array = array_of(*map(make_pulsar, range(3)))
    population = binaries(50)
    delays = jaxpta.sky_residuals(population, array.positions, [p.toas for p in array])
    for old, new, row in zip(array, jaxpta.inject(array, population), delays, strict=True):
        left = new.residuals - old.residuals - row
        fit = old.design @ np.linalg.lstsq(old.design, left)[0]
        np.testing.assert_allclose(left, fit, atol=1e-9 * row.std())
        assert 0 < np.std(new.residuals - old.residuals) < row.std()


def test_a_slow_wave_leaves_no_white_noise_in_evenly_sampled_data():
    quiet = jaxpta.simulate_binned(3, errors=1e-15, log10_A=-30).array
    power = jaxpta.inject(quiet, binaries(1, frequency=4.4e-9)).coefficients ** 2
    assert power[:, 100:].max() < 1e-9 * power.max()


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"toas": [TIMES]}, "each of the 2 pulsars"),
        ({"toas": [TIMES / 86400] * 2}, "in seconds"),
        ({"distances_kpc": 0}, "distances_kpc"),
        ({"positions": [[1, 0, 0], [2, 0, 0]]}, "unit vector"),
    ],
)
def test_bad_arguments_are_named(changes, words):
    with pytest.raises(jaxpta.InputError, match=words):
        jaxpta.sky_residuals(binaries(1), **{"positions": places(2), "toas": [TIMES] * 2} | changes)
