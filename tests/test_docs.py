"""What the docs show and claim is so."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    "data",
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


def test_the_examples_of_models_run():
    names = {"__name__": __name__.partition(".")[0]}
    for block in re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/model.md").read_text("utf-8"), re.S
    ):
        exec(block, names)
    assert np.isfinite(names["gradient"]).all()
    assert names["model"].names[-1] == "gw_log10_bend"


@pytest.mark.slow
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "notebooks/quickstart.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert names["result"].converged
