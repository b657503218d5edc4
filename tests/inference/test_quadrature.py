"""Evidences by quadrature, against closed forms and plain grids."""

import numpy as np
import pytest
import scipy.special
import scipy.stats
from scipy.special import logsumexp

import jaxpta
from jaxpta.inference import quadrature
from jaxpta.inference.quadrature import quadrature_evidence
from jaxpta.priors import LinearExp, Normal
from tests import oracles

pytestmark = pytest.mark.filterwarnings("error")

CURN = jaxpta.Process("curn")


def assert_agrees(model, exact, error=0.03, grid_error=1e-3):
    found = quadrature_evidence(model, error)
    assert found.error <= error
    assert abs(found.value - exact) < 3 * found.error + grid_error


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def log_mean(table, axis=None):
    return logsumexp(table, axis) - np.log(table.size / np.size(table.sum(axis)))


def white_evidences(array, low=-35.0, high=-4.0):
    """ln L is `c - n/2 ln S - b/S`, which gives an incomplete gamma function for each pulsar."""
    shape, evidences = (array.samples - 3) / 2, []
    for name in array.names:
        first, second = (
            oracles.binned_log_likelihood(array.select([name]), [np.full(array.bins, psd)], [])
            + shape * np.log(psd)
            for psd in (1e-8, 2e-8)
        )
        b, c = (second - first) * 2e-8, 2 * second - first
        inside = np.ptp(scipy.special.gammaincc(shape, b / 10 ** np.array([low, high])))
        integral = c + scipy.special.gammaln(shape) - shape * np.log(b) + np.log(inside)
        evidences.append(integral - np.log(np.log(10) * (high - low)))
    return np.array(evidences)


@pytest.fixture(scope="module")
def white():
    return jaxpta.simulate_binned(3, [1e-8, 1e-7, 3e-6], log10_A=-20.0, samples=256).array


def test_white_noise_is_an_incomplete_gamma_function(white):
    model = jaxpta.Model(white, red_bins=0)
    assert_agrees(model, white_evidences(white).sum(), 1e-3, 0)
    assert quadrature_evidence(model) == quadrature_evidence(model)


def test_prior_that_cuts_off_the_peaks(white):
    model = jaxpta.Model(white, red_bins=0, priors={"white_noise_log10_psd": (-9.85, -5.05)})
    assert_agrees(model, white_evidences(white, -9.85, -5.05).sum(), 0.01, 0)


def binned_log_likelihood(array, pulsar, psd):
    """For a batch of PSDs. Its constant comes from the time-domain formula."""
    k = np.arange(1.0, array.bins + 1)
    transform = np.fft.rfft(array.residuals[pulsar])[1:] * 2 / array.samples

    def shape(psd):
        weights, total = array.span / psd, 0.0
        for data, timing in [(transform.imag, 1 / k), (transform.real, 1 / k**2)]:
            information = weights @ timing**2
            chi2 = weights @ data**2 - (weights @ (timing * data)) ** 2 / information
            total = total + chi2 + np.log(information)
        return np.log(weights).sum(-1) - total / 2

    assert array.samples % 2, "a Nyquist bin would need its own term"
    flat, one = np.full(array.bins, 1e-7), array.select([array.names[pulsar]])
    return shape(psd) - shape(flat) + oracles.binned_log_likelihood(one, [flat], [])


def psd(array, log10_A, gamma):
    return oracles.variances(log10_A, gamma, array.bins, array.span)[..., ::2] * array.span


@pytest.mark.parametrize("log10_A", [-17.0, -13.4, -12.6])
def test_binned_noise_equals_a_grid(log10_A):
    """The amplitude has a plateau, a peak on a plateau, and a ridge."""
    array, _ = jaxpta.simulate_binned(2, log10_A=log10_A, samples=33, seed=1)
    model = jaxpta.Model(array)
    amplitudes = midpoints(*model.priors["SIM0_red_noise_log10_A"], 320)
    red = psd(array, amplitudes[:, None], midpoints(2, 6, 24))
    levels = 10 ** midpoints(-35, -4, 310)
    exact = sum(
        log_mean(np.array([binned_log_likelihood(array, pulsar, red + level) for level in levels]))
        for pulsar in range(2)
    )
    assert_agrees(model, exact, 0.01)


