"""Shifts, simulations and the parts of the statistic at known noise, against dense formulas."""

import jax
import numpy as np
import pytest
import scipy.linalg
import scipy.stats

import jaxpta
from jaxpta.inference.ratios import Ratios
from jaxpta.inference.whitening import Whitener
from jaxpta.significance.components import components
from jaxpta.significance.families import KINDS, Family, random_keys
from jaxpta.significance.optimal import angle_bins
from jaxpta.significance.pooled import null_snr, pool
from jaxpta.significance.simulated import STATISTICS, Simulator, exact_nulls
from tests import oracles
from tests.builders import array_of, make_pulsar, typical_values

KEYS = random_keys(np.random.default_rng(0), 12)


class Case:
    def __init__(self, array, values, bins):
        self.array, self.bins = array, bins
        self.model = jaxpta.Model(array, [jaxpta.Process("hd", bins)], 6)
        self.theta = np.asarray(self.model.parameters(values))
        self.whiten, self.cross = Whitener(self.model), np.asarray(self.model.cross[0])
        self.draw, self.pattern = self.whiten(self.theta), oracles.hellings_downs(array.positions)


@pytest.fixture(scope="module")
def toas():
    small = jaxpta.compress(array_of(make_pulsar(0, years=2), *map(make_pulsar, range(1, 7))), 6)
    values = typical_values(small.names) | {"gw_log10_A": -13.2}
    data = jaxpta.simulate_like(small, values, [jaxpta.Process("hd", 4)], 6)
    case = Case(data, values, 4)
    case.roots, case.y = oracles.dense_modes(data, values, 4)
    return case


@pytest.fixture(scope="module")
def binned():
    """The whitened modes come from the time domain, and reach the Nyquist frequency."""
    array, values = jaxpta.simulate_binned(4, log10_A=-12.3, samples=12)
    case, k = Case(array, values, 6), np.arange(1.0, 7)
    psd = array.span * oracles.variances(-12.3, 13 / 3, 6, array.span)[::2]
    phase = 2 * np.pi * np.outer(np.arange(12), k) / 12
    scale = np.sqrt(np.repeat(psd * np.where(k == 6, 0.5, 1), 2) / array.span)
    columns = np.dstack([np.sin(phase), np.cos(phase)]).reshape(12, -1) * scale
    timing = [np.fft.irfft(np.append(0, shape), 12) for shape in (1 / k**2, 1j / k)]
    kept = scipy.linalg.null_space(np.array([np.ones(12), *timing]))
    covariance = oracles.circulant(psd + 2 * 1e-14 * array.cadence, 12, array.cadence)
    whiten = np.linalg.solve(np.linalg.cholesky(kept.T @ covariance @ kept), kept.T)
    case.roots, case.y = np.array([whiten @ columns] * 4), (array.residuals @ whiten.T).ravel()
    return case


@pytest.mark.parametrize(
    ("name", "kind"), [*(("toas", kind) for kind in KINDS), ("binned", "combined")]
)
def test_both_statistics_of_false_skies_equal_dense_ones(request, name, kind):
    case = request.getfixturevalue(name)
    family = Family.of(case.model, case.array.positions, kind)
    skies = [
        (oracles.hellings_downs(np.asarray(family.positions(k))), family.phases(k)) for k in KEYS
    ]
    assert [not np.allclose(skies[0][0], case.pattern), skies[0][1] is not None] == [*KINDS[kind]]
    ratio, snr = np.transpose(
        [oracles.dense_statistics(oracles.dense_coupling(case.roots, *s), case.y) for s in skies]
    )
    exact = Ratios(case.whiten, 1e-12, case.model.kernel.dense_modes, 0.0, 0.0)
    np.testing.assert_allclose(exact(case.theta, family.templates(KEYS)[0]), ratio, atol=1e-6)
    found = null_snr(pool(case.whiten, case.theta[None]), family, KEYS, 12)
    np.testing.assert_allclose(found, snr, rtol=1e-9 if kind == "scrambles" else 5e-3)
    assert min(ratio.std(), snr.std()) > 0.1


