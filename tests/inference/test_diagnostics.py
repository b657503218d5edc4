import numpy as np
import pytest
import scipy.signal
import scipy.stats

from jaxpta.inference.diagnostics import (
    chain_error,
    effective_size,
    log_mean,
    pareto_k,
    r_hat_and_size,
    smoothed,
    tail_error,
)

RNG = np.random.default_rng(0)


def autoregressive(rho, *shape):
    return scipy.signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], RNG.normal(size=shape), axis=1)


def test_effective_size_and_error_of_an_autoregressive_chain():
    draws = autoregressive(0.8, 4, 20_000, 1)
    r_hat, size = r_hat_and_size(draws)
    assert r_hat < 1.005
    assert size == pytest.approx(80_000 / 9, rel=0.12)
    assert chain_error(draws[..., 0]) == pytest.approx(np.sqrt(9 / 80_000), rel=0.08)


def test_a_fixed_parameter_is_not_a_slow_one():
    assert effective_size(np.full((4, 300), 13 / 3)) == 1200


def test_r_hat_sees_a_shifted_a_wider_and_a_drifting_chain():
    draws = RNG.normal(size=(4, 1000, 3))
    draws[0, :, 0] += 0.6
    draws[0, :, 1] *= 2
    draws[:, :, 2] += np.linspace(0, 1, 1000)
    assert (r_hat_and_size(draws)[0] > 1.015).all()


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = scipy.stats.genpareto(shape).ppf((np.arange(400_000) + 0.5) / 400_000)
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.02)


def test_pareto_k_of_equal_weights_and_of_one_that_dwarfs_the_rest():
    assert pareto_k(np.zeros(100)) < 0
    assert pareto_k(np.append(RNG.normal(size=100), 2000)) > 1


def test_the_tail_error_covers_what_heavy_weights_miss():
    """Pareto weights of shape 0.8 have a mean of 5, which most samples fall short of."""
    samples = -0.8 * np.log(np.random.default_rng(0).random((200, 4, 500)))
    misses = np.array([log_mean(sample)[0] for sample in samples]) - np.log(5)
    plain = np.array([chain_error(log_mean(sample)[1]) for sample in samples])
    tails = np.array(list(map(tail_error, samples)))
    heavy = tails > 0
    assert heavy.mean() > 0.7
    assert np.mean(abs(misses) < 2 * plain, where=heavy) < 0.75
    assert np.mean(abs(misses) < 2 * np.hypot(plain, tails), where=heavy) > 0.9
    assert tail_error(0.3 * samples[0]) == 0


def test_smoothing_keeps_a_regular_tail_and_halves_the_harm_of_a_lucky_draw():
    """Weights of 1.8 z move a standard normal z to a mean of 1.8."""
    z = scipy.stats.norm.ppf((np.arange(4000) + 0.5) / 4000).reshape(4, -1)
    np.testing.assert_allclose(smoothed(1.8 * z), 1.8 * z, rtol=0, atol=0.2)
    lucky = 1.8 * z
    lucky[0, 0] = 8.0  # at z = -3.7, with an eighth of all the weight
    raw, smooth = (log_mean(weights)[1] for weights in (lucky, smoothed(lucky)))
    assert abs(np.mean(smooth * z) - 1.8) < abs(np.mean(raw * z) - 1.8) / 2
    np.testing.assert_array_equal(smoothed(np.zeros((4, 50))), 0)
