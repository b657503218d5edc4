from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxpta
from tests import oracles
from tests.builders import array_of, inner_products, make_pulsar

PULSAR = make_pulsar()
COLUMNS = ("toas", "residuals", "errors", "backends", "design")


def dense_inner_products(pulsar, bins=5):
    keep = oracles.scipy.linalg.null_space(pulsar.design.T)
    weight = keep @ np.linalg.solve(keep.T @ oracles.white_covariance(pulsar) @ keep, keep.T)
    phases = 2 * np.pi * np.outer(pulsar.toas, np.arange(1, bins + 1) / np.ptp(pulsar.toas))
    fourier = 1e-6 * np.dstack([np.sin(phases), np.cos(phases)]).reshape(len(phases), -1)
    return (fourier.T @ weight @ np.column_stack([fourier, pulsar.residuals]))[None]


def with_keys(pulsar, old, new):
    return replace(pulsar, noise={k.replace(old, new): v for k, v in pulsar.noise.items()})


def rows_of(pulsar, rows):
    return replace(pulsar, **{name: getattr(pulsar, name)[rows] for name in COLUMNS})


def assert_same(array, expected):
    np.testing.assert_allclose(inner_products(array), expected, rtol=1e-7, atol=1e-7)


@pytest.mark.parametrize(
    "pulsar",
    [
        PULSAR,
        with_keys(PULSAR, "t2equad", "tnequad"),
        make_pulsar(backends=("only",)),
        make_pulsar(backends=("",)),
        make_pulsar(epochs=6),
        # Steps of 0.6 s: an epoch is measured from its first TOA, not from the last one.
        replace(PULSAR, toas=np.append(PULSAR.toas[0] + 0.6 * np.arange(9), PULSAR.toas[9:])),
    ],
    ids=["t2equad", "tnequad", "one backend", "no backend", "fewer TOAs than columns", "chain"],
)
def test_compression_equals_dense_inner_products(pulsar):
    assert_same(array_of(pulsar), dense_inner_products(pulsar))


@pytest.mark.parametrize(
    ("convention", "key"), [("enterprise", "t2equad"), ("TempoNest", "tnequad")]
)
@pytest.mark.parametrize("stated", ["equad", "t2equad", "tnequad"])
def test_the_convention_overrules_the_keys(convention, key, stated):
    array = array_of(with_keys(PULSAR, "t2equad", stated), convention=convention)
    assert_same(array, dense_inner_products(with_keys(PULSAR, "t2equad", key)))


@given(st.permutations(range(len(PULSAR.toas))))
def test_the_order_of_toas_does_not_matter(order):
    assert_same(array_of(rows_of(PULSAR, order)), dense_inner_products(PULSAR))


@given(st.lists(st.floats(-20, 20), min_size=6, max_size=6))
def test_zero_repeated_and_rescaled_design_columns_change_nothing(powers):
    design = np.column_stack([0 * PULSAR.toas, PULSAR.design, PULSAR.design[:, 1]])
    messy = replace(PULSAR, design=design * 10 ** np.array(powers))
    assert_same(array_of(messy), dense_inner_products(PULSAR))


def test_a_range_of_dates_equals_cutting_by_hand_even_if_a_backend_vanishes():
    early = PULSAR.toas < 56500 * 86400
    pulsar = replace(PULSAR, backends=np.where(early, "430_ASP", "L-wide_PUPPI"))
    ended = rows_of(make_pulsar(1), make_pulsar(1).toas < 56400 * 86400)
    selected = array_of(pulsar, ended).select(mjd=(56500, 60000))
    assert selected.names == (pulsar.name,)
    assert len(selected[pulsar.name].toas) == (~early).sum()
    assert_same(selected, dense_inner_products(rows_of(pulsar, ~early)))


def test_fewer_bins_from_a_compressed_array_equal_compressing_afresh():
    assert_same(jaxpta.compress(array_of(PULSAR), 9), dense_inner_products(PULSAR))
    with pytest.raises(jaxpta.InputError, match=r"needs 12 frequency bins.* has 9"):
        jaxpta.compress(jaxpta.compress(array_of(PULSAR), 9), 12)


def noisy_pulsar(index, truth):
    pulsar = make_pulsar(index, epochs=300, backends=("b",))
    noise = {f"{pulsar.name}_b_efac": 2.0, f"{pulsar.name}_b_log10_{truth}": -6.2}
    pulsar = replace(pulsar, noise=noise)
    scatter = np.sqrt(oracles.white_covariance(pulsar).diagonal())
    return replace(pulsar, residuals=np.random.default_rng(index).normal(0, scatter))


@pytest.mark.parametrize(
    ("truth", "stated", "advice"),
    [("tnequad", "t2equad", "temponest"), ("t2equad", "tnequad", "enterprise")],
)
def test_values_in_another_convention_than_their_keys_stop_the_analysis(truth, stated, advice):
    right = [noisy_pulsar(index, truth) for index in range(2)]
    wrong = [with_keys(pulsar, truth, stated) for pulsar in right]
    assert not any(jaxpta.compress(array_of(*right)).misfits)
    assert not any(jaxpta.compress(array_of(*wrong, convention=advice)).misfits)
    with pytest.raises(jaxpta.InputError, match=rf"J0\d00\+1000.*--convention {advice}"):
        jaxpta.detect(array_of(*wrong))
    assert all(jaxpta.compress(array_of(*wrong)).misfits)  # so no selection loses the finding
    with pytest.warns(UserWarning, match=f"--convention {advice}"):
        jaxpta.Model(array_of(*wrong))


@pytest.mark.parametrize("scale", [30.0, 1e-6])
def test_residuals_that_do_not_fit_their_errors_stop_the_analysis_after_saving_too(scale, tmp_path):
    pulsar = make_pulsar(epochs=200)
    array = array_of(replace(pulsar, residuals=scale * pulsar.residuals), make_pulsar(1))
    jaxpta.compress(array).save(tmp_path / "small.npz")
    with pytest.raises(jaxpta.InputError, match=r"J0000\+1000.*do not fit"):
        jaxpta.detect(jaxpta.load(tmp_path / "small.npz"))


def test_toas_in_days_are_refused():
    with pytest.raises(jaxpta.InputError, match="must be in seconds"):
        jaxpta.compress(array_of(replace(PULSAR, toas=PULSAR.toas / 86400)))


def test_the_epta_convention_is_found_in_the_real_data(shared):
    def white_only(pulsar):
        noise = {k: v for k, v in pulsar.noise.items() if k.endswith(("efac", "equad"))}
        return replace(pulsar, noise=noise)

    array = array_of(*map(white_only, jaxpta.load(shared / "data/epta_dr2")))
    assert "--convention temponest" in " ".join(jaxpta.compress(array).misfits)
