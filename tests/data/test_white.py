from dataclasses import replace

import numpy as np
import pytest

import jaxpta
from tests.builders import array_of, inner_products, make_pulsar

PULSAR = make_pulsar()
NAME = PULSAR.name


def changed(add=None, remove=()):
    noise = {
        key: value for key, value in PULSAR.noise.items() if key[len(NAME) + 1 :] not in remove
    }
    noise |= {f"{NAME}_{key}": value for key, value in (add or {}).items()}
    return array_of(replace(PULSAR, noise=noise))


@pytest.mark.parametrize(
    ("add", "remove", "words"),
    [
        (
            {"430_ASP_log10_equad": -7},
            ["430_ASP_log10_t2equad"],
            ["430_ASP_log10_equad", "--convention"],
        ),
        (
            {"430_APS_efac": 1.1},
            ["430_ASP_efac"],
            ["backend '430_ASP'", f"nearest key is '{NAME}_430_APS_efac'"],
        ),
        ({"430_GASP_log10_ecorr": -7}, [], ["'430_GASP'", "nearest backend is '430_ASP'"]),
        ({"log10_ecorr": -7}, [], ["both set ECORR", "PUPPI_log10_ecorr"]),
        ({"430_ASP_log10_tnequad": -7}, [], ["both set EQUAD"]),
        ({"dm_gp_log10_A": -13, "dm_gp_gamma": 2}, [], ["DM noise", "radio frequency"]),
        ({"band_noise_log10_A": -13}, [], ["lacks", "band_noise_log10_A"]),
        ({"430_ASP_efac": 0}, [], ["430_ASP_efac", "positive"]),
        ({"430_ASP_efac": None}, [], ["430_ASP_efac", "positive"]),
        ({"430_ASP_log10_ecorr": 1e-7}, [], ["430_ASP_log10_ecorr", "log10 of seconds"]),
        ({"430_ASP_log10_ecorr": float("nan")}, [], ["430_ASP_log10_ecorr"]),
    ],
)
def test_a_dictionary_that_cannot_be_applied_is_refused_with_the_cause(add, remove, words):
    with pytest.raises(jaxpta.InputError) as error:
        jaxpta.compress(changed(add, remove))
    for word in [NAME, *words]:
        assert word in str(error.value)


def test_no_dictionary_is_no_silent_default():
    with pytest.raises(jaxpta.InputError, match="--noise"):
        jaxpta.compress(array_of(replace(PULSAR, noise={})))


@pytest.mark.parametrize(
    "noise",
    [
        {**PULSAR.noise, f"{NAME}_red_noise_gamma": -3.2, f"{NAME}_red_noise_log10_A": -13.0},
        {**PULSAR.noise, f"{NAME}_dm_gp_components": None, NAME: 30, f"{NAME}ao_x_efac": 9},
        {key.upper(): value for key, value in PULSAR.noise.items()},
        {f" {key} ": str(value) for key, value in PULSAR.noise.items()},
    ],
    ids=["stored red noise", "idle entries", "upper case", "spaces and quoted numbers"],
)
def test_harmless_differences_change_nothing(noise):
    array = array_of(replace(PULSAR, noise=noise))
    np.testing.assert_array_equal(inner_products(array), inner_products(array_of(PULSAR)))


def test_eptas_convention_is_named(shared):
    with pytest.raises(jaxpta.InputError, match="--convention temponest"):
        jaxpta.detect(jaxpta.load(shared / "data/epta_dr2"))
