import json
import math
import os
import subprocess
import sys

import pytest

import jaxpta
from tests.builders import make_pulsar, write_feather

SMALL = ["--red-bins", "3", "--common-bins", "2"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    (folder / "data").mkdir()
    for index in range(3):
        write_feather(make_pulsar(index), folder / "data" / f"{index}.feather")

    def command(*arguments):
        return subprocess.run(
            [sys.executable, "-m", "jaxpta", *arguments],
            capture_output=True,
            text=True,
            cwd=folder,
            env=os.environ | {"XDG_CACHE_HOME": str(folder / "cache")},
        )

    command.folder = folder
    return command


def test_compress_then_detect_then_refuse_to_overwrite(run):
    assert run("compress", "data", "--out", "small.npz").returncode == 0
    (run.folder / "priors.json").write_text('{"gw_log10_A": [-16, -13]}')
    options = [
        "--out",
        "run",
        *SMALL,
        "--gamma",
        "13/3",
        "--priors",
        "priors.json",
        "--scrambles",
        "5",
        "--no-upper-limit",
    ]
    done = run("detect", "small.npz", *options)
    assert done.returncode == 0, done.stderr
    assert "report.html" in done.stdout
    text = (run.folder / "run/summary.json").read_text()
    summary = json.loads(text)
    assert summary["converged"]
    assert (summary["gamma"], summary["scrambles"]["count"]) == (13 / 3, 5)
    assert summary["log10_A_interval"][0] > -16
    again = run("detect", "small.npz", *options)
    assert (again.returncode, "--overwrite" in again.stderr) == (2, True)
    assert (run.folder / "run/summary.json").read_text() == text


@pytest.mark.slow
def test_an_unconverged_run_fails_and_is_saved_as_such(run):
    done = run("detect", "data", "--out", "short", *SMALL, "--max-draws", "25", "--scrambles", "0")
    assert done.returncode == 3
    assert "did not converge" in done.stderr
    assert "Traceback" not in done.stderr
    assert json.loads((run.folder / "short/summary.json").read_text())["converged"] is False


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["missing"], "missing does not exist"), (["data", "--gamma", "steep"], "--gamma")],
)
def test_bad_input_gives_a_message_and_writes_nothing(run, arguments, words):
    done = run("detect", *arguments, "--out", "never")
    assert done.returncode == 2
    assert words in done.stderr
    assert "Traceback" not in done.stderr
    assert not (run.folder / "never").exists()


@pytest.mark.slow
def test_tempering_timing_data_agrees_with_the_fast_method_and_tidies_up(run):
    summaries = []
    for method in ("fast", "tempering"):
        done = run(
            "detect", "data", "--out", method, *SMALL, "--method", method, "--scrambles", "5"
        )
        assert done.returncode == 0, done.stderr
        summaries.append(json.loads((run.folder / method / "summary.json").read_text()))
    assert summaries[1]["settings"]["method"] == "tempering"
    assert len(list((run.folder / "tempering").iterdir())) == 3
    for key in ("ln_evidence_noise", "ln_evidence_curn", "ln_evidence_hd"):
        error = math.hypot(*(summary[f"{key}_error"] for summary in summaries))
        assert abs(summaries[0][key] - summaries[1][key]) < 3 * error


@pytest.mark.slow
def test_a_simulated_binned_array_uses_all_its_bins(run):
    chosen = ["--pulsar", "J0437-4715", "--pulsar", "J1939+2134"]
    done = run("detect", "--simulate", "ipta", *chosen, "--out", "ipta", "--scrambles", "0")
    assert done.returncode == 0, done.stderr
    summary = json.loads((run.folder / "ipta/summary.json").read_text())
    assert (summary["pulsars"], summary["settings"]["common_bins"]) == (2, 256)


def test_help_lists_the_commands_and_imports_none_of_them():
    command = [sys.executable, "-X", "importtime", "-m", "jaxpta", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "astro-paper" in done.stdout
    assert "jaxpta.errors" in done.stderr
    assert not any(name in done.stderr for name in ("jaxpta.data", "scipy.stats", "xarray"))
    assert all(getattr(jaxpta, name) for name in jaxpta.__all__)
