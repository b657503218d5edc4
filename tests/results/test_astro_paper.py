from dataclasses import replace
from pathlib import Path

import pytest

import jaxpta
from jaxpta.pipelines import astro_paper


@pytest.fixture
def quick(monkeypatch):
    """Each fit is a stored one under the right name, and only some figures are drawn."""
    stored, calls = jaxpta.open_result(Path(__file__).parent / "stored/astro-1.nc"), []

    def fit(case, prior, seed, **options):
        calls.append(case)
        given = jaxpta.astro.case(case) if "ppta" in case else stored.case
        return replace(
            stored, case=given, settings=stored.settings | {"case": case, "prior": prior}
        )

    monkeypatch.setattr(astro_paper, "fit_astro", fit)
    monkeypatch.setattr("jaxpta.results.report.render", lambda result: "")
    monkeypatch.setattr(astro_paper, "FIGURES", [2, 9])
    return calls


@pytest.mark.slow
def test_figures_and_tables_are_written_and_a_killed_run_resumes(quick, tmp_path):
    astro_paper.reproduce(tmp_path)
    assert len(quick) == 10
    assert len(list(tmp_path.glob("figure-*.png"))) == 2
    tables = (tmp_path / "tables.md").read_text("utf-8")
    assert "| ppta17-extended | <" in tables
    assert "stand-in" in tables
    with pytest.raises(jaxpta.InputError, match="exists"):
        astro_paper.reproduce(tmp_path)
    for path in [*tmp_path.glob("*.*"), *(tmp_path / "ideal").iterdir()]:
        path.unlink()
    with pytest.raises(jaxpta.InputError, match="another analysis"):
        astro_paper.reproduce(tmp_path, seed=1)
    astro_paper.reproduce(tmp_path)
    assert quick[10:] == ["ideal"]
