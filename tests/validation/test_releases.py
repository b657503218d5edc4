"""Public data releases, from their own files to the published figures."""

import json
from importlib.resources import files

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxpta
from benchmarks import peers
from jaxpta.cli import application
from jaxpta.inference.diagnostics import chain_error

pytestmark = pytest.mark.slow


def detect(out, *arguments):
    done = CliRunner().invoke(application(), ["detect", *map(str, arguments), "--out", str(out)])
    print(done.stdout)
    assert done.exit_code == 0
    return json.loads((out / "summary.json").read_text())


def test_the_mock_challenge_from_par_and_tim_files(shared, tmp_path):
    pytest.importorskip("pint")
    ephemeris = files(pytest.importorskip("skyfield_data")) / "data/de421.bsp"
    found = detect(tmp_path, shared / "data/mdc1_open1", "--gamma", 4.333, "--ephemeris", ephemeris)
    assert 10 ** found["log10_A"] / 5e-14 == pytest.approx(1, abs=0.15)
    assert found["ln_bf_hd_curn"] > 10
    assert (tmp_path / "noise.json").exists()


def test_the_mock_challenges_injected_residuals_as_tables(shared, tmp_path):
    residuals, positions = ["Pulsar,MJD,Residual (s),Error (us)"], ["Pulsar,RA (hms),Dec (dms)"]
    for par in sorted((shared / "data/mdc1_open1").glob("*.par")):
        values = dict(line.split()[:2] for line in par.read_text().splitlines() if " " in line)
        positions.append(f"{par.stem},{values['RAJ']},{values['DECJ']}")
        toas = np.loadtxt(par.with_suffix(".tim"), skiprows=2, usecols=(2, 3))
        delays = np.loadtxt(par.parent / "injection" / f"{par.stem}.dat")[:, 0]
        rows = zip(toas, delays, strict=True)
        residuals += [f"{par.stem},{mjd},{delay},{error}" for (mjd, error), delay in rows]
    (tables := tmp_path / "tables").mkdir()
    (tables / "residuals.csv").write_text("\n".join(residuals))
    (tables / "positions.csv").write_text("\n".join(positions))
    low, high = detect(tmp_path, tables, "--gamma", 4.333, "--scrambles", 0)["log10_A_interval"]
    print(f"90%: {10**low:.3g} to {10**high:.3g}")
    assert low < np.log10(5e-14) < high


@pytest.mark.parametrize("correlation", ["curn", "hd"])
def test_eptas_likelihood_equals_enterprises(shared, correlation):
    pytest.importorskip("enterprise_extensions")
    paths = sorted((shared / "data/epta_dr2").glob("*.feather"))
    array = jaxpta.load(paths, convention="temponest")
    model = jaxpta.Model(array, [jaxpta.Process(correlation)])
    theirs, stored = peers.enterprise_epta(paths, array.span, correlation)
    rng, differences = np.random.default_rng(0), []
    for _ in range(5):
        point = {name: stored.get(name, 3 if "gamma" in name else -14.5) for name in model.names}
        point = {name: value + rng.uniform(-0.15, 0.15) for name, value in point.items()}
        differences.append([model.log_likelihood(model.parameters(point)), theirs(point)])
    ours, others = np.transpose(differences)
    print(
        f"ln L ranges over {np.ptp(ours):.1f}, and the differences by {np.ptp(ours - others):.2g}"
    )
    assert np.ptp(ours - others) < 1e-3 < 1 < np.ptp(ours)


def test_eptas_amplitude_is_the_published_one(shared, tmp_path):
    found = detect(
        tmp_path, shared / "data/epta_dr2", "--convention", "temponest", "--gamma", "13/3"
    )
    assert abs(10 ** found["log10_A"] - 2.5e-15) < 0.7e-15


@pytest.fixture(scope="module")
def nanograv(shared):
    return jaxpta.load(shared / "data/ng15_compressed.npz")


@pytest.fixture(scope="module")
def free(nanograv):
    return jaxpta.detect(nanograv, 0, spectrum="free")


@pytest.mark.parametrize("correlation", ["curn", "hd"])
def test_nanogravs_free_spectrum_is_the_published_one(shared, free, correlation):
    """Theirs has 30 bins. Quantiles on a plateau are ill defined, so probabilities are compared."""
    assert free.converged
    published = np.load(shared / "data/ng15_free_spectrum.npz")
    grid, gaps = published[f"{correlation}_log10_rho"], []
    for index, log_density in enumerate(published[f"{correlation}_logpdf"][:8]):
        draws = np.sort(getattr(free, correlation).column(f"gw_log10_rho_{index}"), axis=None)
        draws, theirs = draws[draws > grid[0]], np.exp(log_density.astype(float)).cumsum()
        gaps.append(np.abs(np.searchsorted(draws, grid) / len(draws) - theirs / theirs[-1]).max())
    print("Largest differences between the distribution functions:", np.round(gaps, 3))
    assert max(gaps) < 0.15


def test_both_routes_to_the_binaries_agree(nanograv, free):
    direct, quick = jaxpta.fit_astro(nanograv), jaxpta.fit_astro(free)
    assert direct.converged and quick.converged
    for name, first in direct.samples.items():
        second = quick.samples[name]
        shift, error = first.mean() - second.mean(), np.hypot(*map(chain_error, (first, second)))
        print(name, direct.interval(name), quick.interval(name), direct.information(name))
        assert abs(shift) < 0.15 * first.std() + 3 * error
