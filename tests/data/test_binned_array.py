from dataclasses import replace

import numpy as np
import pytest

import jaxpta


@pytest.fixture(scope="module")
def array():
    return jaxpta.simulate_binned(4, samples=16).array


def test_a_saved_array_loads_and_selects(array, tmp_path):
    array.save(tmp_path / "even.npz")
    loaded = jaxpta.load(tmp_path).select(["sim2", "SIM1"])
    assert (loaded.names, loaded.cadence) == (("SIM1", "SIM2"), array.cadence)
    np.testing.assert_array_equal(loaded.residuals, array.residuals[1:3])
    with pytest.raises(jaxpta.InputError, match="exists"):
        array.save(tmp_path / "even.npz")


def test_coefficients_are_those_of_sines_and_cosines(array):
    phase = 2 * np.pi * 3 * np.arange(16) / 16
    wave = replace(array, residuals=np.tile(7 + 2 * np.sin(phase) + 5 * np.cos(phase), (4, 1)))
    np.testing.assert_allclose(wave.coefficients[0], np.pad([2, 5], (4, 10)), atol=1e-14)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cadence": 7.0}, "in seconds"),
        ({"cadence": np.nan}, "in seconds"),
        ({"names": ("a", "b", "c")}, "one row for each pulsar"),
        ({"names": ("a", "b", "c", "A")}, "given twice"),
        ({"residuals": np.zeros((4, 16))}, "SIM0: all residuals are equal"),
        ({"residuals": [range(n) for n in (8, 8, 8, 9)]}, "same number"),
        ({"residuals": np.eye(4)}, "number of samples"),
        ({"residuals": np.where(np.eye(4, 16, 2), np.nan, 0)}, "SIM0, sample 2"),
    ],
)
def test_bad_input_is_named(array, change, message):
    with pytest.raises(jaxpta.InputError, match=message):
        replace(array, **change)


def test_a_bad_file_is_named(array, tmp_path):
    path, fields = tmp_path / "even.npz", {"names": array.names, "residuals": array.residuals}
    np.savez(path, **fields)
    with pytest.raises(jaxpta.InputError, match=r"even\.npz.*lacks pos, cadence"):
        jaxpta.load(path)
    np.savez(path, pos=array.positions, cadence=7, **fields)
    with pytest.raises(jaxpta.InputError, match=r"even\.npz: cadence"):
        jaxpta.load(path)
