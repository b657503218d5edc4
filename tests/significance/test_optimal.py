import numpy as np
import pytest

import jaxpta
from jaxpta.inference.whitening import Whitener
from jaxpta.significance.optimal import noise_marginalised
from tests.builders import array_of, make_pulsar, typical_values

SMALL = jaxpta.compress(
    array_of(make_pulsar(0, years=0.7), make_pulsar(1, epochs=10), *map(make_pulsar, range(2, 9))),
    6,
)
VALUES = typical_values(SMALL.names) | {"gw_log10_A": -13.2}


@pytest.mark.parametrize(("truth", "power"), [("curn", 0), ("hd", 1)])
def test_the_statistic_is_unbiased_and_its_null_has_unit_variance(truth, power):
    hd, found, binned = jaxpta.Process("hd", 4), [], []
    for seed in range(300):
        data = jaxpta.simulate_like(SMALL, VALUES, [jaxpta.Process(truth, 4)], 6, seed)
        model = jaxpta.Model(data, [hd], 6)
        theta = model.parameters(VALUES)
        found.append(jaxpta.optimal_statistic(model, theta))
        if seed < 150:
            binned.append(
                noise_marginalised(Whitener(model), SMALL.positions, np.tile(theta, (2, 2, 1)))[2]
            )
    powers, sigmas, snrs = np.array(found).T
    assert (sigmas > 0).all()
    assert abs(powers.mean() - power) < 3.5 * powers.std() / np.sqrt(300)
    _, correlation, error, expected = np.array(binned).swapaxes(0, 1)
    assert (
        np.abs(correlation.mean(0) - power * expected[0]) < 3.5 * correlation.std(0) / np.sqrt(150)
    ).all()
    if truth == "curn":
        assert snrs.std() == pytest.approx(1, abs=0.15)
        np.testing.assert_allclose(correlation.std(0), error[0], rtol=0.25)


def test_a_model_without_cross_terms_is_refused():
    model = jaxpta.Model(SMALL, [jaxpta.Process("curn", 4)], 6)
    with pytest.raises(jaxpta.InputError, match="Process"):
        jaxpta.optimal_statistic(model, model.parameters(VALUES))
