import numpy as np
import pytest

import jaxpta
from jaxpta import astro

CLEAN = "frequency_nhz,h_c,error_dex\n2,4e-15,0.1\n4.5,2e-15,0.2\n"


@pytest.mark.parametrize(
    ("name", "bins", "quadrature", "total"),
    [("ipta30", 10, 7.2, 21.9), ("ska20", 14, 35.2, 112), ("ideal", 117, 503, 4273)],
)
def test_the_simulated_detections(name, bins, quadrature, total):
    observation, _, injection = astro.case(name)
    snr = 1 / observation.errors
    assert len(snr) == bins
    np.testing.assert_allclose([np.linalg.norm(snr), snr.sum()], [quadrature, total], rtol=0.01)
    assert observation.log_likelihood(injection) > -1e-9
    louder = observation._replace(strain=observation.strain * np.e)
    assert float(louder.log_likelihood(injection)) == pytest.approx(-snr @ snr / 2)


def test_a_limit_is_one_for_no_signal_and_does_not_depend_on_how_its_curve_is_sampled():
    limit, p = astro.case("PPTA15").observation, astro.Parameters()
    assert limit.log_likelihood(p._replace(tau0=50.0, beta_tau=0.0)) == 0
    ratio = astro.characteristic_strain(limit.frequencies[0], p, None) / 6e-15
    expected = float(np.log((1 + np.exp(-0.12 / 0.26)) / (1 + np.exp((ratio - 0.12) / 0.26))))
    dense = astro.UpperLimit(limit.frequencies * np.linspace(1, 2, 9), np.full(9, 6e-15))
    np.testing.assert_allclose([limit.log_likelihood(p), dense.log_likelihood(p)], expected)


def read(tmp_path, text, span=15.0):
    (tmp_path / "own.csv").write_bytes(text.encode())
    return astro.read_observation(tmp_path / "own.csv", span)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "# frequency_nhz and h_c are ours\n" + CLEAN.replace("0.1", "0.1 # noisy"),
        CLEAN.replace(",", ";").upper(),
        CLEAN.replace(",", "\t").replace("\n", "\r\n\r\n"),
        "# " + CLEAN.replace(",", "   ") + "#7 1e-15 0.3",
        "\ufeffOur spectrum, 2026\n,,\n" + CLEAN + ",,\n",
        '"Error (dex)", Note, "Frequency (Hz)", h_c\n0.1,"a, b",2e-9,4e-15\n0.2,,4.5e-9,2e-15',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    found = read(tmp_path, text)
    expected = [[2e-9, 4.5e-9], [4e-15, 2e-15], np.log(10) * np.array([0.1, 0.2])]
    np.testing.assert_allclose(found[:3], expected)
    assert found.drop_span_yr == 15


def test_a_limit_curve_and_a_spectrum_without_the_drop(tmp_path):
    assert isinstance(read(tmp_path, "frequency_hz,h_c_limit\n6e-9,6e-15", None), astro.UpperLimit)
    assert read(tmp_path, CLEAN, 0).drop_span_yr is None
    with pytest.raises(jaxpta.InputError, match="--span"):
        read(tmp_path, CLEAN, None)
    with pytest.raises(jaxpta.InputError, match="in Hz, above 1e-11"):
        read(tmp_path, "frequency_nhz,h_c_limit\n6e-9,6e-15", None)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("nhz", "hz"), "in Hz"),
        (CLEAN.replace("frequency_nhz", "frequency"), "frequency_hz or frequency_nhz"),
        (CLEAN.replace("error_dex", "error"), "error_dex"),
        (CLEAN.replace("4e-15", "-14.4"), "like 2e-15"),
        (CLEAN.replace("0.1", "0"), "error"),
        (CLEAN.replace("0.2", ""), "line 3: error_dex"),
        (CLEAN.replace("4.5", "2"), "twice"),
        (CLEAN + CLEAN, "line 4: there are values above"),
        ("frequency_hz h_c (median) error_dex snr\n1e-8 1e-15 0.1 3", "line 2: 4 values under 5"),
        (CLEAN.replace("4.5", "#DIV/0!"), "line 3: frequency_nhz"),
        (CLEAN.replace(".", ","), "line 2.*decimal points"),
        (CLEAN.replace(",", ";").replace(".", ","), "line 2.*'0,1'"),
        (CLEAN.splitlines()[0], "1 to 5,000"),
    ],
)
def test_a_bad_table_is_named(tmp_path, text, words):
    with pytest.raises(jaxpta.InputError, match=rf"own\.csv.*{words}"):
        read(tmp_path, text)
