import json
import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import jaxpta
from jaxpta.data import feather
from tests.builders import array_of, inner_products, make_pulsar, write_feather

PULSARS = [make_pulsar(index) for index in range(3)]
NOISE = {key: value for pulsar in PULSARS for key, value in pulsar.noise.items()}


def write_all(folder, embed=True):
    return [write_feather(p, folder / f"{9 - i}.feather", embed) for i, p in enumerate(PULSARS)]


def assert_is_the_array(array):
    assert array.names == tuple(pulsar.name for pulsar in PULSARS)
    np.testing.assert_allclose(array.positions, [pulsar.position for pulsar in PULSARS])
    np.testing.assert_allclose(inner_products(array), inner_products(array_of(*PULSARS)), atol=1e-9)


def test_a_folder_and_a_list_give_the_pulsars_in_order_of_name(tmp_path):
    files = write_all(tmp_path)
    (tmp_path / "._9.feather").write_bytes(b"macOS")
    assert_is_the_array(jaxpta.load(str(tmp_path)))
    assert_is_the_array(jaxpta.load(files[::-1]))
    np.testing.assert_array_equal(jaxpta.load(files[1])[0].toas, PULSARS[1].toas)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_noise_comes_from_the_folder(tmp_path, encoding):
    files = write_all(tmp_path, embed=False)
    (tmp_path / "Noise.JSON").write_text(json.dumps(NOISE), encoding=encoding)
    (tmp_path / "other.json").write_text("[1, 2]")
    assert_is_the_array(jaxpta.load(tmp_path))
    assert_is_the_array(jaxpta.load(files))


def test_dictionaries_that_disagree_are_refused_until_one_is_chosen(tmp_path):
    write_all(tmp_path)
    key = next(iter(NOISE))
    (tmp_path / "old.json").write_text(json.dumps({key: 2.0}))
    (tmp_path / "new.json").write_text(json.dumps(NOISE))
    with pytest.raises(jaxpta.InputError, match=r"9\.feather.*old\.json.*--noise"):
        jaxpta.load(tmp_path)
    assert_is_the_array(jaxpta.load(tmp_path, noise=tmp_path / "new.json"))
    assert jaxpta.load(tmp_path, noise=NOISE | {key: 2.0})[0].noise[key] == 2.0


@pytest.mark.parametrize("text", ['{"a": 1, "a": 2}', '{"a": 1', "[]"])
def test_a_broken_dictionary_is_named(tmp_path, text):
    (tmp_path / "noise.json").write_text(text)
    with pytest.raises(jaxpta.InputError, match=r"noise\.json"):
        jaxpta.load(write_all(tmp_path), noise=tmp_path / "noise.json")


def test_design_columns_are_in_numerical_order_and_flags_are_optional(tmp_path):
    design = np.random.default_rng(0).normal(size=(len(PULSARS[0].toas), 12))
    pulsar = make_pulsar(backends=("",), design=design)
    array = jaxpta.load(write_feather(pulsar, tmp_path / "a.feather", drop=["backend_flags"]))
    np.testing.assert_array_equal(array[0].design, design)
    np.testing.assert_allclose(inner_products(array), inner_products(array_of(pulsar)), atol=1e-9)


def test_compression_holds_one_pulsar_at_a_time(tmp_path, monkeypatch):
    read, alive, counts = feather.read_pulsar, weakref.WeakSet(), []

    def watched(*args):
        counts.append(len(alive))
        alive.add(pulsar := read(*args))
        return pulsar

    monkeypatch.setattr(feather, "read_pulsar", watched)
    array = jaxpta.load(write_all(tmp_path))
    assert counts == []
    jaxpta.compress(array)
    assert counts == [0, 0, 0]


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("residuals", np.nan),
        ("toaerrs", 0.0),
        ("toaerrs", -1e-6),
        ("toas", np.inf),
        ("Mmat_1", np.nan),
    ],
)
def test_a_bad_value_is_named_by_file_and_row(tmp_path, column, value):
    values = PULSARS[0].errors.copy()
    values[17] = value
    path = write_feather(PULSARS[0], tmp_path / "bad.feather", **{column: values})
    with pytest.raises(jaxpta.InputError, match=r"bad\.feather.*row 17"):
        jaxpta.compress(jaxpta.load(path))


@pytest.mark.parametrize("name", ["cut.feather", "cut.npz"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_cut_off_file_is_named(tmp_path, name, kept):
    write_feather(PULSARS[0], tmp_path / "cut.feather")
    jaxpta.compress(array_of(*PULSARS)).save(tmp_path / "cut.npz")
    whole = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(kept * len(whole))])
    with pytest.raises(jaxpta.InputError, match=f"{name}.*cut off"):
        jaxpta.load(tmp_path / name)


