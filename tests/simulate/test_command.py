import numpy as np
import pytest
from pyarrow import feather
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from tests.builders import make_pulsar, write_feather


def simulate(out, *options):
    arguments = ["simulate", "--out", out, "--brightest", 3, *options]
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulated")
    simulate(folder, "--pulsars", 3, "--sky", "population", "--error-ns", 0.1, "--samples", 200)
    return folder


def assert_holds_the_sources(folder, array, signals, noise):
    sources = jaxpta.read_population(folder / "sources.csv")
    delays = jaxpta.sky_residuals(sources, array.positions, [pulsar.toas for pulsar in array])
    for pulsar, signal, row in zip(array, signals, delays, strict=True):
        left = signal - row
        left -= pulsar.design @ np.linalg.lstsq(pulsar.design, left)[0]
        assert left.std() == pytest.approx(noise, rel=0.15, abs=1e-16)
        assert signal.std() > 3e-10


def test_the_files_hold_the_catalogues_signal_and_the_stated_noise(folder):
    array = jaxpta.load(folder)
    assert_holds_the_sources(folder, array, [pulsar.residuals for pulsar in array], 1e-10)
    assert not jaxpta.compress(array).noise_problems
    assert (folder / "sky.png").read_bytes().startswith(b"\x89PNG")


def test_enterprise_opens_the_files(folder, capsys):
    enterprise = pytest.importorskip("enterprise.pulsar", reason="enterprise is not installed")
    ours = jaxpta.load(folder)[0]
    theirs = enterprise.Pulsar(ours.origin)
    assert "cannot find" not in capsys.readouterr().out
    np.testing.assert_array_equal(theirs.residuals, ours.residuals)
    np.testing.assert_array_equal(theirs.Mmat, ours.design)
    assert theirs.noisedict == ours.noise


def test_injection_keeps_the_rest_of_each_file_and_never_replaces_it(tmp_path):
    for index in range(2):
        pulsar = make_pulsar(index)
        write_feather(pulsar, tmp_path / f"{index}.feather", freqs=np.arange(len(pulsar.toas)))
    with pytest.raises(jaxpta.InputError, match="would be lost"):
        simulate(tmp_path, "--into", tmp_path, "--overwrite")
    simulate(tmp_path / "new", "--into", tmp_path, "--sky", "population")
    old, new = jaxpta.load(tmp_path), jaxpta.load(tmp_path / "new")
    signals = [b.residuals - a.residuals for a, b in zip(old, new, strict=True)]
    assert_holds_the_sources(tmp_path / "new", new, signals, 0)
    tables = [feather.read_table(a[0].origin).drop_columns("residuals") for a in (old, new)]
    assert tables[0].equals(tables[1])
    assert old[0].noise == new[0].noise


def test_a_catalogue_is_never_replaced_by_its_own_simulation(folder):
    with pytest.raises(jaxpta.InputError, match=r"sources\.csv is an input"):
        simulate(folder, "--catalogue", folder / "sources.csv", "--overwrite")


def test_old_pulsars_are_not_mixed_with_new_ones(folder):
    with pytest.raises(jaxpta.InputError, match=r"SIM2\.feather would be read"):
        simulate(folder, "--pulsars", 2, "--overwrite")


def test_a_sky_goes_into_tables_of_residuals(tmp_path):
    rows = [
        f"P/{i % 2},{10 + 90 * (i % 2)},20,{55000 + 17 * i},{i % 3},1,{800 + i % 7}"
        for i in range(200)
    ]
    header = "pulsar,ra_deg,dec_deg,mjd,residual_ns,error_ns,freq_mhz"
    (tmp_path / "toas.csv").write_text("\n".join([header, *rows]))
    with pytest.raises(jaxpta.InputError, match="would hide the data"):
        simulate(tmp_path, "--into", tmp_path)
    simulate(tmp_path / "new", "--into", tmp_path, "--sky", "population")
    old, new = jaxpta.load(tmp_path), jaxpta.load(tmp_path / "new")
    signals = [b.residuals - a.residuals for a, b in zip(old, new, strict=True)]
    assert_holds_the_sources(tmp_path / "new", new, signals, 0)
    np.testing.assert_array_equal(new["P/1"].radio_frequencies, old[1].radio_frequencies)
