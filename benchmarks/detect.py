"""Whole commands in dense Choleskys, with peak memory: `python -m benchmarks.detect [JOB...]`.

A cold run starts with an empty compilation cache, and a warm one with the cache that it left.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import DATA, dense_cholesky_seconds, show

RELEASE = str(DATA / "data/ng15_compressed.npz")
JOBS = {
    "release": [RELEASE],
    "toas": [str(DATA / "data/ng15")],
    "demo": [],
    "scrambles": [RELEASE, "--scrambles", "10000"],
}


def run(arguments: list[str], folder: Path, name: str = "detect") -> tuple[float, float, dict]:
    """Seconds, peak gigabytes and the summary."""
    command = [sys.executable, "-m", "jaxpta", name, *arguments, "--out", folder, "--overwrite"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    start = time.perf_counter()
    process = subprocess.Popen(command, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    assert status == 0, f"{command} failed"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    return seconds, peak, json.loads((folder / "summary.json").read_text())


if __name__ == "__main__":
    rows = []
    for job in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            for state in ["cold", "warm"] if job == "release" else ["cold"]:
                unit = dense_cholesky_seconds()
                seconds, peak, summary = run(JOBS[job], Path(folder))
                ln_bf = f"{summary['ln_bf_hd_curn']:.2f} ± {summary['ln_bf_hd_curn_error']:.2f}"
                cost = [f"{seconds:.0f}", f"{unit * 1e3:.1f}", f"{seconds / unit:,.0f}"]
                rows.append([f"{job}, {state}", *cost, f"{peak:.2f}", ln_bf])
    columns = ["Job", "Seconds", "Cholesky (ms)", "Choleskys", "Peak GB", "ln BF HD/CURN"]
    show("jaxpta detect", columns, rows)
