"""The notebooks run as they stand, and their results bear out their prose.

A slow test leaves its executed notebook in its temporary folder.
"""

import ast
import os
import re
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin

ROOT = Path(__file__).parents[1]
FOLDER = ROOT / "notebooks"
FIGURES = {"binaries": 4, "own-model": 2, "quickstart": 4, "release": 5, "scrambles": 2, "skies": 4}
MACHINE_PATH = re.compile(
    r"(?<![\w.])/(home|Users|root|tmp|var|opt|usr|work)/|site-packages|\b[A-Z]:\\"
)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs]


def printed(notebook):
    return "".join(
        output.get("text") or output.get("data", {}).get("text/plain", "")
        for output in outputs(notebook)
    )


def check_outputs(name, notebook):
    counts = [cell.execution_count for cell in code_cells(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "run it once, from top to bottom"
    shown = outputs(notebook)
    assert not [o for o in shown if o.output_type == "error" or o.get("name") == "stderr"]
    assert sum("image/png" in output.get("data", {}) for output in shown) == FIGURES[name]
    assert not MACHINE_PATH.search(printed(notebook))
    assert not re.search(r"\r|Converged: False|Divergences: [1-9]", printed(notebook))


@pytest.mark.parametrize("name", sorted(FIGURES.keys() | {p.stem for p in FOLDER.glob("*.ipynb")}))
def test_a_stored_notebook_has_been_run_and_is_clean(name):
    path = FOLDER / f"{name}.ipynb"
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    check_outputs(name, notebook)
    assert not MACHINE_PATH.search("\n".join(cell.source for cell in notebook.cells))
    assert "SIMULATED" not in printed(notebook)
    assert path.stat().st_size < 600_000


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Executes a notebook, and returns its text and the values of expressions at its end."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    # On a CPU, the sweep takes its small count.
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    # tqdm warns in any kernel without ipywidgets, which only the `notebooks` extra installs.
    monkeypatch.setenv("PYTHONWARNINGS", "ignore:IProgress not found")
    monkeypatch.delenv("RELEASE_FOLDER", raising=False)

    def execute(name, **expressions):
        notebook = nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)
        pairs = ", ".join(f"{k!r}: np.asarray({v}).tolist()" for k, v in expressions.items())
        notebook.cells.append(nbformat.v4.new_code_cell(f"import numpy as np\nprint({{{pairs}}})"))
        client = NotebookClient(notebook, timeout=1200, record_timing=False, coalesce_streams=True)
        try:
            client.execute(cwd=tmp_path)
        finally:
            last = notebook.cells.pop()
            nbformat.write(notebook, tmp_path / f"{name}.ipynb")
        check_outputs(name, notebook)
        return SimpleNamespace(text=printed(notebook), **ast.literal_eval(last.outputs[0].text))

    return execute


@pytest.mark.slow
def test_quickstart_finds_the_background_and_not_the_control(run, tmp_path):
    found = run(
        "quickstart",
        converged="[result.converged, control.converged]",
        ln_bf="[result.ln_bf_hd_curn.value, control.ln_bf_hd_curn.value]",
        common="control.ln_bf_curn_noise.value",
        p_value="result.significance.p_value",
        interval="[low, high]",
    )
    assert all(found.converged)
    assert found.ln_bf[0] > 3 and found.ln_bf[1] < 0
    assert found.common > 10
    assert found.p_value < 0.02
    assert found.interval[0] < -14.4 < found.interval[1]
    assert (tmp_path / "results/quickstart/report.html").exists()


@pytest.mark.slow
def test_scrambles_names_its_device_and_reaches_the_tail(run):
    found = run(
        "scrambles",
        converged="result.converged",
        ln_bf="skies.ln_bf",
        match="skies.cross_match",
        p_values="[p_values[-1], result.significance.p_value]",
    )
    assert found.converged
    assert "Device: cpu" in found.text
    assert len(found.ln_bf) == 2000
    assert found.p_values[0] == pytest.approx(found.p_values[1])
    assert found.p_values[0] < 0.01
    assert np.corrcoef(found.ln_bf, found.match)[0, 1] > 0.1


@pytest.mark.slow
def test_skies_finds_a_population_as_detectable_as_its_twin(run):
    found = run(
        "skies",
        converged="study.converged",
        gains="[study.gain('ten', 'full', n) for n in ['ln_bf_hd_noise', 'ln_bf_hd_curn']]",
        ln_bf="study.table['ln_bf_hd_noise'].mean()",
        peaks="[sky.max() / sky.mean() for sky in [*emitted.values(), seen['Population']]]",
        drawn="population.characteristic_strain(edges)",
        mean="astro.circular_strain(centres, parameters)",
    )
    assert found.converged
    assert found.ln_bf > 5
    assert all(abs(gain) < 2 * error for gain, error in found.gains)
    assert found.peaks[0] > 3 * max(found.peaks[1:])
    ratios = np.divide(found.drawn, found.mean)
    assert np.median(ratios[:3]) == pytest.approx(1, abs=0.25)
    assert np.median(ratios[50:]) < 0.7


@pytest.mark.slow
def test_binaries_has_true_gradients_and_learns_the_eccentricity(run):
    found = run(
        "binaries",
        converged="fit.converged",
        slopes="[slopes.tau0, difference]",
        e0="fit.interval('e0')",
        e0_bits="bits['e0']",
        bits="list(bits.values())",
    )
    assert found.converged
    np.testing.assert_allclose(*found.slopes, rtol=1e-4)
    assert 0.3 < found.e0[1] < 0.9 < found.e0[2]
    assert len(found.bits) == 18
    assert np.median(found.bits) < 0.1 < 0.3 < found.e0_bits


RELEASE = {
    "converged": "result.converged",
    "names": "array.names",
    "log10_A": "result.interval('gw_log10_A')",
    "snr": "result.os_snr.value",
}


@pytest.mark.slow
def test_release_reads_real_data(run, shared, monkeypatch):
    monkeypatch.setenv("RELEASE_FOLDER", str(shared / "data/ng15"))
    found = run("release", **RELEASE)
    assert found.converged
    assert "Real data" in found.text and "SIMULATED" not in found.text
    assert len(found.names) == 36
    assert -15 < found.log10_A[0] < -14
    assert 1 < found.snr < 4


@pytest.mark.slow
def test_release_says_so_when_it_simulates(run):
    found = run("release", **RELEASE)
    assert found.converged
    assert "SIMULATED" in found.text and "Real data" not in found.text
    assert found.log10_A[0] == pytest.approx(-14.5, abs=0.2)


@pytest.mark.slow
def test_own_model_gets_one_posterior_from_both_samplers(run):
    found = run(
        "own-model",
        draws="[[d[name] for name in model.names] for d in (from_numpyro, from_blackjax)]",
        truth="model.parameters(truth)",
    )
    assert found.text.count("Divergences: 0") == 2
    for *both, truth in zip(*np.array(found.draws), found.truth, strict=True):
        for chains in both:
            assert split_gelman_rubin(chains) < 1.01
            assert effective_sample_size(chains) > 400
            assert np.quantile(chains, 0.01) < truth < np.quantile(chains, 0.99)
        error = np.sqrt(sum(chains.var() / effective_sample_size(chains) for chains in both))
        assert abs(both[0].mean() - both[1].mean()) < 4 * error
