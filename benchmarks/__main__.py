"""Every benchmark, and then all ratios from worst to best: `python -m benchmarks [NAME...]`."""

import json
import os
import subprocess
import sys
import tempfile

from benchmarks.harness import RATIOS, show

NAMES = [
    "setting_up",
    "likelihood",
    "sweep",
    "nulls",
    "binned",
    "tempering",
    "noise",
    "astro",
    "skies",
    "scaling",
    "jobs",
]

if __name__ == "__main__":
    with tempfile.NamedTemporaryFile("r") as ratios:
        # A process for each, so that none inherits compiled programs or memory.
        commands = {
            name: [sys.executable, "-m", f"benchmarks.{name}"] for name in sys.argv[1:] or NAMES
        }
        environment = os.environ | {RATIOS: ratios.name}
        failed = [name for name, run in commands.items() if subprocess.call(run, env=environment)]
        rows = sorted(map(json.loads, ratios), key=lambda row: row[-1])
    cells = [[*row[:-1], f"{row[-1]:,.1f}x"] for row in rows]
    show("Every ratio, the smallest first", ["Feature", "Against", "Ratio"], cells)
    sys.exit(f"These failed: {', '.join(failed)}" if failed else 0)