def test_common_amplitude_with_a_peak_and_a_plateau_equals_a_grid():
    array, _ = jaxpta.simulate_binned(2, log10_A=-12.8, samples=65, seed=3)
    priors = {"white_noise_log10_psd": -7.9, "red_noise_log10_A": (-16, -12), "red_noise_gamma": 4}
    model = jaxpta.Model(array, [CURN], priors=priors)
    amplitudes = midpoints(*model.priors["gw_log10_A"], 400)
    common = psd(array, amplitudes[:, None], midpoints(2, 6, 30))
    own = psd(array, midpoints(-16, -12, 120), 4) + 10**-7.9
    table = sum(
        log_mean(np.array([binned_log_likelihood(array, pulsar, common + row) for row in own]), 0)
        for pulsar in range(2)
    )
    assert 0.1 < scipy.special.softmax(table)[amplitudes < -15].sum() < 0.9
    assert_agrees(model, log_mean(table), 0.01)


@pytest.fixture(scope="module")
def small():
    return jaxpta.compress(jaxpta.simulate_array(3, years=8, log10_A=-14.0, seed=2).array, 3)


def toa_log_likelihood(small, pulsar, variances):
    return oracles.pulsar_log_likelihood(small.basis[pulsar], small.data[pulsar], variances)


def test_toas_with_every_kind_of_prior_equal_a_grid(small):
    priors = {
        "SIM0_red_noise_gamma": Normal(3.0, 0.5),
        "SIM1_red_noise_log10_A": -14.5,
        "SIM2_red_noise_log10_A": -15.0,
        "SIM2_red_noise_gamma": 2.0,
        "gw_log10_A": LinearExp(-18, -11),
    }
    process = jaxpta.Process("curn", 3, jaxpta.PowerLaw(13 / 3))
    amplitudes, slopes, gw = midpoints(-20, -11, 90), midpoints(0, 7, 35), midpoints(-18, -11, 140)
    common = oracles.variances(gw, 13 / 3, 3, small.span)[:, None, None]

    def table(pulsar, log10_A, gamma):
        own = oracles.variances(log10_A, gamma, 3, small.span)
        return toa_log_likelihood(small, pulsar, common + own)

    slope_prior = np.log(7) + scipy.stats.norm.logpdf(slopes, 3.0, 0.5)
    tables = table(0, amplitudes[:, None], slopes) + slope_prior, table(1, -14.5, slopes)
    total = sum(log_mean(part, (1, 2)) for part in (*tables, table(2, -15.0, 2.0)))
    exact = log_mean(total + np.log(7 * np.log(10) * 10**gw / (1e-11 - 1e-18)))
    assert_agrees(jaxpta.Model(small, [process], 3, priors), exact, 0.005)


def test_toas_without_red_noise_equal_a_grid(small):
    common = oracles.variances(
        midpoints(-18, -11, 280)[:, None], midpoints(0, 7, 70), 3, small.span
    )
    exact = log_mean(sum(toa_log_likelihood(small, pulsar, common) for pulsar in range(3)))
    assert_agrees(jaxpta.Model(small, [jaxpta.Process("curn", 3)], 0), exact, 0.005)


def test_nothing_free_gives_the_likelihood(white):
    model = jaxpta.Model(white, red_bins=0, priors={"white_noise_log10_psd": -5.0})
    exact = oracles.binned_log_likelihood(white, np.full((3, white.bins), 1e-5), [])
    assert quadrature_evidence(model) == (pytest.approx(exact, abs=1e-6), 0.0)


def test_spent_budget_warns_and_gives_the_error_reached(white, monkeypatch):
    monkeypatch.setattr(quadrature, "MAX_NODES", 1024)
    reports = []
    with pytest.warns(jaxpta.ConvergenceWarning, match="not 1e-12, at 1,024 x 1 nodes"):
        found = quadrature_evidence(
            jaxpta.Model(white, red_bins=0), 1e-12, lambda *report: reports.append(report)
        )
    assert abs(found.value - white_evidences(white).sum()) < 3 * found.error < 0.01
    assert reports[-1] == ("Quadrature", 1.0)


def test_posterior_beyond_the_reach_of_a_normal_prior_warns(white):
    model = jaxpta.Model(
        white, red_bins=0, priors={"SIM1_white_noise_log10_psd": Normal(-10, 0.02)}
    )
    with pytest.warns(jaxpta.ConvergenceWarning, match="SIM1_white_noise_log10_psd"):
        assert quadrature_evidence(model).error == np.inf


@pytest.mark.parametrize(
    ("common", "error", "message"),
    [
        ([jaxpta.Process("hd")], 0.03, "without cross terms"),
        ([jaxpta.Process("curn", spectrum=jaxpta.FreeSpectrum(3))], 0.03, "at most 2 free common"),
        *(([], error, "positive number") for error in (0, -0.1, np.nan, "0.1")),
    ],
)
def test_refusals(white, common, error, message):
    with pytest.raises(jaxpta.InputError, match=message):
        quadrature_evidence(jaxpta.Model(white, common), error)
