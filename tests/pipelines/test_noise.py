from dataclasses import replace

import numpy as np
import pytest

import jaxpta
from jaxpta.pipelines.noise import best_noise
from tests import noisy
from tests.builders import array_of

PULSAR, TRUTH = noisy.noisy_pulsar()
MODEL = np.ptp(PULSAR.toas), {"red_noise": 5}


def test_the_best_fit_is_a_peak_above_the_truth_and_compresses():
    array = array_of(PULSAR)
    best = best_noise(array, 5)
    assert best.keys() == TRUTH.keys()
    height = noisy.log_likelihood(PULSAR, best, *MODEL)
    assert height > noisy.log_likelihood(PULSAR, TRUTH, *MODEL)
    for name in best:
        for step in -0.03, 0.03:
            assert noisy.log_likelihood(PULSAR, best | {name: best[name] + step}, *MODEL) < height
    assert not jaxpta.compress(array.with_dictionary(best), 5).noise_problems


def test_the_dictionary_gives_the_same_processes_and_knows_backends_outside_the_dates():
    late = np.where(np.arange(480) < 470, PULSAR.backends, "late")
    pulsar = replace(PULSAR, backends=late, radio_frequencies=np.tile(np.arange(8, 16) * 100, 60))
    dip = {"mjd": 56000, "log10_amplitude": -7, "log10_days": 2, "index": 1}
    own = {"red_bins": 2, "dm_bins": 1, "chromatic_bins": 2, "chromatic_index": 3, "dips": [dip]}
    array = array_of(pulsar).select(mjd=(0, pulsar.toas[460] / 86400))
    modelled = array.with_model({"noise": own})
    small = jaxpta.compress(array.with_dictionary(best_noise(modelled, 5)), 5)
    assert small.processes[0] == modelled.own_noise(modelled[0])


@pytest.mark.parametrize("column", ["residuals", "errors"])
def test_microseconds_are_refused(column):
    wrong = replace(PULSAR, **{column: 1e6 * getattr(PULSAR, column)})
    with pytest.raises(jaxpta.InputError, match=r"J0000.*presses.*seconds"):
        best_noise(array_of(wrong), 5)


def test_a_prior_of_the_users_that_holds_the_fit_back_gives_a_warning():
    with pytest.warns(UserWarning, match="_efac presses on the edge of its prior, 0.5"):
        best_noise(
            array_of(PULSAR).with_model({"priors": {"efac": [0.4, 0.5], "log10_t2equad": -7}}), 5
        )
