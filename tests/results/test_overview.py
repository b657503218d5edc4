from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from jaxpta.results.overview import Overview
from tests.builders import array_of, make_pulsar

NAME, BACKEND = r"<b>[red]$\no$", r"$\bad$"


def info(*arguments):
    return (
        CliRunner()
        .invoke(application(), ["info", *map(str, arguments)], catch_exceptions=False)
        .stdout
    )


def test_info_prints_what_was_read_and_writes_a_page_once(tmp_path):
    rows = [f"55000,3,1,{BACKEND},800", "55365,-2,2,B,1400", "55731,3,3,B,1400"]
    header = "pulsar,ra_deg,dec_deg,mjd,residual_us,error_us,backend,freq_mhz"
    (tmp_path / "a.csv").write_text("\n".join([header, *(f"{NAME},1,2,{row}" for row in rows)]))
    heading, _, row, _ = info(tmp_path, "--out", tmp_path).splitlines()
    assert heading == "1 pulsar, 3 TOAs, 2.0 yr"
    rms = 5 * np.sqrt(9 / 49 * 40 / 49)  # two values 5 apart, one with 9/49 of the weight
    assert row.split() == [NAME, "3", "2.0", "2", "800-1400", "2.000", f"{rms:.3f}", "13", "no"]
    page = (tmp_path / "overview.html").read_text("utf-8")
    assert "<b>" not in page and "&lt;b&gt;[red]" in page
    assert page.count("src=") == page.count('src="data:image/png') == 2
    with pytest.raises(jaxpta.InputError, match=r"overview\.html exists"):
        info(tmp_path, "--out", tmp_path)
    info(tmp_path, "--out", tmp_path, "--overwrite", "--mjd", 55000, 55400)
    assert "2 TOAs" in (tmp_path / "overview.html").read_text("utf-8")


def test_noise_values_that_cannot_be_used_are_explained():
    wrong = replace(make_pulsar(1), noise={"J0100+1000_430_ASP_efac": 1.0})
    overview = Overview.of(array_of(make_pulsar(), wrong))
    assert [row["White noise"] for row in overview.rows] == ["yes", "unusable"]
    assert "'L-wide_PUPPI' has TOAs but no key" in str(overview)


def test_saved_arrays_have_rows_too():
    pulsar = make_pulsar(position=[0, -(0.75**0.5), 0.5])
    place = {"Pulsar": pulsar.name, "RA/deg": "270.00", "Dec/deg": "30.00"}
    small = Overview.of(jaxpta.compress(array_of(pulsar), 7))
    assert small.rows == [place | {"Bins": "7", "White noise": "applied"}]
    residuals = [2e-6 * (-1) ** np.arange(10)]
    even = Overview.of(jaxpta.BinnedArray([pulsar.name], [pulsar.position], 604800, residuals))
    assert even.rows == [place | {"Bins": "5", "Samples": "10", "rms/us": "2.000"}]
    assert [overview.html().count("<img") for overview in (small, even)] == [1, 2]
