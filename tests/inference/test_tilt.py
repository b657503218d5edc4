import jax
import numpy as np
import pytest

import jaxpta
from jaxpta.inference.tilt import Tilt


def test_a_fit_predicts_new_draws_as_it_says_and_is_a_sum_over_pulsars():
    array, injection = jaxpta.simulate_array(pulsars=6, years=8, log10_A=-14, seed=1)
    model, rng = jaxpta.Model(array, [jaxpta.Process("hd", 3)], 4), np.random.default_rng(0)
    draws = np.asarray(model.parameters(injection)) + rng.normal(0, 0.3, (4000, len(model.names)))
    ratios = np.asarray(jax.jit(jax.vmap(model.split_log_likelihood))(draws)[1])
    tilt, misfit = Tilt.level(model, draws).fitted(model, draws[:2000], ratios[:2000])
    assert (ratios - tilt.total(model, draws))[2000:].std() == pytest.approx(misfit, rel=0.25)
    assert misfit < ratios.std() / 2

    terms, moved = jax.jit(tilt.terms), draws[0].copy()
    assert terms(model, moved).sum() == pytest.approx(tilt.total(model, draws)[0])
    moved[0] = -11.0  # the first pulsar's red noise
    assert np.flatnonzero(terms(model, moved) != terms(model, draws[0])).tolist() == [0]
