"""DM and chromatic noise, bins of each pulsar's own, and dips."""

from dataclasses import replace

import jax
import numpy as np
import pytest
import scipy.linalg

import jaxpta
from jaxpta.data import compression
from jaxpta.data.model_file import read_model
from jaxpta.simulate.design.arrays import RealArray
from tests import oracles
from tests.builders import array_of, make_pulsar, write_feather

DIP = {"mjd": 56500.0, "log10_amplitude": -5.7, "log10_days": 2.3, "index": 1.0}
A, B, C = "J0000+1000", "J0100+1000", "J0200+1000"
KEYS = {
    A: {"red_components": 7, "dm_gp_components": 9, "dm_gp_log10_A": -12, "dm_gp_gamma": 2},
    B: {"red_components": None, "chrom_components": 4.0, "cn_3.5_gp_gamma": 1},
    C: {"expd-1.0_a_t0": 56500, "expd-1.0_a_log10_Amp": -5.7, "expd-1.0_a_log10_tau": 2.3},
}
TOML = f"""
[noise]
red_bins = 5
[pulsars."{A}"]
red_bins = 7
dm_bins = 9
[pulsars."{B}"]
red_bins = 0
chromatic_bins = 4
chromatic_index = 3.5
[[pulsars."{C}".dips]]
mjd = 56500
log10_amplitude = -5.7
log10_days = 2.3
index = 1
[common]
bins = 3
"""
# For each pulsar: the parameters' prefix, the bins and the chromatic index.
PROCESSES = {
    A: [("red_noise", 7, 0), ("dm_gp", 9, 2)],
    B: [("chrom_gp", 4, 3.5)],
    C: [("red_noise", 5, 0)],
}


def pulsars(with_keys=True):
    found = []
    for index, name in enumerate(KEYS):
        pulsar = make_pulsar(index, years=8 - index)
        radio = np.random.default_rng(index).uniform(400, 2500, len(pulsar.toas))
        keys = {f"{name}_{key}": value for key, value in KEYS[name].items() if with_keys}
        found.append(replace(pulsar, radio_frequencies=radio, noise=pulsar.noise | keys))
    return found


def dense(members, values, temponest):
    span = np.ptp(np.concatenate([pulsar.toas for pulsar in members]))
    white, own, common, data = [], [], [], []
    for pulsar in members:
        if temponest:
            pulsar = replace(
                pulsar, noise={k.replace("t2eq", "tneq"): v for k, v in pulsar.noise.items()}
            )
        keep, ratio = scipy.linalg.null_space(pulsar.design.T), 1400 / pulsar.radio_frequencies

        def root(prefix, bins, index, pulsar=pulsar, keep=keep, ratio=ratio):
            length = np.ptp(pulsar.toas) if index else span
            phi = oracles.variances(
                values[f"{prefix}_log10_A"], values[f"{prefix}_gamma"], bins, length
            )
            scale = ratio**index * (0.0230392 if temponest and index == 2 else 1)
            return keep.T @ (scale[:, None] * oracles.fourier(pulsar.toas, bins, length) * phi**0.5)

        days = pulsar.toas / 86400 - 56500
        dip = -(10**-5.7) * np.exp(-days / 10**2.3) * ratio * (days > 0) * (pulsar.name == C)
        roots = np.hstack(
            [root(f"{pulsar.name}_{kind}", *rest) for kind, *rest in PROCESSES[pulsar.name]]
        )
        own.append(roots @ roots.T)
        common.append(root("gw", 3, 0))
        white.append(keep.T @ oracles.white_covariance(pulsar) @ keep)
        data.append(keep.T @ (pulsar.residuals - dip))
    white, own, common = (scipy.linalg.block_diag(*part) for part in (white, own, common))
    pattern = np.kron(oracles.hellings_downs(np.array([p.position for p in members])), np.eye(6))
    total, data = white + own + common @ pattern @ common.T, np.concatenate(data)
    return oracles.log_normal(data, total) - oracles.log_normal(data, white)


def model_of(array, correlation="hd"):
    return jaxpta.Model(array, [jaxpta.Process(correlation, 3)], red_bins=5)


def point(model, seed=0):
    rng = np.random.default_rng(seed)
    return {
        n: rng.uniform(1, 5) if "gamma" in n else rng.uniform(-13.5, -12.5) for n in model.names
    }


