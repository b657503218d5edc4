import json
from dataclasses import replace

import numpy as np
import pytest

import jaxpta
from jaxpta.cli.reading import Reading
from jaxpta.data import limits, residuals, tables
from jaxpta.data.model_file import read_model
from jaxpta.simulate.design import Design
from jaxpta.sky import unit_vectors
from jaxpta.spectra import DAY, YEAR
from tests.builders import array_of, inner_products, write_feather

NAMES = "J0030-0030", "J1909-3744"
POSITIONS = "pulsar,ra_deg,dec_deg\nJ0030-0030,7.5,-0.5\nJ1909-3744,287.25,-37.75\n"
VECTORS = unit_vectors(np.radians([7.5, 287.25]), np.radians([-0.5, -37.75]))
HEADER = "pulsar,mjd,residual_us,error_us,backend,freq_mhz"
ROWS = [
    f"{NAMES[i % 2]},{55000.25 + 37 * i},{np.sin(i):.3f},{1 + i % 3},{'AB'[i % 4 // 2]},{800 + i}"
    for i in range(80)
]


def write(folder, header=HEADER, rows=ROWS, positions=POSITIONS):
    (folder / "toas.csv").write_text("\n".join([header, *rows]), "utf-8")
    if positions:
        (folder / "where.csv").write_text(positions, "utf-8")
    return folder


def assert_is_the_table(array):
    assert array.names == NAMES
    np.testing.assert_allclose(array.positions, VECTORS, atol=1e-9)
    for first, pulsar in enumerate(array):
        i = np.arange(first, 80, 2)
        np.testing.assert_allclose(pulsar.toas, (55000.25 + 37 * i) * DAY, rtol=1e-15)
        np.testing.assert_allclose(pulsar.residuals, 1e-6 * np.sin(i).round(3))
        np.testing.assert_allclose(pulsar.errors, 1e-6 * (1 + i % 3))
        np.testing.assert_allclose(pulsar.radio_frequencies, 800 + i)
        assert "".join(pulsar.backends) == "AB" * 20


def test_a_folder_files_and_named_positions_agree(tmp_path):
    (write(tmp_path) / "README.txt").write_text("Our data.")
    assert_is_the_table(jaxpta.load(tmp_path))
    assert_is_the_table(jaxpta.load([tmp_path / "where.csv", tmp_path / "toas.csv"]))
    (tmp_path / "old.csv").write_text(POSITIONS.replace("7.5", "8"))
    with pytest.raises(jaxpta.InputError, match=r"moves J0030-0030.*--positions"):
        jaxpta.load(tmp_path)
    assert_is_the_table(jaxpta.load(tmp_path, positions=tmp_path / "where.csv"))


def test_chunks_join_up_and_keep_their_line_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_CHUNK", 7)
    assert_is_the_table(jaxpta.load(write(tmp_path, rows=[row + ",," for row in ROWS])))
    with pytest.raises(jaxpta.InputError, match=r"line 42: mjd.*'58000,5'. Use a decimal point"):
        jaxpta.load(write(tmp_path, rows=[*ROWS[:40], 'J0030-0030,"58000,5",1,1,A,800']))


def test_a_study_takes_tables_with_their_positions(tmp_path):
    (write(tmp_path) / "where.csv").rename(tmp_path / "where.list")
    (tmp_path / "noise.json").write_text(json.dumps({f"{name}_efac": 1.0 for name in NAMES}))
    array = {"data": tmp_path, "positions": tmp_path / "where.list"}
    assert Design.of({"arrays": {"own": array}, "skies": {"s": {}}}).arrays["own"].typical == 2e-6


def test_a_file_for_each_pulsar_is_known_by_its_name(tmp_path):
    for first, name in enumerate(NAMES):
        rows = [line.partition(",")[2].replace(",", " ") for line in ROWS[first::2]]
        header = "# MJD Residual (µs) error [us] backend freq (MHz)"
        (tmp_path / f"{name}_dr1.txt").write_text("\n".join([header, *rows]), "utf-8")
    (tmp_path / "positions.tsv").write_text(POSITIONS.replace(",", "\t"))
    assert_is_the_table(jaxpta.load(tmp_path))


