"""Whole jobs by command and in Python: `python -m benchmarks.jobs [JOB...] [--cold] [--seed N]`.

A cold command has an empty compilation cache, and a warm one the cache that the first left. In
Python, the first call of a new process is cold and the second warm; neither writes a report.
`--cold` times the cold command alone, and `--seed` gives other simulated data.

A search's baseline is one dense Cholesky factorisation for each likelihood of its sweep, which is
the floor under the same reweighting with a conventional likelihood.
"""

import argparse
import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import jaxpta
from benchmarks.harness import DATA, dense_cholesky_seconds, ratio, show, write_simulation

PYTHON = """
import json, time
import jaxpta
seconds = []
for _ in range(2):
    start = time.perf_counter()
    {call}
    seconds.append(time.perf_counter() - start)
print(json.dumps(seconds))
"""
STUDY = "realisations = 4\n[arrays.twenty]\npulsars = 20\n[skies.full]\n"


class Job(NamedTuple):
    """Both run in a folder that holds `study.toml`, the public data, and what `simulated` makes."""

    command: str
    call: str
    simulated: dict | None = None


def search(pulsars=20, bins=14, log10_A=-14.6, scrambles=1000) -> Job:
    red = max(30, bins)
    return Job(
        f"detect simulated --common-bins {bins} --red-bins {red} --scrambles {scrambles}",
        f"jaxpta.detect(jaxpta.load('simulated'), {scrambles}, common_bins={bins}, red_bins={red})",
        {"pulsars": pulsars, "log10_A": log10_A},
    )


RELEASE, PULSAR = "data/ng15_compressed.npz", "J2322+2057"
JOBS = {
    "info": Job("info data/ng15", "list(jaxpta.load('data/ng15'))"),
    "compress": Job("compress data/ng15", "jaxpta.compress(jaxpta.load('data/ng15'))"),
    "noise": Job(
        f"noise data/ng15 --pulsar {PULSAR}",
        f"jaxpta.fit_noise(jaxpta.load('data/ng15', pulsars=['{PULSAR}']))",
    ),
    "release": Job(f"detect {RELEASE}", f"jaxpta.detect(jaxpta.load('{RELEASE}'))"),
    **{f"{count}-pulsars": search(pulsars=count) for count in (5, 20, 67, 200)},
    **{f"{count}-bins": search(bins=count) for count in (5, 60)},
    "weak": search(log10_A=-16),
    "200-weak": search(pulsars=200, log10_A=-16),
    "loud": search(log10_A=-13.5),
    **{f"{count}-scrambles": search(scrambles=count) for count in (100, 100_000)},
    "significance": Job(
        "significance stored",
        "jaxpta.null_distribution(jaxpta.open_result('stored'))",
        {"pulsars": 20},
    ),
    "astro": Job("astro ipta30", "jaxpta.fit_astro('ipta30')"),
    "simulate": Job(
        "simulate --sky population --into simulated",
        "sky = jaxpta.draw_population(jaxpta.astro.Parameters()); "
        "jaxpta.inject(jaxpta.load('simulated'), sky)",
        {"pulsars": 20},
    ),
    "study": Job("study study.toml", "jaxpta.run_study('study.toml')"),
}


def run(arguments: list[str], folder: Path, cache: str) -> tuple[float, float, str]:
    """The seconds, peak gigabytes and output of Python with these arguments."""
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / cache)}
    command, start = [sys.executable, *arguments], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{command} failed: {output}"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return time.perf_counter() - start, peak, output


def measure(name: str, folder: Path, only_cold: bool, seed: int) -> list[str]:
    job = JOBS[name]
    (folder / "data").symlink_to(DATA.resolve() / "data")
    (folder / "study.toml").write_text(STUDY)
    if job.simulated:
        write_simulation(folder / "simulated", seed=seed, **job.simulated)
    if "stored" in job.command:
        run(["-m", "jaxpta", "detect", "simulated", "--out", "stored"], folder, "other-cache")
    command = ["-m", "jaxpta", *shlex.split(job.command), "--out"]
    ending = ".npz" * (name == "compress")
    cold, peak, _ = run([*command, f"cold{ending}"], folder, "cache")
    others, baseline = ["-"] * 3, ["", ""]
    if not only_cold:
        warm = run([*command, f"warm{ending}"], folder, "cache")[0]
        calls = json.loads(run(["-c", PYTHON.format(call=job.call)], folder, "python-cache")[2])
        others = [f"{seconds:.1f}" for seconds in (warm, *calls)]
    if job.command.startswith("detect"):
        result = jaxpta.open_result(folder / "cold")
        unit = dense_cholesky_seconds(2 * result.settings["common_bins"] * len(result.array))
        speed = result.scrambles.draws.sum() * unit / cold
        baseline = [
            f"{cold / unit:,.0f} of {unit * 1e3:.3g} ms",
            ratio(f"detect, {name}, cold", "a Cholesky for each likelihood", speed),
        ]
        print(f"{name}: ln BF {result.ln_bf_hd_curn}", file=sys.stderr)
    return [name, f"{cold:.1f}", *others, f"{peak:.2f}", *baseline]


def start_up() -> None:
    commands = {
        "import jax": ["-c", "import jax"],
        "import jaxpta": ["-c", "import jaxpta"],
        "jaxpta --help": ["-m", "jaxpta", "--help"],
    }
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[run(c, Path(folder), "cache")[0] for c in commands.values()] for _ in range(5)]
    best = [f"{min(column):.2f}" for column in zip(*rounds, strict=True)]
    show("Start-up, in seconds", list(commands), [best])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"any of: {', '.join(JOBS)}")
    parser.add_argument("--cold", action="store_true")
    parser.add_argument("--seed", type=int, default=2027)
    options, rows = parser.parse_args(), []
    # This process and its jobs share any GPU, so none may claim most of its memory at the start.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    start_up()
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(measure(name, Path(folder), options.cold, options.seed))
        print(*rows[-1], sep=" | ", file=sys.stderr)
    times = ["Command, cold", "Warm", "Python, cold", "Warm"]
    show("Whole jobs, in seconds", ["Job", *times, "Peak GB", "Choleskys", "Baseline"], rows)