def test_phases_are_uniform_and_independent(toas):
    family = Family.of(toas.model, toas.array.positions, "combined")
    keys = random_keys(np.random.default_rng(1), 2000)
    phases, positions = (
        np.reshape(jax.vmap(f)(keys), (2000, -1)) for f in (family.phases, family.positions)
    )
    assert scipy.stats.kstest(phases.ravel() / (2 * np.pi), "uniform").pvalue > 0.01
    correlations = np.corrcoef(np.hstack([phases, positions]).T)
    assert np.abs(np.triu(correlations, 1)).max() < 0.1


@pytest.mark.parametrize("name", ["toas", "binned"])
def test_the_exact_null_has_the_dense_eigenvalues(request, name):
    case = request.getfixturevalue(name)
    dense = np.linalg.eigvalsh(oracles.dense_coupling(case.roots, case.pattern))
    found = exact_nulls(case.draw, case.cross)["os_snr"]
    for power in (2, 3, 4):
        expected = ((dense / np.sqrt(2 * dense @ dense)) ** power).sum()
        assert (found.weights**power).sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("count", [50_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_simulations_follow_the_generalised_chi_squared(toas, count, monkeypatch):
    found = Simulator(toas.whiten, toas.theta[None], count)(
        random_keys(np.random.default_rng(0), count)
    )
    whole = exact_nulls(toas.draw, toas.cross)
    monkeypatch.setattr("jaxpta.significance.simulated._MOST_MODES", 40)
    for nulls in (whole, exact_nulls(toas.draw, toas.cross)):
        for name, values in zip(STATISTICS, np.sort(found.T), strict=True):
            for above in (count // 2, count // 20, count // 1000, 10):
                p = np.exp(nulls[name].ln_survival(values[-above]))
                assert abs(p * count - above) < 3.5 * np.sqrt(above), (name, above, p * count)
    assert np.exp(found[:, 0]).mean() == pytest.approx(1, abs=0.1)


def test_the_parts_have_the_means_and_covariances_of_the_dense_forms(toas):
    """Each estimate is a quadratic form of the whitened data."""
    positions, roots, rng = toas.array.positions, toas.roots, np.random.default_rng(0)
    variances = np.array([[4.0, 3.0, 2.0, 1.0]])
    found = components([toas.draw], np.array([5.0]), variances, positions, rng)
    hd = oracles.dense_coupling(roots, toas.pattern)
    correlated = hd + np.eye(len(hd))

    def check(parts, forms):
        products = forms @ correlated
        null = np.sqrt(2 * (forms**2).sum((1, 2)))
        np.testing.assert_allclose(parts.value, forms @ toas.y @ toas.y, rtol=1e-7)
        np.testing.assert_allclose([parts.error, parts.snr], [null, parts.value / null], rtol=1e-7)
        errors = np.sqrt(2 * np.einsum("nij,nji->n", products, products))
        np.testing.assert_allclose(parts.correlated_error, errors, rtol=0.04)

    patterns = toas.pattern, np.ones((7, 7)), positions @ positions.T
    couplings = np.array([oracles.dense_coupling(roots, pattern) for pattern in patterns])
    check(found.patterns, 5 * np.linalg.pinv(couplings.reshape(3, -1)).T.reshape(couplings.shape))
    masks = np.eye(4).repeat(2, axis=1)
    bins = np.array([oracles.dense_coupling(roots * mask, toas.pattern) for mask in masks])
    check(found.spectrum, bins * (variances[0] / (bins * hd).sum((1, 2)))[:, None, None])

    pairs, _, angles = angle_bins(positions)
    rings = np.array([np.eye(7)] * 2)
    rings[angles, *pairs] = rings[angles, *pairs[::-1]] = 1
    forms = [oracles.dense_coupling(roots, ring) for ring in rings]
    products = np.array([form @ correlated / (form**2).sum() for form in forms])
    expected = 2 * np.einsum("mij,nji->mn", products, products)
    np.testing.assert_allclose(found.covariance, expected, atol=0.04 * expected.max())


def test_two_pulsars_get_the_hellings_downs_fit_alone(toas):
    two = toas.array.select(toas.array.names[:2])
    case = Case(two, toas.model.named(toas.theta), 4)
    rng = np.random.default_rng(0)
    found = components([case.draw], np.ones(1), np.ones((1, 4)), two.positions, rng).patterns
    expected = jaxpta.optimal_statistic(case.model, case.theta)
    np.testing.assert_allclose(np.ravel([found.value, found.error, found.snr]), expected)
