from dataclasses import replace

import pytest
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from jaxpta.inference.diagnostics import Estimate
from jaxpta.pipelines import study, study_paper
from jaxpta.results.study import FACTORS
from jaxpta.running import silent
from jaxpta.simulate.design import Cell, Design


@pytest.fixture
def grid(monkeypatch):
    """The quick grid, with made-up Bayes factors. A population gains 1 on its twin, then 2."""

    def analyse(design, cell):
        value = 20 / cell.noise + (1 + cell.realisation) * (cell.kind == "population")
        return dict.fromkeys(FACTORS, Estimate(value, 0.1)) | {"problems": [], "seconds": 1.0}

    def scrambled(grid, cell, *_):
        near = [[match, 14 * match - 2, 0.1] for match in (1, 0.5, 0)]
        run = study_paper.Scrambled(cell.noise * 1e-7, 30.0, near, [[-0.1, -3, 0.1]] * 4)
        return run._asdict() | {"problems": []}

    monkeypatch.setattr(study, "analyse", analyse)
    monkeypatch.setattr(study_paper, "_scrambled", scrambled)
    monkeypatch.setattr("jaxpta.results.report.render", lambda result: "")
    return study_paper.design(full=False)


@pytest.mark.slow
def test_the_figures_and_tables_are_written(grid, tmp_path):
    assert study_paper.reproduce(grid, tmp_path, False, silent) == ()
    assert len(list(tmp_path.glob("figure-*.png"))) == 12
    tables = (tmp_path / "tables.md").read_text("utf-8")
    assert "| IPTA | ten brightest | 1.50 ± 0.50 | 1.50 ± 0.50 |" in tables
    assert "| 200.00 | 12.00 | 14.00 | -2.00 | 0.00 | 1.00 |" in tables
    assert "| 4.35 | 2.08 |" in tables
    assert jaxpta.open_result(tmp_path).table.seconds.size == 144
    with pytest.raises(jaxpta.InputError, match="exists"):
        study_paper.reproduce(grid, tmp_path, False, silent)


def test_no_figure_is_drawn_from_a_cell_that_failed(grid, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "analyse", lambda *_: {"problems": ["Stuck."], "seconds": 1.0})
    with pytest.warns(jaxpta.ConvergenceWarning):
        assert study_paper.reproduce(replace(grid, realisations=1), tmp_path, False, silent)
    assert not list(tmp_path.glob("*.*"))


def test_the_command_gives_the_cells_to_a_cluster(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(study, "analyse", lambda *_: {"problems": ["Stuck."], "seconds": 1.0})
    options = "--out", str(tmp_path), "--scheduler", cluster.scheduler_address
    assert CliRunner().invoke(application(), ["study-paper", *options]).exit_code == 3
    assert sum(worker.state.executed_count for worker in cluster.workers.values()) >= 144


@pytest.mark.slow
def test_the_scrambles_start_with_the_true_sky():
    arrays = {study_paper.MANY: {"pulsars": 4, "samples": 128}}
    grid = Design.of({"arrays": arrays, "skies": {"s": {"sources": 300}}})
    cell = Cell(study_paper.MANY, "s", "population", 0.02, 0)
    run, plain = study_paper._scrambled(grid, cell, 3, True, silent), study.analyse(grid, cell)
    (match, ln_bf, error), true = run["near"][0], plain["ln_bf_hd_curn"]
    assert match == pytest.approx(1)
    assert abs(ln_bf - true.value) < 3 * (error + true.error)
    assert max(row[0] for row in run["independent"]) < 0
