import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from jaxpta import sky


def test_hellings_downs_is_the_sky_average_of_the_antenna_patterns():
    positions = np.asarray(sky.random_positions(jax.random.key(0), 5))
    z, weights = np.polynomial.legendre.leggauss(500)
    z, phi = np.meshgrid(z, np.linspace(0, 2 * np.pi, 1000, endpoint=False))
    s = np.sqrt(1 - z**2)
    travel = np.dstack([s * np.cos(phi), s * np.sin(phi), z])
    m = np.dstack([np.sin(phi), -np.cos(phi), 0 * z])
    pattern = ((m + 1j * np.cross(travel, m)) @ positions.T) ** 2 / (2 + 2 * travel @ positions.T)
    average = np.einsum("j,ija,ijb->ab", weights / 2000, pattern, pattern.conj()).real
    np.testing.assert_allclose(
        sky.hellings_downs(positions), 1.5 * average + np.eye(5) / 2, atol=1e-4
    )


def test_two_pulsars_at_one_position_correlate_by_half_with_a_finite_gradient():
    positions = np.array([[0.6, 0.8, 0.0], [0.6, 0.8, 0.0], [0.0, 0.0, 1.0]])
    assert sky.hellings_downs(positions)[0, 1] == pytest.approx(0.5)
    assert np.isfinite(jax.grad(lambda p: sky.hellings_downs(p).sum())(positions)).all()


@given(st.integers(0, 2**31))
def test_hellings_downs_has_no_eigenvalue_below_the_pulsar_term(seed):
    pattern = sky.hellings_downs(sky.random_positions(jax.random.key(seed), 30))
    assert np.linalg.eigvalsh(pattern)[0] > 0.5 - 1e-12


def test_random_positions_are_uniform():
    for coordinate in np.asarray(sky.random_positions(jax.random.key(1), 5000)).T:
        assert scipy.stats.kstest(coordinate, "uniform", (-1, 2)).pvalue > 0.001


def test_matches_of_a_small_case():
    first, second = np.array([[1, 0.5], [0.5, 1]]), np.array([[1, -0.2], [-0.2, 1]])
    assert sky.match(first, second) == pytest.approx(1.8 / np.sqrt(2.5 * 2.08))
    assert sky.cross_match(first, second) == pytest.approx(-1)


def test_scrambles_of_twenty_pulsars_rarely_match_above_a_fifth():
    keys = jax.random.split(jax.random.key(2), 4001)
    patterns = jax.vmap(lambda key: sky.hellings_downs(sky.random_positions(key, 20)))(keys)
    matches = jax.vmap(sky.cross_match)(patterns[1:], patterns[:-1])
    assert matches.std() == pytest.approx(190**-0.5, rel=0.05)
    assert (matches > 0.2).mean() < 0.02
