from dataclasses import replace

import healpy
import numpy as np
import pytest
import scipy.integrate
import scipy.stats

import jaxpta
from jaxpta import astro
from jaxpta.simulate.maps import detected_map, power_map

YEAR = 3.15576e7
FIELDS = list(jaxpta.Population.__dataclass_fields__)[:8]


@pytest.fixture(scope="module")
def population():
    return jaxpta.draw_population(astro.Parameters(), seed=1)


@pytest.mark.parametrize("changes", [{}, {"tau0": 1.8, "beta_tau": 0.5, "log10_mstar": 7.8}])
def test_the_mean_spectrum_is_the_analytic_integral(changes):
    p, edges, nearest = astro.Parameters(**changes), np.array([1, 2, 4, 8, 16]) * 1e-9, 0.1
    skies = [
        jaxpta.draw_population(p, (1e-9, 16e-9), seed, min_redshift=nearest) for seed in range(700)
    ]
    found = np.array([sky.characteristic_strain(edges) ** 2 for sky in skies])
    # Phinney's integral over all redshifts, less its part below the nearest.
    masses, redshifts = np.linspace(5, 11, 301), np.linspace(0, nearest, 5)
    mergers = astro.mergers_by_mass_and_redshift(masses, redshifts, p) * (1 + redshifts) ** (-1 / 3)
    local = scipy.integrate.simpson(mergers, x=redshifts) * astro.circular_spectrum(
        p, masses, 0, 1.0
    )
    at_one_hz = astro.circular_strain(1e-8, p) ** 2 * 1e-8 ** (4 / 3) - local.sum() * 0.02
    expected = at_one_hz * -0.75 * np.diff(edges ** (-4 / 3)) / np.log(2)
    errors = scipy.stats.sem(found) / expected
    print("Mean over expected:", found.mean(0) / expected, "±", errors)
    assert errors.max() < 0.03
    assert (np.abs(found.mean(0) / expected - 1) < 3 * errors + 0.003).all()
    counts = [len(sky) for sky in skies]
    assert np.mean(counts) == pytest.approx(22_000, abs=25)
    assert np.var(counts) == pytest.approx(22_000, rel=0.2)


def test_the_cut_parts_the_binaries_from_the_remainder(population):
    assert population.cut * 0.93 < population.amplitude.min() < population.cut
    deeper = jaxpta.draw_population(astro.Parameters(), sources=200_000)
    assert (deeper.amplitude > population.cut).sum() == pytest.approx(22_000, rel=0.03)
    band = np.array([1e-9, 1e-6])
    moved = deeper.power[deeper.amplitude < population.cut].sum()
    change = population.remainder_power(band) - deeper.remainder_power(band)
    assert change[0] == pytest.approx(moved, rel=0.02, abs=0)


def test_thinning_and_the_brightest(population):
    tenth, ten = population.thinned(10), population.brightest(10)
    assert len(tenth) == pytest.approx(len(population) / 10, abs=150)
    np.testing.assert_allclose(10 * tenth.remainder[1], population.remainder[1])
    np.testing.assert_array_equal(ten.power, np.sort(population.power)[:-11:-1])
    assert repr(ten) == "<Population: 10 binaries>"


def test_where_every_pair_stalls_the_sky_is_empty():
    empty = jaxpta.draw_population(astro.Parameters(tau0=200.0, beta_tau=1.0))
    assert len(empty.brightest(10)) == 0
    times = [np.linspace(0, 1e8, 10)]
    assert not np.any(jaxpta.sky_residuals(empty, [[1, 0, 0]], times, isotropic=True))


def test_a_catalogue_comes_back_as_it_was_saved(population, tmp_path):
    (few := population.brightest(50)).save(tmp_path / "few.csv")
    found = jaxpta.read_population(tmp_path / "few.csv")
    for name in FIELDS:
        np.testing.assert_array_equal(getattr(found, name), getattr(few, name))


