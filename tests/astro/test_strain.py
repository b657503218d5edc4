import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.integrate
import scipy.optimize

import jaxpta
from jaxpta import astro
from jaxpta.astro import Grid, Parameters, Physics, Prior, characteristic_strain, cosmology

YEAR = 365.25 * 86400
FREQUENCIES = np.append(np.geomspace(1e-9, 1e-7, 20), 1 / YEAR)
FINE = Grid(64, 8, 12, 10, 192)


def spectra(draws, **options):
    return np.asarray(
        jax.lax.map(lambda p: characteristic_strain(FREQUENCIES, p, 30.0, **options), draws)
    )


def draws_of(name, count=1000):
    return Prior.named(name).sample(jax.random.key(3), count)


def test_the_reference_spectra(shared):
    reference = json.loads((shared / "reference/astro_strain.json").read_text())
    for case in reference["cases"]:
        for span, key in [(None, "h_c_no_drop"), (30.0, "h_c_drop")]:
            found = characteristic_strain(
                reference["frequencies_hz"], Parameters(**case["parameters"]), span
            )
            tolerance = 0.01 if case["prior"] == "extended" else 0.002
            np.testing.assert_allclose(found, case[key], rtol=tolerance, err_msg=case["name"])


@pytest.mark.slow
def test_the_default_grid_equals_a_far_finer_one():
    draws = jax.tree.map(
        lambda *parts: jnp.concatenate(parts), draws_of("standard"), draws_of("extended")
    )
    coarse, fine = spectra(draws), spectra(draws, grid=FINE)
    errors = np.abs(coarse - fine) / np.where(fine > 1e-17, fine, np.inf)
    print(f"Largest errors: {errors[:1000].max():.2%} and {errors[1000:].max():.2%}")
    assert errors[:1000].max() < 0.002
    assert errors[1000:].max() < 0.01
    assert 0.005 < (coarse[1000:] == 0).all(axis=1).mean() < 0.05
    # The paper's prior range, as this model gives it.
    np.testing.assert_allclose(
        np.quantile(coarse[:1000, -1], [0.05, 0.95]), [0.78e-16, 0.92e-15], rtol=0.12
    )


def test_gradients_are_finite_everywhere_and_equal_differences():
    def level(values):
        return jnp.log(characteristic_strain(FREQUENCIES, Parameters(*values), 30.0) + 1e-18).mean()

    points = np.stack(draws_of("extended"), axis=1)
    many, gradients = jax.jit(jax.vmap(level)), jax.jit(jax.vmap(jax.grad(level)))
    slopes = np.concatenate([gradients(part) for part in points.reshape(-1, 40, 18)])
    assert np.isfinite(slopes).all()
    assert (slopes == 0).all(axis=1).any()  # where every binary stalls
    # The longest delays are across the stalling edge.
    chosen = np.r_[:20, np.argsort(-points[:, 9])[:20]]
    for index, step in enumerate(1e-6 * np.eye(18)):
        differences = (many(points[chosen] + step) - many(points[chosen] - step)) / 2e-6
        np.testing.assert_allclose(slopes[chosen, index], differences, rtol=3e-3, atol=1e-4)


def pair_redshift(p, log10_mass, ratio, merged):
    """The delay equation, by a scan and a bracketing solver. None if the pair stalls."""

    def excess(z):
        delay = p.tau0 * (10**log10_mass / (0.4e11 / 0.7)) ** p.alpha_tau
        return age(z) + delay * (1 + z) ** p.beta_tau * ratio**p.gamma_tau - age(merged)

    grid = np.linspace(merged, 5, 400)
    below = np.flatnonzero(excess(grid) < 0)
    return scipy.optimize.brentq(excess, *grid[below[0] - 1 :][:2]) if len(below) else None


def age(z):
    return 2 * 13.968_460 / (3 * 0.7**0.5) * np.arcsinh((0.7 / 0.3) ** 0.5 * (1 + z) ** -1.5)