def test_wrong_paths_are_named(tmp_path):
    with pytest.raises(jaxpta.InputError, match="nowhere does not exist"):
        jaxpta.load(tmp_path / "nowhere")
    with pytest.raises(jaxpta.InputError, match=r"holds no \.feather"):
        jaxpta.load(tmp_path)
    with pytest.raises(jaxpta.InputError, match=r"a\.feather.*'toaerrs'"):
        jaxpta.load(write_feather(PULSARS[0], tmp_path / "a.feather", drop=["toaerrs"]))


@pytest.mark.parametrize(
    "names", [("J1857+0943", "J1857+0943"), ("B1855+09", "J1857+0943"), ("B1855+09", "B1855+09ao")]
)
def test_one_pulsar_given_twice_names_both_files(tmp_path, names):
    for file, name in zip("ab", names, strict=True):
        write_feather(make_pulsar(name=name), tmp_path / f"{file}.feather")
    with pytest.raises(jaxpta.InputError, match=r"twice.*a\.feather.*b\.feather"):
        jaxpta.load(tmp_path)


@pytest.mark.parametrize("names", [("J0737-3039A", "J0737-3039B"), ("B1821-24A", "J1824-2452B")])
def test_two_pulsars_may_share_a_position(names):
    assert array_of(*(make_pulsar(name=name) for name in names)).names == names


def test_selecting_names_the_nearest_pulsar():
    with pytest.raises(jaxpta.InputError, match=r"nearest is 'J0100\+1000'"):
        array_of(*PULSARS).select(pulsars=["J0100+100"])


def test_a_compressed_array_comes_back_whole_and_is_not_overwritten(tmp_path):
    small, path = jaxpta.compress(array_of(*PULSARS), 7), tmp_path / "small.npz"
    small.save(path)
    with pytest.raises(jaxpta.InputError, match="exists"):
        small.select(PULSARS[0].name).save(path)
    assert_is_the_array(jaxpta.load(path))
    np.testing.assert_array_equal(
        jaxpta.load(path).select([PULSARS[2].name]).basis, small.basis[2:]
    )
    with pytest.raises(jaxpta.InputError, match="already applied"):
        jaxpta.load(path, convention="temponest")


def inner_product_file(path, **changes):
    small = jaxpta.compress(array_of(*PULSARS), 45)  # more columns than TOAs: singular
    arrays = {"names": small.names, "pos": small.positions, "Tspan": small.span}
    arrays |= {"FNF": small.basis.mT @ small.basis, "freqs": small.frequencies}
    arrays["FNr"] = np.einsum("pij,pi->pj", small.basis, small.data)
    np.savez(path, **arrays | {key: change(arrays.get(key)) for key, change in changes.items()})
    return path


def test_singular_inner_products_are_read(tmp_path):
    array = jaxpta.load(inner_product_file(tmp_path / "a.npz"))
    np.testing.assert_allclose(inner_products(array), inner_products(array_of(*PULSARS)), atol=1e-6)


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("FNr", lambda a: a * np.array([[1], [np.nan], [1]]), r"J0100\+1000.*row 1"),
        ("FNF", lambda a: -a, "positive semi-definite"),
        ("FNF", lambda a: a[:2], "shapes"),
        ("FNF", lambda a: a.astype("float32"), "float64"),
        ("pos", lambda a: 2 * a, "unit vector"),
        ("freqs", lambda a: a * 1e9, "freqs"),
        ("format_version", lambda _: 99, "newer"),
    ],
)
def test_a_bad_compressed_file_is_refused(tmp_path, key, change, words):
    with pytest.raises(jaxpta.InputError, match=words):
        jaxpta.load(inner_product_file(tmp_path / "a.npz", **{key: change}))


def test_a_pulsar_checks_its_columns():
    with pytest.raises(jaxpta.InputError, match="one row for each TOA"):
        replace(PULSARS[0], errors=PULSARS[0].errors[1:])


def test_pulsars_of_other_libraries_are_taken_by_their_attributes(tmp_path):
    first, second, third = PULSARS
    theirs = SimpleNamespace(name=first.name, pos=first.position, Mmat=first.design)
    vars(theirs).update(toas=first.toas, residuals=first.residuals, toaerrs=first.errors)
    vars(theirs).update(backend_flags=first.backends, freqs=first.toas / 1e6)
    mixed = [write_feather(third, tmp_path / "a.feather"), theirs, second]
    assert_is_the_array(jaxpta.load(mixed, NOISE))
    theirs.noisedict = first.noise
    assert_is_the_array(jaxpta.load(mixed))
    np.testing.assert_array_equal(jaxpta.load(theirs)[0].radio_frequencies, theirs.freqs)
    del theirs.Mmat
    with pytest.raises(jaxpta.InputError, match="would have 'Mmat'"):
        jaxpta.load(mixed)
