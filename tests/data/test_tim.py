"""The lines and commands of tim files, which need no PINT."""

import pytest

import jaxpta
from jaxpta.data.tim import read_tim
from jaxpta.data.tim_lines import Toa, parse_toa


def toa(name, error=3):
    return f"{name} 1400 55000.25 {error} gbt"


def read(folder, program="tempo2", notes=None, **files):
    for name, lines in files.items():
        (folder / f"{name}.tim").write_text("\n".join(["FORMAT 1", *lines]))
    rows = read_tim(folder / "all.tim", program, [] if notes is None else notes)
    return [(row.toa.name, row.toa.error, row.toa.total("to")) for row in rows]


@pytest.mark.parametrize(
    ("command", "carried"),
    [
        ("END", []),
        ("SKIP", []),
        ("EMAX 2", []),
        ("FMIN 1500", []),
        ("TIME -1", [("y", 3, -1)]),
        ("EFAC 2", [("y", 6, 0)]),
        ("EQUAD 4", [("y", 5, 0)]),
    ],
)
def test_only_tempo2_keeps_a_command_in_its_file(tmp_path, command, carried):
    files = {"all": ["INCLUDE x.tim", "INCLUDE y.tim"], "x": [toa("x"), command], "y": [toa("y")]}
    assert read(tmp_path, **files) == [("x", 3, 0), ("y", 3, 0)]
    assert read(tmp_path, "PINT") == [("x", 3, 0), *carried]
    with pytest.raises(jaxpta.InputError, match=r"y\.tim, line 2: tempo2 and PINT.*EPHVER 5"):
        read(tmp_path, None)


def test_tempo2_does_not_hand_a_command_down_either(tmp_path):
    files = {"all": ["TIME 1", "INCLUDE x.tim", "TIME 1", toa("a")], "x": [toa("x")]}
    assert read(tmp_path, **files) == [("x", 3, 0), ("a", 3, 2)]


def test_errors_are_scaled_and_cut_in_each_programs_order(tmp_path):
    lines = ["EFAC 2", "EQUAD 4", "EMAX 10.5", toa("a"), toa("b", 4), "SIGMA 1", toa("c")]
    lines += ["EFLOOR 7", toa("d"), "ESET 8", toa("e")]
    assert [error for _, error, _ in read(tmp_path, all=lines)] == [10, 2, 7, 8]
    errors = [error for _, error, _ in read(tmp_path, "PINT")]
    assert errors[:2] == pytest.approx([52**0.5, 80**0.5])


def test_nothing_is_obeyed_inside_skip(tmp_path):
    lines = ["SKIP", "TIME 1", "INCLUDE none.tim", "END", "junk", toa("a"), "NOSKIP", toa("b")]
    assert read(tmp_path, None, all=lines) == [("b", 3, 0)]


@pytest.mark.parametrize("program", ["tempo2", None])
def test_comments_are_told_from_toas(tmp_path, program):
    comments = [mark + toa("J1") for mark in ("C", "C ", "c ", " C ", "CC ", "#", " # ", "I ")]
    comments.append("c " + toa("12"))
    names, notes = ["c062251", "sim_1", "end.ar", " CHIME", "c"], []
    found = read(tmp_path, program, notes, all=[*comments, *map(toa, names)])
    assert [name for name, *_ in found] == [name.strip() for name in names]
    assert any("starts with C" in note for note in notes) == (program is None)


def test_each_format_gives_its_fields():
    line = f" {'x' * 22} 1400.000000 55000.25 3 gbt -gis -j A -j B -to -.5 stray -last"
    assert line[41] == "."
    flags = ("j", "A"), ("j", "B"), ("to", "-.5")
    assert parse_toa(line, True) == Toa("x" * 22, 1400, (55000, 0.25), 3, "gbt", flags)
    parkes = f" {'x':24}{1400:9.3f}{55000.25:21.13f}{0.5:8.3f}{3:8.2f}{7:9}"
    assert parse_toa(parkes, False) == Toa("x", 1400, (55000, 0.25), 3, "7", (("padd", "0.5"),))
    princeton = f"1{1400:23.3f}{55000.25:20.13f}{3:9.2f}"
    assert parse_toa(princeton, False) == Toa("", 1400, (55000, 0.25), 3, "1")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("INCLUDE none.tim", r"none\.tim is not a file"),
        ("INCLUDE all.tim", "in a circle"),
        ("TIME soon", "TIME must be a number"),
        (toa("a") + " -addsat -f L", "-addsat must be a number"),
        (toa("a", -1), "error must be positive"),
        ("a 1400 55000,5 1 gbt", "MJD must be a number"),
        ("-padd 0.5", "no command"),
    ],
)
def test_a_bad_line_is_named_in_its_own_file(tmp_path, line, words):
    with pytest.raises(jaxpta.InputError, match=rf"x\.tim, line 3: .*{words}"):
        read(tmp_path, all=["INCLUDE x.tim"], x=[toa("x"), line])
