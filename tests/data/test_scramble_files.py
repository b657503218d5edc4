import numpy as np
import pytest

import jaxpta
from jaxpta.significance.independent import perturbed
from tests import oracles

ARRAY = jaxpta.simulate_binned(5, samples=8).array
SKIES = perturbed(np.zeros((3, 5, 3)), 1.0, np.random.default_rng(0))


@pytest.fixture
def path(tmp_path):
    jaxpta.write_scrambles(tmp_path / "skies.npz", SKIES, ARRAY)
    return tmp_path / "skies.npz"


def test_the_file_has_the_fields_of_enterprise_extensions(path):
    file, pairs = dict(np.load(path)), np.triu_indices(5, 1)
    np.testing.assert_allclose(np.cos(file["thetas"]), SKIES[..., 2])
    np.testing.assert_allclose(np.sin(file["thetas"]) * np.sin(file["phis"]), SKIES[..., 1])
    orfs = np.array([oracles.hellings_downs(sky)[pairs] for sky in SKIES])
    true = oracles.hellings_downs(ARRAY.positions)[pairs]
    np.testing.assert_allclose(file["orfs"], orfs)
    lengths = np.linalg.norm(orfs, axis=1) * np.linalg.norm(true)
    np.testing.assert_allclose(file["matches"], np.abs(orfs @ true) / lengths)
    with pytest.raises(jaxpta.InputError, match="exists"):
        jaxpta.write_scrambles(path, SKIES, ARRAY)


def test_names_set_the_order_and_without_them_another_order_is_noticed(path, recwarn):
    turned = jaxpta.BinnedArray(ARRAY.names[::-1], ARRAY.positions[::-1], 1e6, ARRAY.residuals)
    np.testing.assert_allclose(jaxpta.read_scrambles(path, turned), SKIES[:, ::-1])
    file = dict(np.load(path))
    np.savez(path, **{key: file[key] for key in ("matches", "orfs", "thetas", "phis")})
    np.testing.assert_allclose(jaxpta.read_scrambles(path, ARRAY), SKIES)
    assert not recwarn
    with pytest.warns(UserWarning, match="in this order"):
        jaxpta.read_scrambles(path, turned)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"thetas": np.full((3, 5), 90.0)}, "polar angles"),
        ({"thetas": np.full((3, 5), -0.5)}, "polar angles"),
        ({"phis": np.full((3, 5), np.nan)}, "radians"),
        ({"phis": np.ones((3, 4))}, "each of the 5 pulsars"),
        ({"thetas": [], "phis": []}, "no sky"),
        ({"matches": [0.1]}, "3 entries"),
        ({"names": list("abcde")}, "lacks SIM0"),
        ({"thetas": np.full((3, 5), "a")}, "Cannot read"),
    ],
)
def test_a_wrong_file_is_named(path, change, message):
    np.savez(path, **dict(np.load(path)) | change)
    with pytest.raises(jaxpta.InputError, match=message) as error:
        jaxpta.read_scrambles(path, ARRAY)
    assert "skies.npz" in str(error.value)
