from dataclasses import replace

import jax
import numpy as np
import pytest

import jaxpta
from jaxpta.likelihood.noise import noise_likelihood
from jaxpta.likelihood.noise_model import NoiseModel, chosen_priors
from jaxpta.likelihood.skeleton import TOLERANCE, skeleton
from jaxpta.spectra import DAY
from tests import noisy
from tests.builders import array_of

CHANNELS = np.tile(np.linspace(700, 1800, 8), 20)


def model_of(pulsar, ecorr=True, **tables):
    return NoiseModel.of(array_of(pulsar).with_model(tables), 0, 5, ecorr)


@pytest.mark.parametrize("decades", [0, 0.01, 1, 4])
def test_a_few_toas_give_all_the_weights(decades):
    errors = 1e-7 * 10 ** np.random.default_rng(0).uniform(0, decades, 3000)
    nodes, matrix = skeleton(errors)
    equads = np.geomspace(1e-11, 1e-1, 77)[:, None]
    relative = (1 / (nodes**2 + equads**2)) @ matrix * (errors**2 + equads**2) - 1
    assert np.linalg.norm(relative, axis=1).max() < 1.1 * TOLERANCE
    assert len(nodes) <= 3 + 9 * decades


@pytest.mark.parametrize("convention", ["enterprise", "temponest"])
def test_the_likelihood_is_that_of_the_time_domain(convention):
    pulsar, _ = noisy.noisy_pulsar(epochs=20, radio_frequencies=CHANNELS)
    pulsar = pulsar.select(np.random.default_rng(0).permutation(160)[:100])
    design = np.column_stack([pulsar.design * [1e-14, 1, 1e12, 1], pulsar.design[:, 1], [0] * 100])
    dip = {"mjd": 56000, "log10_amplitude": -5.5, "log10_days": 2, "index": 1}
    own = {"dm_bins": 4, "chromatic_bins": 3, "chromatic_index": 3.5, "dips": [dip]}
    model = model_of(pulsar, convention=convention, noise=own)
    days = pulsar.toas / DAY - 56000
    early = 10**-5.5 * np.exp(-days / 100) * (days >= 0) * 1400 / pulsar.radio_frequencies
    awkward = replace(pulsar, design=design, residuals=pulsar.residuals - early)
    likelihood = noise_likelihood(model, awkward)

    ranges = {"efac": (0.7, 2), "gamma": (0, 6), "A": (-14.5, -12)}
    edges = np.array([ranges.get(name.split("_")[-1], (-7.5, -5.5)) for name in model.defaults])
    points = np.random.default_rng(1).uniform(*edges.T, (6, len(edges)))
    scale = np.sqrt(12) * np.pi / (1400**2 * 2.41e-4) if convention == "temponest" else 1
    rest = np.ptp(pulsar.toas), {"red_noise": 5, "dm_gp": 4, "cn_3.5_gp": 3}, scale
    dense = [noisy.log_likelihood(pulsar, model.dictionary(x), *rest) for x in points]
    compiled = jax.jit(type(likelihood).__call__)
    assert np.ptp(dense) > 30
    assert np.ptp(np.array([compiled(likelihood, x) for x in points]) - dense) < TOLERANCE


def test_ecorr_is_for_backends_with_an_epoch_of_several_toas():
    pulsar, _ = noisy.noisy_pulsar(backends=("", "a"), epochs=20, name="P")
    pulsar = pulsar.select((pulsar.backends == "a") | (np.arange(160) % 8 == 0))
    white = ["P__efac", "P__log10_t2equad", "P_a_efac", "P_a_log10_t2equad"]
    assert list(model_of(pulsar).defaults)[:-2] == [*white, "P_a_log10_ecorr"]
    assert list(model_of(pulsar, ecorr=False).defaults)[:-2] == white
    assert "P_efac" in model_of(pulsar.select(pulsar.backends == "")).defaults


def test_dm_noise_is_added_only_where_it_can_be_measured_and_nothing_else_is_said():
    pulsar, _ = noisy.noisy_pulsar(epochs=20, radio_frequencies=CHANNELS, name="P")
    assert model_of(pulsar).added_dm
    assert model_of(pulsar).spectra["dm_gp"].bins == 30
    dmx = np.repeat(np.eye(20), 8, axis=0) / CHANNELS[:, None] ** 2
    without = [
        model_of(pulsar, noise={"dm_bins": 0}),
        model_of(replace(pulsar, noise={"P_dm_gp_components": None})),
        model_of(replace(pulsar, design=np.hstack([pulsar.design, dmx]))),
        model_of(replace(pulsar, radio_frequencies=None)),
        model_of(replace(pulsar, radio_frequencies=1400 + CHANNELS / 1e4)),
    ]
    assert [list(model.spectra) for model in without] == [["red_noise"]] * 5


def test_priors_are_by_name_or_family_and_mistakes_are_refused():
    model = model_of(noisy.noisy_pulsar(backends=("a", "b"), epochs=20, name="P")[0])
    from_file = {"gw_gamma": 4, "Q_a_efac": 2, "efac": (0.5, 2), "P_b_efac": 3}
    priors = model.space(chosen_priors([model], from_file, {"P_b_efac": 1})).prior.unstack()
    assert (priors[0], priors[3]) == ((0.5, 2), (1,))
    for wrong in ({"P_c_efac": 1}, {}), ({"efca": 1}, {}), ({}, {"Q_a_efac": 1}):
        with pytest.raises(jaxpta.InputError, match="The nearest is"):
            chosen_priors([model], *wrong)
    for family, prior in ("efac", (0, 2)), ("log10_ecorr", (1, 2)):
        with pytest.raises(jaxpta.InputError, match=f"P_a_{family}"):
            model.space({family: prior})