def test_one_table_may_hold_the_positions_too(tmp_path):
    places = ["7.5,-0.5", "287.25,-37.75"]
    rows = [f"{row},{places[i % 2]}" for i, row in enumerate(ROWS)]
    assert_is_the_table(jaxpta.load(write(tmp_path, HEADER + ",ra_deg,dec_deg", rows, None)))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Residuals, by MJD\n\n" + text.replace(",", ";") + "\n;;;;;\n",
        lambda text: '"' + text.replace(",", '","').replace("\n", '"\n"') + '"',
        lambda text: text.replace(",", " ,\t").replace("\n", "  # a remark\n"),
        lambda text: text.replace("-", "\N{MINUS SIGN}").replace("J", "PSR J"),
        lambda text: text.replace(HEADER, "PSR,MJD,Residual (μs),TOA error [µs],System,Freq/MHz"),
        lambda text: text.replace("backend,freq_mhz", "Receiver/backend,Centre frequency (MHz)"),
    ],
)
def test_the_ways_that_tables_are_saved_give_the_same_values(tmp_path, change):
    (write(tmp_path) / "toas.csv").write_bytes(change("\n".join([HEADER, *ROWS])).encode())
    assert_is_the_table(jaxpta.load(tmp_path))


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("B1937+21", "294.91,21.58", "292.7,21.58"),
        ("B0000+00", "2.6,0.8", "358.6,0.8"),  # precession adds 0.64 and 0.28 degrees
        ("J1200-30", "180.1,-32.4", "180.1,-28.4"),
        ("J1713+0747ao", "258.46,7.79", "258.46,10"),
    ],
)
def test_a_position_must_be_near_what_the_name_spells(tmp_path, name, inside, outside):
    rows = [row.replace(NAMES[0], name) for row in ROWS[::2]]
    write(tmp_path, rows=rows, positions=f"pulsar,ra_deg,dec_deg\n{name},{inside}")
    assert jaxpta.load(tmp_path).names == (name,)
    write(tmp_path, rows=rows, positions=f"pulsar,ra_deg,dec_deg\n{name},{outside}")
    with pytest.raises(jaxpta.InputError, match=r"line 2.*that its name spells"):
        jaxpta.load(tmp_path)


@pytest.mark.parametrize(("old", "new"), [("freq_mhz", "nu_mhz"), ("backend", "backend_used")])
def test_a_column_that_seems_to_matter_is_not_passed_over_in_silence(tmp_path, old, new):
    with pytest.warns(UserWarning, match=rf"toas\.csv: the column '{new}' is not read"):
        jaxpta.load(write(tmp_path, HEADER.replace(old, new)))


def test_a_saved_array_does_not_hide_the_tables_beside_it(tmp_path):
    array = jaxpta.load(write(tmp_path), {f"{name}_efac": 1.0 for name in NAMES})
    jaxpta.compress(array, 2).save(tmp_path / "old.npz")
    assert_is_the_table(jaxpta.load(tmp_path))
    (tmp_path / "toas.csv").rename(tmp_path / "toas.bak")
    (tmp_path / "lone.par").touch()
    saved = jaxpta.load(tmp_path, pulsars=[NAMES[1]])
    assert (type(saved), saved.names) == (jaxpta.CompressedArray, NAMES[1:])


def test_a_model_may_name_a_pulsar_that_is_not_selected(tmp_path):
    model = read_model({"pulsars": {NAMES[0]: {"dm_bins": 3}}})
    array = Reading(pulsars=[NAMES[1]]).array([write(tmp_path)], model)
    assert array.names == NAMES[1:] and array.model is model


def test_units_come_from_the_header(tmp_path):
    header = "pulsar,mjd,residual_ms,error [ns],backend,frequency (GHz)"
    pulsar = jaxpta.load(write(tmp_path, header))[1]
    found = pulsar.residuals[0], pulsar.errors[0], pulsar.radio_frequencies[0]
    np.testing.assert_allclose(found, [0.841e-3, 2e-9, 801e3])


