"""Par and tim files, made here with PINT's own simulation. Nothing may be downloaded."""

import io
import sys
from importlib.resources import files

import numpy as np
import pytest

import jaxpta
from jaxpta.cli.reading import Reading
from jaxpta.data.model_file import read_model
from jaxpta.data.pairs import pair_up
from jaxpta.spectra import DAY

pytest.importorskip("pint.toa")
KERNEL = files(pytest.importorskip("skyfield_data")) / "data" / "de421.bsp"

from astropy.config import set_temp_cache  # noqa: E402
from astropy.utils.data import import_file_to_cache  # noqa: E402
from loguru import logger  # noqa: E402
from pint import models, observatory, simulation, toa  # noqa: E402
from pint.observatory.global_clock_corrections import global_clock_correction_url_base  # noqa: E402

from jaxpta.data.timing.offline import kernel, offline  # noqa: E402
from jaxpta.data.timing.solution import backend_of  # noqa: E402

PAR = """PSRJ J1200+3000
RAJ 12:00:00 1
DECJ 30:00:00
F0 200.123456789 1
F1 -1e-15 1
PEPOCH 55500
DM 10
EPHEM DE421
CLK TT(TAI)
"""
MJDS = np.linspace(55000, 56000, 24)
DELAYS = 1e-6 * np.random.default_rng(0).normal(size=len(MJDS))


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path_factory):
    with set_temp_cache(tmp_path_factory.mktemp("cache")):
        yield


@pytest.fixture(scope="module")
def timed():
    """A model, TOAs that are late by `DELAYS`, and their tim file. The site has no clock files."""
    with offline() as notes, kernel(KERNEL, None, None, notes) as name:
        model = models.get_model(io.StringIO(PAR.replace("DE421", name)))
        radio = np.resize([800, 1400], len(MJDS)) * toa.u.MHz
        toas = toa.get_TOAs_array(
            MJDS, "axis", errors=1, freqs=radio, ephem=name, include_bipm=False, f="L"
        )
        simulation.zero_residuals(toas, model)
        toas.adjust_TOAs(DELAYS * toa.u.s)
        toas.remove_pulse_numbers()
        toas.write_TOA_file(text := io.StringIO(), include_info=False)
    return model, toas, text.getvalue()


def load(folder, par, tim, **options):
    (folder / "a.par").write_text(par)
    (folder / "a.tim").write_text(tim)
    return jaxpta.load(folder, **{"ephemeris": KERNEL} | options)[0]


def after_fit(pulsar, delays):
    design = pulsar.design / np.linalg.norm(pulsar.design, axis=0)
    return delays - design @ np.linalg.lstsq(design, delays)[0]


def assert_holds(pulsar, delays=DELAYS):
    np.testing.assert_allclose(pulsar.residuals, after_fit(pulsar, delays), atol=3e-9)


def test_files_and_objects_give_the_delays_that_were_put_in(tmp_path, timed):
    model, toas, tim = timed
    for pulsar in load(tmp_path, "\ufeff" + PAR, "\ufeff" + tim), jaxpta.load((model, toas))[0]:
        assert_holds(pulsar)
        assert (pulsar.name, pulsar.design.shape, *{*pulsar.backends}) == (
            "J1200+3000",
            (24, 4),
            "L",
        )
        np.testing.assert_allclose(pulsar.position, [-(0.75**0.5), 0, 0.5], atol=1e-9)
        np.testing.assert_allclose(pulsar.errors, 1e-6)
        np.testing.assert_allclose(pulsar.radio_frequencies[:2], [800, 1400], rtol=1.1e-4)
        assert 800 < np.ptp(pulsar.toas - MJDS * DAY) < 1000  # light crosses the Earth's orbit