@pytest.mark.parametrize("convention", ["enterprise", "temponest"])
def test_the_likelihood_and_its_gradient_equal_the_time_domain(convention):
    members = pulsars()
    model = model_of(array_of(*members, convention=convention))
    kinds = [f"{name}_{kind}" for name in PROCESSES for kind, *_ in PROCESSES[name]]
    assert list(model.priors) == [f"{k}_{p}" for k in [*kinds, "gw"] for p in ("log10_A", "gamma")]
    values, temponest = point(model), convention == "temponest"
    value, gradient = jax.value_and_grad(model.log_likelihood)(model.parameters(values))
    assert value == pytest.approx(dense(members, values, temponest), abs=1e-4)
    for name, slope in model.named(gradient).items():
        ends = [dense(members, values | {name: values[name] + s}, temponest) for s in (1e-4, -1e-4)]
        assert slope == pytest.approx((ends[0] - ends[1]) / 2e-4, abs=1e-3)


def value_of(array):
    model = model_of(array, "curn")
    return float(model.log_likelihood(model.parameters(point(model))))


@pytest.mark.parametrize(
    "saved",
    [
        str,
        lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n"),
        lambda text: (
            "# My model\n" + text.replace("dm_bins", "DM_Bins").replace("[noise]", "[Noise]")
        ),
        lambda text: text.replace("red_bins", "red-bins").replace(A, A.lower()),
    ],
)
def test_a_model_file_gives_what_the_dictionary_does(saved, tmp_path):
    (path := tmp_path / "model.toml").write_bytes(saved(TOML).encode())
    array = array_of(*pulsars(with_keys=False)).with_model(path)
    assert value_of(array) == pytest.approx(value_of(array_of(*pulsars())), abs=1e-9)
    assert read_model(path).common == {"bins": 3}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("dm_bins", "dm_bin", "try 'dm_bins'"),
        ("dm_bins = 9", "dm_bins = 9000", f"{A}: dm_bins must be a whole number from 0 to 500"),
        ("dm_bins = 9", "dm_bins = true", "dm_bins must be"),
        ("dm_bins = 9", "dm_bins = 9\nDM_bins = 8", "twice"),
        (f'"{A}"', A, "double quotes"),
        (B, "J0100+1001", f"nearest is '{B}'"),
        ("-5.7", "2e-6", "log10_amplitude must be"),
        ("index = 1\n", "", "index must be"),
        ("[noise]", 'convention = "tempo"\n[noise]', "temponest"),
    ],
)
def test_a_model_file_that_cannot_be_meant_is_refused(old, new, words, tmp_path):
    (path := tmp_path / "model.toml").write_text(TOML.replace(old, new))
    with pytest.raises(jaxpta.InputError, match=r"model\.toml") as error:
        array_of(*pulsars()).with_model(path)
    assert words in str(error.value)


def test_processes_survive_saving_selecting_and_more_bins(tmp_path):
    array = array_of(*pulsars())
    small = jaxpta.compress(array, 12)
    small.save(tmp_path / "small.npz")
    opened = jaxpta.load(tmp_path / "small.npz")
    assert opened.processes == small.processes
    assert value_of(opened) == pytest.approx(value_of(array), abs=1e-7)
    assert opened.select([B]).processes == small.processes[1:2]


def test_blocks_of_toas_give_what_one_block_does(monkeypatch):
    whole = value_of(array_of(*pulsars()))
    monkeypatch.setattr(compression, "_BLOCK", 7)
    assert len(compression._blocks(pulsars()[0].toas)) > 10
    assert value_of(array_of(*pulsars())) == pytest.approx(whole, abs=1e-8)


def test_simulated_data_have_the_dm_noise_of_the_model():
    small = jaxpta.compress(array_of(*pulsars()), 5)
    model = model_of(small, "curn")
    values, common = point(model) | {f"{A}_dm_gp_log10_A": -11.5}, [jaxpta.Process("curn", 3)]
    phi = np.repeat(model.variances(model.space.complete(model.parameters(values)))[0], 2)
    covariance = np.eye(len(phi)) + small.basis[0] * phi @ small.basis[0].T
    data = np.array([jaxpta.simulate_like(small, values, common, 5, s).data[0] for s in range(12)])
    assert np.mean(data * np.linalg.solve(covariance, data.T).T) == pytest.approx(1, abs=0.25)


def test_a_study_takes_only_the_white_noise_of_a_release(tmp_path):
    for pulsar in pulsars():
        write_feather(pulsar, tmp_path / f"{pulsar.name}.feather", freqs=pulsar.radio_frequencies)
    small = jaxpta.compress(RealArray(tmp_path, convention="temponest")._array)
    assert small.is_plain and not small.data.any()


def test_what_cannot_apply_to_these_processes_is_refused():
    array = array_of(*pulsars())
    with pytest.raises(jaxpta.InputError, match="has no such noise"):
        jaxpta.Model(array, priors={f"{B}_dm_gp_gamma": 2})
    with pytest.raises(jaxpta.InputError, match="at most 3 free parameters"):
        jaxpta.quadrature_evidence(jaxpta.Model(array))
