"""What the docs show and claim is so."""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import numpyro
import pytest

from jaxpta.data.model_file import read_model
from jaxpta.simulate.design import Design

ROOT = Path(__file__).parents[1]
LAYERS = [
    "data",
    "astro",
    "likelihood",
    "simulate",
    "inference",
    "significance",
    "results",
    "pipelines",
    "cli",
]


def test_packages_import_only_from_rows_above():
    def row(name):
        return LAYERS.index(name) if name in LAYERS else -1

    for path in (ROOT / "jaxpta").rglob("*.py"):
        package = path.relative_to(ROOT / "jaxpta").parts[0].removesuffix(".py")
        for imported in re.findall(r"from jaxpta\.(\w+)", path.read_text()):
            assert package.startswith("__") or row(imported) <= row(package), path


def run_examples(page):
    names = {"__name__": __name__.partition(".")[0]}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S
    ):
        exec(block, names)
    return names


def test_the_examples_of_models_run():
    names = run_examples("model.md")
    assert np.isfinite(names["gradient"]).all()
    assert names["model"].names[-1] == "gw_log10_bend"


def test_the_example_of_a_model_file_is_read():
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/noise.md").read_text("utf-8"), re.S)
    model = read_model(tomllib.loads(text))
    assert model.processes("J1713+0747")["dips"][0].mjd == 57514.02
    assert model.processes("J0613-0200")["dm_bins"] == 50


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
                names = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in names, (page, path, anchor)


def test_the_examples_of_binned_data_run():
    names = run_examples("binned.md")
    assert names["own"].span == names["array"].span


def test_the_examples_of_skies_run():
    names = run_examples("skies.md")
    assert names["power"].sum() == pytest.approx(names["few"].power.sum(), rel=1e-9, abs=0)
    (text,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/skies.md").read_text("utf-8"), re.S)
    assert Design.of(tomllib.loads(text)).shape == (1, 2, 2, 4, 10)


@pytest.mark.slow
def test_the_examples_of_significance_run():
    names = run_examples("significance.md")
    assert names["p"] >= names["result"].counted("simulations", "os_snr").p_value
    assert names["skies"].exhausted


@pytest.mark.slow
def test_the_examples_of_astrophysics_run():
    names = run_examples("astro.md")
    assert names["spectra"].shape == (10, 20)
    assert names["slopes"].f0 > 0
    assert not np.allclose(names["delayed"], names["strain"], rtol=0.01, atol=0)
    traced = numpyro.handlers.trace(numpyro.handlers.seed(names["with_a_measured_merger_time"], 0))
    assert {"scores", "tau0", "strain", "simulations"} <= traced.get_trace().keys()


@pytest.mark.slow
def test_the_examples_of_samplers_run_and_nuts_finds_the_injection():
    names = run_examples("tempering.md")
    assert names["result"].converged
    amplitudes = names["draws"]["gw_log10_A"]
    assert np.quantile(amplitudes, 0.02) < -14 < np.quantile(amplitudes, 0.98)
    assert abs(np.median(amplitudes) + 14) < 0.5


@pytest.mark.slow
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "notebooks/quickstart.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["result"].converged


@pytest.mark.slow
def test_the_example_of_noise_runs():
    names = run_examples("noise-analysis.md")
    assert names["fit"].converged
    assert names["fitted"][0].noise == names["fit"].dictionary
