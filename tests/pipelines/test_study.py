import json

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from jaxpta.pipelines import study
from jaxpta.simulate.design import Cell, Design
from tests.builders import make_pulsar, write_feather

CONFIG = """
realisations = 2
noise = [0.02, 30]

[arrays.four]
pulsars = 4
samples = 128

[skies."<b>$_$"]
sources = 300
"""


def run(*arguments):
    return CliRunner().invoke(application(), list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "study.toml").write_text(CONFIG)
    assert run("study", folder / "study.toml", "--out", folder).exit_code == 0
    return folder


def test_a_cell_equals_quadrature_on_its_data(folder):
    table, design = jaxpta.open_result(folder).table, Design.of(folder / "study.toml")
    cell = Cell("four", "<b>$_$", "population", 0.02, 1)
    found, data = table.sel(cell._asdict()), design.data(cell)
    noise, curn = (
        jaxpta.quadrature_evidence(jaxpta.Model(data, common), 0.1)
        for common in ([], [jaxpta.Process("curn")])
    )
    error = np.linalg.norm([found.ln_bf_curn_noise_error, noise.error, curn.error])
    assert curn.value - noise.value > 3
    assert abs(found.ln_bf_curn_noise - (curn.value - noise.value)) < 3 * error
    assert np.abs(table.ln_bf_hd_noise.sel(noise=30)).max() < 1
    np.testing.assert_allclose(table.ln_bf_hd_noise, table.ln_bf_hd_curn + table.ln_bf_curn_noise)
    np.testing.assert_allclose(table.toa_error.squeeze(), [2e-9, 3e-6])


def test_the_result_is_whole_and_names_stay_text(folder):
    result = jaxpta.open_result(folder)
    assert result.summary() == json.loads((folder / "summary.json").read_text())
    page = (folder / "report.html").read_text("utf-8")
    assert page.count("<img") == 3
    assert "<b>" not in page
    paired = result.table.ln_bf_hd_curn.values[0, 0]
    assert result.gain(*result.pairs[0]).value == pytest.approx(paired[0].mean() - paired[1].mean())


def test_a_cluster_gives_the_numbers_of_one_machine(folder, cluster, tmp_path):
    (tmp_path / "one.toml").write_text(CONFIG.replace("realisations = 2", "realisations = 1"))
    options = "--out", tmp_path, "--scheduler", cluster.scheduler_address
    assert run("study", tmp_path / "one.toml", *options).exit_code == 0
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 4
    found, expected = (jaxpta.open_result(path).table.ln_bf_hd_noise for path in (tmp_path, folder))
    np.testing.assert_allclose(found, expected.sel(realisation=[0]), rtol=1e-9)


def test_a_killed_study_ends_with_the_numbers_of_an_unbroken_one(folder, tmp_path, monkeypatch):
    def kill(stage, fraction):
        if fraction > 0.2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        jaxpta.run_study(folder / "study.toml", tmp_path, kill)
    kept, calls, analyse = len(list(tmp_path.iterdir())), [], study.analyse
    next(tmp_path.iterdir()).write_text("")  # as a crash of the machine may leave it
    monkeypatch.setattr(study, "analyse", lambda *cell: calls.append(cell) or analyse(*cell))
    resumed = jaxpta.run_study(folder / "study.toml", tmp_path)
    assert kept >= 2
    assert len(calls) == 9 - kept
    unbroken = jaxpta.open_result(folder).table
    assert resumed.table.drop_vars("seconds").identical(unbroken.drop_vars("seconds"))


def small(array=(), sky=(), **changes):
    tables = {
        "arrays": {"a": dict(array) or {"pulsars": 4, "samples": 128}},
        "skies": {"s": dict(sky)},
    }
    return {"realisations": 1} | tables | changes


def test_a_cell_that_did_not_converge_has_no_value_and_is_tried_again(tmp_path):
    with pytest.warns(jaxpta.ConvergenceWarning, match="kind isotropic, noise 1.0"):
        short = jaxpta.run_study(small(max_draws=25), tmp_path)
    assert short.table.ln_bf_hd_curn.isnull().all()
    short.save(tmp_path / "short")
    assert "NOT CONVERGED" in str(jaxpta.open_result(tmp_path / "short"))
    assert jaxpta.run_study(small(), tmp_path).converged


def test_a_cells_key_follows_what_it_depends_on(tmp_path):
    def key(config):
        return Design.of(config).key(Cell("a", "s", "population", 1.0, 0))

    assert key(small()) == key(small(realisations=5, noise=[1, 2], max_draws=99))
    changed = [small(), small(seed=1), small(error=0.1), small(sky={"thin": 2})]
    changed += [small(sky={"parameters": {"tau0": 1}}), small({"pulsars": 4, "error_ns": 50})]
    keys = list(map(key, changed))
    for mass in ("1e9", "2e9"):
        (tmp_path / "own.csv").write_text(f"chirp_mass_msun,redshift,frequency_hz\n{mass},1,1e-8")
        keys.append(key(small(sky={"catalogue": tmp_path / "own.csv"})))
    assert len(set(keys)) == len(keys)


def test_enough_binaries_are_drawn_for_the_brightest():
    design = Design.of(small(sky={"brightest": 3000, "thin": 10}))
    assert len(design.population(design.cells[0])) == 3000


def test_a_users_own_arrays(tmp_path):
    (tmp_path / "own.csv").write_text("Name;RA (deg);Dec (deg);Error (ns)\nA;90;0;50\nB;0;90;800\n")
    for index in range(2):
        write_feather(make_pulsar(index, epochs=90), tmp_path / f"{index}.feather")
    cell = Cell("a", "s", "population", 1000.0, 0)
    even = Design.of(small({"table": tmp_path / "own.csv"})).data(cell)
    np.testing.assert_allclose(even.positions, [[0, 1, 0], [0, 0, 1]], atol=1e-12)
    np.testing.assert_allclose(even.residuals.std(1), [5e-5, 8e-4], rtol=0.1)
    design = Design.of(small({"data": tmp_path}))
    real, loud = design.data(cell), design.data(cell._replace(noise=0.001))
    np.testing.assert_allclose(1000 * real.basis, jaxpta.compress(jaxpta.load(tmp_path)).basis)
    assert real.data.std() == pytest.approx(1, abs=0.2)
    assert loud.data.std() > 10


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("realisations", "realisation", "nearest is 'realisations'"),
        ("= 2", "= 2.5", "realisations must be a whole number"),
        ("= 2", "= 999999", "number of cells"),
        ("30]", "'30']", "noise must be a number"),
        ("pulsars = 4", "pulsars = 1", r"\[arrays.four\]: The number of pulsars"),
        ("pulsars = 4", "", "give pulsars"),
        ("sources = 300", "parameters = {tau = 1}", "nearest is 'tau0'"),
        ("sources = 300", "sources = ", "line 10"),
    ],
)
def test_a_bad_design_is_named(old, new, words, tmp_path):
    (tmp_path / "own.toml").write_text(CONFIG.replace(old, new))
    with pytest.raises(jaxpta.InputError, match=f"own.toml.*{words}"):
        jaxpta.run_study(tmp_path / "own.toml")


def test_a_design_as_people_type_it(tmp_path, folder):
    typed = CONFIG.replace("realis", "Realiz").replace("[arr", "[Arr").replace("\n", "\r\n")
    (tmp_path / "own.toml").write_bytes(typed.encode("utf-8-sig"))
    ours, clean = Design.of(tmp_path / "own.toml"), Design.of(folder / "study.toml")
    assert list(map(ours.key, ours.cells)) == list(map(clean.key, clean.cells))