def test_a_release_with_subfolders_includes_jumps_and_a_noise_file(tmp_path, timed):
    heading, *lines = timed[2].splitlines()
    for folder in "par", "tim":
        (tmp_path / folder).mkdir()
    (tmp_path / "par/J1200+3000_dr1.gls.par").write_text(PAR.replace("e-15 1", "e-15"))
    (tmp_path / "tim/late.tim").write_text("\n".join([heading, *lines[12:]]))
    text = "\n".join([heading, *lines[:6], "TIME 2e-6", *lines[6:12], "TIME -2e-6"])
    (tmp_path / "tim/J1200+3000_all.tim").write_text(text + "\nJUMP\nINCLUDE late.tim")
    (tmp_path / "stale.npz").touch()
    (tmp_path / "noise.json").write_text('{"J1200+3000_L_efac": 1.5}')
    pulsar = jaxpta.load(tmp_path, ephemeris=KERNEL)[0]
    assert_holds(pulsar, DELAYS + 2e-6 * (np.arange(24) // 6 == 1))
    assert pulsar.design.shape == (24, 5)  # with the jump, and spin-down although it is not free
    assert pulsar.noise == {"J1200+3000_L_efac": 1.5}


def test_every_value_of_a_flag_counts(tmp_path, timed):
    heading, *lines = timed[2].splitlines()
    flags = {3: "-addsat +1 -to -0.999998", 4: "-padd 2e-4 -padd 4e-4", 5: "-radd 4e-6"}
    flags |= dict.fromkeys(range(8, 12), "-j A -gis -j B -freq L") | {12: "-j B", 13: "-J A"}
    tim = "\n".join([heading, *(f"{line} {flags.get(i, '')}" for i, line in enumerate(lines))])
    par = PAR + "JUMP -j A 5e-6\nJUMP -j B 7e-6\nJUMP -FREQ L 1e-6\n"
    moved = np.zeros(24)
    moved[3:6], moved[8:12], moved[12] = [2e-6, 6e-4 / 200.123, 4e-6], 13e-6, 7e-6
    assert_holds(load(tmp_path, par, tim), DELAYS + moved)


@pytest.mark.parametrize("mark", ["EPHVER 5", "# PINT_version: 1.1", ""])
def test_the_par_file_says_whose_rules_hold(tmp_path, timed, mark):
    heading, *lines = timed[2].splitlines()
    (tmp_path / "early.tim").write_text("\n".join([heading, *lines[:12], "END"]))
    tim = "\n".join([heading, "INCLUDE early.tim", *lines[12:]])
    par = f"{mark}\n{PAR}UNITS TDB\nPLANET_SHAPIRO N\nCORRECT_TROPOSPHERE N\nNE_SW 0"
    if not mark:
        with pytest.raises(jaxpta.InputError, match=r"a\.tim, line 3.*does not say whose"):
            load(tmp_path, par, tim)
    elif "PINT" in mark:
        with pytest.warns(UserWarning, match="PINT wrote the par file"):
            assert_holds(load(tmp_path, par, tim), DELAYS[:12])
    else:
        assert_holds(load(tmp_path, par, tim))


def test_a_toa_given_twice_is_refused(tmp_path, timed):
    with pytest.raises(jaxpta.InputError, match=r"twice.*a\.tim, line 2 and.*a\.tim, line 27"):
        load(tmp_path, PAR, timed[2] * 2)
    (tmp_path / "b.tim").write_text(timed[2])
    with pytest.raises(jaxpta.InputError, match=r"b\.tim, line 2\. Its file is included twice"):
        load(tmp_path, PAR, "INCLUDE b.tim\n" * 2)


def test_a_selection_leaves_the_other_pairs_unread(tmp_path, timed):
    (tmp_path / "b.par").write_text(PAR.replace("3000", "3000ao"))
    (tmp_path / "b.tim").write_text("This would be refused.")
    with pytest.raises(jaxpta.InputError, match=r"twice.*a\.par.*b\.par.*--pulsar"):
        load(tmp_path, PAR, timed[2])
    with pytest.raises(jaxpta.InputError, match=r"nearest is 'J1200\+3000ao'"):
        jaxpta.load(tmp_path, pulsars=["J1200+3000a"])

    def opened(name):
        model = read_model({"pulsars": {name: {"dm_bins": 3}}})
        return Reading(ephemeris=KERNEL, pulsars=["j1200+3000"]).array([tmp_path], model)

    assert opened("J1200+3000ao").names == ("J1200+3000",)
    with pytest.raises(jaxpta.InputError, match="The model: No pulsar"):
        opened("J1200+3001")


@pytest.mark.parametrize("disabled", ["", "pint", "pint.toa", "pint.models"])
def test_pints_logging_is_left_as_it_was(disabled):
    heard = []
    sink = logger.add(heard.append)
    logger.disable(disabled)
    try:
        with offline():
            pass
        toa.read_toa_file(io.StringIO("MODE 0"))  # which pint.toa warns of
    finally:
        logger.enable(disabled)
        logger.remove(sink)
    assert bool(heard) == (disabled == "pint.models")


def test_the_time_scale_is_given_or_found_and_a_wrong_one_is_refused(tmp_path, timed):
    par = PAR.replace("200.123456789", str(200.123456789 * (1 - 1.550519768e-8)))
    assert_holds(load(tmp_path, par, timed[2]))
    with pytest.raises(jaxpta.InputError, match=r"a\.par does not fit.*as TDB.*--par-units"):
        load(tmp_path, par, timed[2], par_units="tdb")
    with pytest.raises(jaxpta.InputError, match="says UNITS TCB, but --par-units"):
        load(tmp_path, par + "UNITS TCB", timed[2], par_units="tdb")


def test_a_single_lost_turn_is_refused(tmp_path, timed):
    *lines, late, later = timed[2].splitlines()
    tim = "\n".join([*lines, late + " -padd 0.4", later + " -padd 0.6"])
    with pytest.raises(jaxpta.InputError, match="wrap at MJD 56000"):
        load(tmp_path, PAR + "UNITS TDB", tim)


def test_clock_files_are_asked_for_by_name_and_applied(tmp_path, timed, monkeypatch):
    site = observatory.get_observatory("axis")
    monkeypatch.setattr(site, "clock_files", ["axis2gps.clk"])
    monkeypatch.setattr(site, "clock_fmt", "tempo2")
    monkeypatch.setattr(site, "apply_gps2utc", True)
    par, names = PAR.replace("TAI", "BIPM2021"), ["axis2gps", "gps2utc", "tai2tt_bipm2021"]
    with pytest.raises(jaxpta.InputError, match=r"\.clk, ".join(names) + r"\.clk.*--clocks"):
        load(tmp_path, par, timed[2])
    (clocks := tmp_path / "clocks/inner").mkdir(parents=True)
    knots, values = np.linspace(54990, 55990, 9), np.random.default_rng(1).normal(0, 1e-6, (3, 9))
    for name, row in zip(names, values + np.array([[0], [0], [32.184]]), strict=True):
        np.savetxt(clocks / f"{name}.clk", np.transpose([knots, row]), "%.12f", header="A B")
    with pytest.warns(UserWarning, match="covers MJD 54990 to 55990. 1 TOAs"):
        pulsar = load(tmp_path, par, timed[2], clocks=clocks.parent)
    assert_holds(pulsar, DELAYS + np.interp(MJDS, knots, values.sum(0)))
    np.testing.assert_allclose(pulsar.toas, jaxpta.load(timed[:2])[0].toas, rtol=0, atol=1e-4)


def test_tempo2s_defaults_apply_to_its_par_files_unless_they_say_otherwise(tmp_path, timed):
    par = PAR + "UNITS TDB\nEPHVER 5\nPLANET_SHAPIRO N\nCORRECT_TROPOSPHERE N\n"
    more = "SOLARN0 0\nWOBBLE 3\nTNDMEvent 55000 10 -5 3\nTNGlobalEF 1\nTNBandDM -13 2 30"
    with pytest.warns(UserWarning, match="does not know the line") as caught:
        assert_holds(load(tmp_path, par + more, timed[2]))
    left_out = {str(warning.message).split("'")[1].split()[0].upper() for warning in caught}
    assert left_out == {"WOBBLE", "TNDMEVENT"}
    with offline():
        windy = models.get_model(io.StringIO(PAR + "NE_SW 4"))
        wind = windy.solar_wind_delay(timed[1]).to_value("s")
    assert wind.std() > 1e-7
    assert_holds(load(tmp_path, par, timed[2]), DELAYS - wind)


def test_tempo2s_troposphere_goes_on_below_the_horizon(tmp_path, timed):
    with offline():
        model = models.get_model(io.StringIO(PAR + "CORRECT_TROPOSPHERE Y"))
        (toas := timed[1][:]).compute_altitude(model.components["TroposphereDelay"])
    sine = np.sin(toas.table["alt"].quantity).value
    assert (sine < 0).sum() > 5
    # Niell's mapping in the tropics, of 7.7 ns at the zenith.
    delay = 7.7e-9 / (sine + 1.277e-3 / (sine + 2.915e-3 / (sine + 62.61e-3)))
    par = PAR + "UNITS TDB\nEPHVER 5\nPLANET_SHAPIRO N\nNE_SW 0"
    assert_holds(load(tmp_path, par, timed[2]), DELAYS - delay)


def test_what_pint_has_cached_needs_no_option(tmp_path, timed):
    name = "T2runtime/clock/tai2tt_bipm2021.clk"
    steps = "# A B\n54000 32.184\n55500 32.184\n55501 32.184002\n57000 32.184002\n"
    for url, text in [("index.txt", f"{name} 7 --- x\n"), (name, steps)]:
        (tmp_path / "download").write_text(text)
        import_file_to_cache(global_clock_correction_url_base + url, tmp_path / "download")
    url = "https://naif.jpl.nasa.gov/pub/naif/generic_kernels/spk/planets/de421.bsp"
    import_file_to_cache(url, KERNEL)  # the address is only the cache's key
    pulsar = load(tmp_path, PAR.replace("TAI", "BIPM2021"), timed[2], ephemeris=None)
    assert_holds(pulsar, DELAYS + 2e-6 * (MJDS > 55500))


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("par", "F0 200", "F0 two", r"PINT cannot read .*a\.par"),
        ("par", "TT(TAI)", "UTC(NIST)", r"CLK UTC\(NIST\)"),
        ("tim", " 1400.0", " high.0", r"a\.tim, line 3"),
        ("tim", "axis", "nowhere", r"a\.tim, line 2"),
        ("tim", " 1.000 ", " 0.000 ", r"a\.tim, line 2.*error must be positive"),
        ("par", "PSRJ", "#", r"a\.par does not name its pulsar"),
    ],
)
def test_bad_files_are_named(tmp_path, timed, file, old, new, words):
    texts = {"par": PAR, "tim": timed[2]}
    with pytest.raises(jaxpta.InputError, match=words):
        load(tmp_path, **texts | {file: texts[file].replace(old, new)})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"ephemeris": None}, r"asks for the ephemeris DE421.*--ephemeris"),
        ({"ephemeris": __file__}, "as a JPL ephemeris"),
        ({"clocks": __file__}, "--clocks must name a folder"),
        ({"par_units": "utc"}, "tcb or tdb"),
    ],
)
def test_bad_options_are_named(tmp_path, timed, options, words):
    with pytest.raises(jaxpta.InputError, match=words):
        load(tmp_path, PAR, timed[2], **options)