@pytest.mark.parametrize(
    "text",
    [
        "chirp_mass_msun,redshift,frequency_hz\n1e9,0.5,2e-8\n3e8,1,4e-9\n",
        "chirp_mass_msun,redshift,frequency_hz\n# ra and dec to come\n1e9,0.5,2e-8\n3e8,1,4e-9",
        "\ufeffMy binaries\r\n\r\nName;Frequency (Hz);Redshift;Chirp mass [Msun]\r\n"
        "A;2E-08;0.5;1000000000\r\n;;;\r\nB;4E-09;1;300000000\r\n",
    ],
)
def test_a_catalogue_without_angles_gets_random_ones(text, tmp_path):
    (tmp_path / "own.csv").write_bytes(text.encode())
    found, other = (jaxpta.read_population(tmp_path / "own.csv", seed) for seed in (0, 1))
    rows = [found.chirp_mass, found.redshift, found.frequency]
    np.testing.assert_array_equal(rows, [[1e9, 3e8], [0.5, 1], [2e-8, 4e-9]])
    assert (found.ascension != other.ascension).all()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("chirp_mass_msun,redshift,frequency_hz\n9.1,0.5,2e-8", "Binary 1: chirp_mass_msun"),
        ("chirp_mass_msun,redshift,frequency_hz,ra_rad\n1e9,0.5,2e-8,180", "ra_rad must be"),
        ("chirp_mass_msun,redshift,frequency_hz,RA (deg)\n1e9,0.5,2e-8,1", "in radians"),
        ("chirp_mass_msun,redshift,frequency_hz,declination\n1e9,0.5,2e-8,1", "in radians"),
        ("name,chirp_mass_msun,redshift,frequency_hz\nA,1e9,0.5,2e-8\n" * 2, "values above"),
        pytest.param("[" + "1," * 100_000 + "]", "not a table", id="json"),
        ("chirp_mass_msun,redshift\n1e9,0.5", "needs a header"),
        ("chirp_mass_msun,redshift,frequency_hz\n", "a row for each"),
        ("chirp_mass_msun,redshift,frequency_hz\n1e9,0.5,2e-8\n" * 2, "values above"),
    ],
)
def test_a_bad_catalogue_is_named(text, words, tmp_path):
    (tmp_path / "own.csv").write_text(text)
    with pytest.raises(jaxpta.InputError, match=f"own.csv.*{words}"):
        jaxpta.read_population(tmp_path / "own.csv")


def test_thinning_a_catalogue_keeps_it_isotropic(tmp_path):
    (tmp_path / "own.csv").write_text(
        "chirp_mass_msun,redshift,frequency_hz" + "\n1e9,1,1e-8" * 3000
    )
    kept = jaxpta.read_population(tmp_path / "own.csv").thinned(10)
    assert scipy.stats.kstest(kept.ascension / (2 * np.pi), "uniform").pvalue > 0.01


def test_one_binary_makes_one_pixel_and_four_petals(population):
    angles = {"ascension": 1.0, "declination": 0.3, "inclination": np.pi / 2, "polarisation": 0.0}
    one = replace(population.brightest(1), **angles)
    power = power_map(one, 10, 16)
    assert power[healpy.ang2pix(16, np.pi / 2 - 0.3, 1.0)] == power.sum() == one.power[0]
    places = np.transpose(healpy.pix2vec(8, np.arange(768)))
    along, west = places @ healpy.ang2vec(np.pi / 2 - 0.3, 1.0), places @ [np.sin(1), -np.cos(1), 0]
    petals = ((1 + along) / 2 * (2 * west**2 / (1 - along**2) - 1)) ** 2
    np.testing.assert_allclose(detected_map(one, 10, 8) / one.power, petals, atol=1e-9)


def test_a_twins_maps_hold_the_same_power(population):
    even = replace(population.brightest(60), chirp_mass=np.full(60, 1e8), redshift=np.ones(60))
    even = replace(even, frequency=(np.arange(60) + 60) / (10 * YEAR))
    power = power_map(even, 10, isotropic=True) / even.power.sum()
    assert power.sum() == pytest.approx(1, abs=0.005)
    assert power.max() < 1.5 * power.mean()
    for isotropic, tolerance in [(False, 0.01), (True, 0.12)]:
        detected = detected_map(even, 10, 8, isotropic=isotropic) / even.power.sum()
        assert detected.mean() == pytest.approx(1 / 6, rel=tolerance)
