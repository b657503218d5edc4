"""Bayes-factor sweeps beside dense Hellings-Downs likelihoods: `python -m benchmarks.sweep`.

All 67 NANOGrav 15-yr pulsars. A sweep's time holds everything that it does once the chains have
converged: compilation, calibration, whitening and checks. Arguments choose the kinds of sky.
"""

import sys

import numpy as np

import jaxpta
from benchmarks.harness import DATA, dense_cholesky_seconds, ratio, show, side_by_side, timed
from jaxpta.pipelines.null_tasks import Nulls
from jaxpta.running import parallel_map
from jaxpta.significance.families import KINDS, random_keys
from jaxpta.significance.sweep import Scrambles

SKIES = 2048

if __name__ == "__main__":
    detection = jaxpta.detect(jaxpta.load(DATA / "data/ng15_compressed.npz"), scrambles=0)
    model, draws, rows = detection.model(), detection.curn.draws[0], []
    for kind in sys.argv[1:] or KINDS:
        nulls = Nulls(detection, 0, {})
        tasks = nulls.tasks("sweep", kind, random_keys(np.random.default_rng(0), SKIES))
        parts, seconds = timed(parallel_map, nulls, tasks)
        pairs = Scrambles.joined(parts).draws.sum()
        dense = side_by_side({"ln L": lambda n: model.log_likelihood(draws[n % len(draws)])})
        rivals = {"our dense ln L": dense["ln L"], "one Cholesky": dense_cholesky_seconds()}
        ratios = [
            f"{time * 1e3:.0f} ms: " + ratio(f"Sweep, {kind}", name, time * pairs / seconds)
            for name, time in rivals.items()
        ]
        rows.append([kind, f"{seconds:.0f}", f"{pairs:,}", f"{seconds / pairs * 1e3:.3f}", *ratios])
        print(*rows[-1], sep=" | ", file=sys.stderr)
    columns = ["Kind", "Seconds", "(Draw, sky) pairs", "ms each", "Our dense ln L", "One Cholesky"]
    show(f"{SKIES:,} Bayes factors", columns, rows)