def test_without_pint_the_extra_is_named(tmp_path, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("jaxpta.data.timing")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "pint", None)
    with pytest.raises(jaxpta.InputError, match=r"jaxpta\[timing\]"):
        load(tmp_path, PAR, "")


@pytest.mark.parametrize(
    ("names", "words"),
    [
        ("a.par b.par a.tim", r"b\.par has no tim"),
        ("a.par a.tim b.tim", r"b\.tim has no par"),
        ("a_1.par a_2.par a.tim", r"Both .*a_1\.par and .*a_2\.par"),
        ("a.par a_1.tim a_2.tim", r"Both .*a_1\.tim and .*a_2\.tim"),
    ],
)
def test_files_that_do_not_pair_up_are_named(tmp_path, names, words):
    for name in names.split():
        (tmp_path / name).touch()
    with pytest.raises(jaxpta.InputError, match=words):
        pair_up(sorted(tmp_path.iterdir()))


def test_backends_follow_enterprises_rule():
    flags, found = (
        {"be": "B", "fe": "A", "f": "f", "i": "i", "sys": "s", "g": "g", "group": "G"},
        [],
    )
    while flags:
        found.append(backend_of(flags))
        flags.popitem()
    assert found == ["G", "g", "s", "i", "f", "A_B", ""]