@pytest.mark.parametrize("changes", [{}, {"tau0": 4.0, "beta_tau": 0.5, "alpha_tau": 0.3}])
def test_the_rate_by_redshift_equals_a_plain_sum(changes):
    p, total = Parameters(log10_mstar=8.5, **changes), 0.0
    for m in 9 + 3 * (np.arange(150) + 0.5) / 150:
        for q in 0.25 + 0.75 * (np.arange(12) + 0.5) / 12:
            if (z := pair_redshift(p, m, q, 0.2)) is None:
                continue
            x = 10 ** (m - p.log10_m0)
            galaxies = (
                np.log(10) * 10 ** (p.phi0 + p.phi_i * z) * x ** (1 + p.alpha0 + p.alpha_i * z)
            )
            norm = p.f0 * (1 + p.gamma_f) / (1 - 0.25 ** (1 + p.gamma_f))
            pairs = norm * (10**m / 1e11) ** p.alpha_f * (1 + z) ** p.beta_f * q**p.gamma_f
            time = 13.968_460 / ((1 + z) * np.sqrt(0.3 * (1 + z) ** 3 + 0.7))
            total += galaxies * np.exp(-x) * pairs * time / (age(0.2) - age(z)) * 0.02 * 0.0625
    assert float(astro.mergers_by_redshift(0.2, p, grid=Grid(400, 16))) == pytest.approx(
        total, rel=0.01
    )


def test_both_rates_count_the_same_mergers_and_give_the_circular_strain():
    p, masses, redshifts = Parameters(), np.linspace(5, 11, 301), np.linspace(0, 1.5, 61)
    by_mass, by_redshift = astro.mergers_by_mass(masses, p), astro.mergers_by_redshift(redshifts, p)
    total = scipy.integrate.simpson(by_mass, x=masses)
    assert scipy.integrate.simpson(by_redshift, x=redshifts) == pytest.approx(total, rel=1e-3)
    # Phinney's integral in SI units, between the bounds that the redshift factor allows.
    mass = scipy.integrate.simpson(
        by_mass * (6.674e-11 * 1.9885e30 * 10**masses) ** (5 / 3), x=masses
    )
    local = np.sqrt(4 * mass / (3 * np.pi ** (1 / 3) * 2.998e8**2 * 3.0857e22**3)) * YEAR ** (2 / 3)
    assert 2.5 ** (-1 / 6) < astro.circular_strain(1 / YEAR, p) / local < 1
    ratios = astro.circular_strain(FREQUENCIES, p) / characteristic_strain(FREQUENCIES, p, None)
    np.testing.assert_allclose(ratios, 1, atol=0.05)


def test_known_values():
    assert astro.transition_frequency(Parameters(e0=0.0), 9.0) == pytest.approx(0.167e-9, rel=0.005)
    assert np.log10(astro.effective_rate(Parameters())) == pytest.approx(-4.13, abs=0.005)
    found = [float(characteristic_strain(1 / YEAR, Parameters(), span)) for span in (None, 30)]
    np.testing.assert_allclose(found, [5.613e-16, 4.137e-16], rtol=0.002)
    distance = scipy.integrate.quad(lambda z: (0.3 * (1 + z) ** 3 + 0.7) ** -0.5, 0, 1.5)[0]
    assert float(cosmology.comoving_distance(1.5)) == pytest.approx(distance * 4282.7494, rel=1e-6)


def test_a_relation_can_be_swapped():
    def twice_the_pairs(*arguments):
        return 2 * astro.pair_fraction(*arguments)

    found = characteristic_strain(
        FREQUENCIES, Parameters(), 30.0, Physics(pair_fraction=twice_the_pairs)
    )
    np.testing.assert_allclose(found, characteristic_strain(FREQUENCIES, Parameters(f0=0.05), 30.0))


def test_a_merger_time_that_ignores_its_arguments_works():
    fixed = Physics(merger_time=lambda p, log10_mass, ratio, redshift: p.tau0)
    flat = Parameters(alpha_tau=0.0, beta_tau=0.0, gamma_tau=0.0)
    found = characteristic_strain(FREQUENCIES, Parameters(), 30.0, fixed)
    np.testing.assert_allclose(found, characteristic_strain(FREQUENCIES, flat, 30.0))


@pytest.mark.parametrize(
    ("frequency", "changes", "span", "words"),
    [
        (1e-8, {"e0": 0.0}, None, "e0"),
        (1e-8, {"tau0": np.ones(2)}, None, "vmap"),
        (1e-8, {"phi0": np.nan}, None, "phi0"),
        (10.0, {}, None, "in Hz"),
        (1e-9, {}, 10.0, "half a bin"),
        (1e-8, {}, 30 * YEAR, "years"),
    ],
)
def test_input_outside_the_model_is_named(frequency, changes, span, words):
    with pytest.raises(jaxpta.InputError, match=words):
        characteristic_strain(frequency, Parameters(**changes), span)