@pytest.mark.parametrize(
    ("header", "first", "second"),
    [
        ("PSRJ,RAJ,DECJ", "00:30:00.0,-00:30:00", "19:09:00,-37:45"),
        ("name,RA (h:m:s),Dec (d:m:s)", "0h30m0s,-0d30m0s", "19 09 00,-37°45'00"),
        ("pulsar,RA (°),Dec (°)", "7.5,-0.5", "-72.75,-37.75"),
        ("pulsar,ra_hours,dec_deg", "0.5,-0.5", "19.15,-37.75"),
        ("pulsar,ra,dec", "7.5,-0.5", "287.25,-37.75"),
        ("pulsar,ra_rad,dec_rad", "0.1308996939,-0.00872664626", "5.0134582764,-0.6588617926"),
    ],
)
def test_positions_in_any_notation(tmp_path, header, first, second):
    text = f"{header}\n{NAMES[0]},{first}\n{NAMES[1]},{second}"
    assert_is_the_table(jaxpta.load(write(tmp_path, positions=text)))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("pulsar,ra,dec", r"where\.csv has no rows"),
        (None, "need the pulsars' positions.*--positions"),
        ("pulsar,ra,dec\nJ0030-0030,0.5,-0.5\nJ1909-3744,19.15,-37.7", "line 2.*'ra' is ambiguous"),
        ("pulsar,ra_deg,dec\nJ0030-0030,7.5,-0.5\nJ1909-3744,287,-0.6", "'dec' is ambiguous"),
        (POSITIONS.replace("7.5", "07:30:00"), "line 2.*ambiguous"),
        (POSITIONS.replace("-37.75", "-97"), "line 3: dec_deg is out of range"),
        (POSITIONS.replace("-37.75", "-37:61:00"), "line 3: dec_deg must be an angle"),
        (POSITIONS.replace("3744", "374"), "J1909-3744.*nearest name is 'J1909-374'"),
        (POSITIONS + "J0030-0030,8,0", "line 4.*another position"),
        ("pulsar,ra,dec\nJ1713+0747,13:49.5,47:37.5", "line 2: ra is '13:49.5', as a spreadsheet"),
        (POSITIONS.replace("-37.75", "37.75"), "line 3: J1909-3744 is put 75.5 degrees from"),
        (POSITIONS.replace("7.5", "9.8"), "line 2: J0030-0030 is put 2.2 degrees from"),
    ],
)
def test_bad_positions_are_named(tmp_path, text, words):
    with pytest.raises(jaxpta.InputError, match=words):
        jaxpta.load(write(tmp_path, positions=text))


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("residual_us", "residual", "'residual' needs a unit"),
        ("error_us", "error_turns", "'error_turns' needs a unit"),
        ("freq_mhz", "freq", "'freq' needs a unit"),
        ("freq_mhz", "res_ns", "both 'residual_us' and 'res_ns'"),
        ("mjd", "day", "no mjd column"),
    ],
)
def test_a_bad_header_is_named(tmp_path, old, new, words):
    with pytest.raises(jaxpta.InputError, match=rf"toas\.csv.*{words}"):
        jaxpta.load(write(tmp_path, HEADER.replace(old, new)))


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("J0030-0030,58000,nan,1,A,800", "residual_us must be a number"),
        ("J0030-0030,58000,#N/A,1,A,800", "residual_us must be a number"),
        ("J0030-0030,58000,1,0,A,800", "error_us must be a positive"),
        ("J0030-0030,2458000.5,1,1,A,800", "mjd must be a Modified"),
        ("J0030-0030,58000,1,5,1,A,800", "more values than columns"),
        ("J0030-0030,58000,1", "error_us must be a number"),
        (",58000,1,1,A,800", "pulsar must be a name"),
        (ROWS[4], "Keep one"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, words):
    with pytest.raises(jaxpta.InputError, match=rf"toas\.csv, line 82.*{words}"):
        jaxpta.load(write(tmp_path, rows=[*ROWS, row]))


@pytest.mark.parametrize(
    ("backend", "words"), [("a", "both 'A' and 'a'"), ("\uff21.", "spelled both"), ("", "blank")]
)
def test_a_mistyped_backend_is_not_taken_for_another(tmp_path, backend, words):
    with pytest.raises(jaxpta.InputError, match=rf"J0030-0030.*{words}"):
        jaxpta.load(write(tmp_path, rows=[*ROWS, f"J0030-0030,58000,1,1,{backend},800"]))


def test_the_default_timing_model_removes_what_a_fit_would(tmp_path):
    noise = {f"{name}_efac": 1.0 for name in NAMES}
    pulsar = jaxpta.load(write(tmp_path), noise)[0]
    t, dispersion = pulsar.toas / YEAR - 150, (1400 / pulsar.radio_frequencies) ** 2
    fitted = t**2 + (2 + t) * np.sin(2 * np.pi * t + 1) + np.cos(4 * np.pi * t + 2)
    fitted += (pulsar.backends == "B") + dispersion * (1 + t + t**2)

    def products(delay):
        return inner_products(array_of(replace(pulsar, residuals=pulsar.residuals + 1e-6 * delay)))

    np.testing.assert_allclose(products(fitted), products(0), atol=1e-7)
    assert not np.allclose(products(t**3), products(0), atol=1e-3)


def test_sizes_are_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TOAS", 39)
    with pytest.raises(jaxpta.InputError, match="has 40 TOAs"):
        jaxpta.load(write(tmp_path))
    monkeypatch.setattr(residuals, "MAX_ROWS", 79)
    with pytest.raises(jaxpta.InputError, match="more than 79 rows"):
        jaxpta.load(tmp_path)
    with (tmp_path / "toas.csv").open("ab") as file:
        file.truncate(10**6)
    with pytest.raises(jaxpta.InputError, match=r"too large: 1\.0 MB"):
        jaxpta.load(tmp_path)


@pytest.mark.parametrize("option", ["par_units", "ephemeris", "clocks", "positions"])
def test_an_option_for_other_data_is_refused(tmp_path, option):
    data = write(tmp_path)
    if option == "positions":
        data = write_feather(jaxpta.load(data)[0], tmp_path / "a.feather")
    with pytest.raises(jaxpta.InputError, match=f"--{option.replace('_', '-')} is for"):
        jaxpta.load(data, **{option: "tcb"})