@pytest.mark.slow
def test_enterprise_makes_the_same_pulsar(timed):
    enterprise = pytest.importorskip("enterprise.pulsar")
    with offline():
        theirs = enterprise.PintPulsar(timed[1], timed[0], planets=False)
    ours, taken = jaxpta.load(timed[:2])[0], jaxpta.load([theirs])[0]
    assert_holds(ours, taken.residuals)
    for field in "position", "toas", "errors", "design", "radio_frequencies":
        np.testing.assert_allclose(getattr(ours, field), getattr(taken, field), 1e-14, 1e-15)
    np.testing.assert_array_equal(ours.backends, taken.backends)


@pytest.mark.slow
def test_the_mock_data_challenge_gives_its_injection(shared):
    folder, misses = shared / "data/mdc1_open1", []
    with pytest.warns(UserWarning, match=r"de421\.bsp is used.*DE414"):
        array = jaxpta.load(folder, ephemeris=KERNEL)
    for pulsar in array:
        injected = np.loadtxt(folder / f"injection/{pulsar.name}.dat")[:, 0]
        misses.append(np.std(pulsar.residuals - after_fit(pulsar, injected)))
    assert len(misses) == 36
    assert np.median(misses) < 7e-9 and sorted(misses)[-3] < 2e-8 and max(misses) < 3e-7


@pytest.mark.slow
def test_a_nanograv_pair_has_the_rms_of_its_par_file(shared, tmp_path):
    folder, bipm = shared / "data/ng9_partim", observatory.bipm_default.lower()
    with pytest.raises(jaxpta.InputError, match=rf"time_gbt\.dat, gps2utc\.clk, tai2tt_{bipm}"):
        jaxpta.load(folder, ephemeris=KERNEL)
    # Clocks that correct nothing.
    rows = [f"{mjd:9.2f}{0:12.3f}{0:12.3f} 1\n" for mjd in (50000, 60000)]
    (tmp_path / "time_gbt.dat").write_text("".join(rows))
    for name, value in [("gps2utc", 0), (f"tai2tt_{bipm}", 32.184)]:
        (tmp_path / f"{name}.clk").write_text(f"# A B\n50000 {value}\n60000 {value}\n")
    pulsar = jaxpta.load(folder, ephemeris=KERNEL, clocks=tmp_path)[0]
    assert pulsar.design.shape == (712, 18)
    assert {*pulsar.backends} == {"Rcvr1_2_GUPPI", "Rcvr_800_GUPPI"}
    efac = np.where(pulsar.backends == "Rcvr_800_GUPPI", 1.179, 1.004)  # TRES is weighted by these
    rms = np.average(pulsar.residuals**2, weights=(efac * pulsar.errors) ** -2) ** 0.5
    assert rms == pytest.approx(3.67e-6, abs=1e-8)
