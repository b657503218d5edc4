"""Nulls of the optimal statistic and independent skies: `python -m benchmarks.nulls`.

The statistic is that of 36 NANOGrav 15-yr pulsars at one point of the noise. Each time includes
drawing the false sky, and the batched ones include the work on the noise, once for each batch.
The name of either function, as an argument, chooses it.
"""

import json
import sys
from contextlib import suppress

import numpy as np

import jaxpta
from benchmarks import peers
from benchmarks.harness import DATA, against_the_best, ratio, show, side_by_side, timed
from jaxpta.inference.whitening import Whitener
from jaxpta.running import parallel_map
from jaxpta.significance.families import KINDS, Family, random_keys
from jaxpta.significance.independent import perturbed
from jaxpta.significance.pooled import null_snr, pool

BATCH = 16_384


def optimal_statistics():
    files = sorted((DATA / "data/ng15").glob("*.feather"))
    point = json.loads((DATA / "reference/ng15_likelihood.json").read_text())["points"][0]["params"]
    small = jaxpta.compress(jaxpta.load(files))
    model, rng, rivals = jaxpta.Model(small, [jaxpta.Process("hd")]), np.random.default_rng(0), {}
    theta = model.parameters(point)
    for build in (peers.discovery_nulls, peers.enterprise_nulls):
        with suppress(ImportError):
            rivals |= build(files, small.span, point)
    rows = []
    for kind in KINDS:

        def ours(_, family=Family.of(model, small.positions, kind)):  # noqa: B008
            pooled = pool(Whitener(model), np.asarray(theta)[None])
            keys = random_keys(rng, 2 * BATCH).reshape(2, BATCH, 2)
            return parallel_map(lambda own: null_snr(pooled, family, own, BATCH), keys)

        calls = {"jaxpta": (ours, 2 * BATCH)} | {n: v for (k, n), v in rivals.items() if k == kind}
        times = side_by_side({name: call for name, (call, _) in calls.items()})
        each = {name: seconds / calls[name][1] for name, seconds in times.items()}
        against_the_best(f"Optimal statistic, {kind}", each)
        rows += [
            [kind, n, f"{t * 1e6:,.1f}", f"{t / each['jaxpta']:,.1f}x"] for n, t in each.items()
        ]
    show("One optimal statistic of a false sky", ["Kind", "Code", "Microseconds", "Ratio"], rows)


def independent_skies():
    """Rejection gets more patience until it has had at least the time that optimisation took."""
    rows = []
    for seed in range(3):
        true = perturbed(np.zeros((20, 3)), 1.0, np.random.default_rng(seed))
        best, seconds = timed(jaxpta.independent_skies, true, seed=seed, method="optimisation")
        patience, spent = 100_000, 0.0
        while spent < seconds:
            found, spent = timed(jaxpta.independent_skies, true, seed=seed, patience=patience)
            patience *= 2
        counts = len(best.positions), len(found.positions)
        cells = [f"{n} in {t:.1f} s" for n, t in zip(counts, (seconds, spent), strict=True)]
        label = f"{seed}{', cold' * (not seed)}"
        more = ratio(f"Independent skies found, array {label}", "rejection", counts[0] / counts[1])
        rows.append([label, *cells, more])
    show("Skies of 20 pulsars with |M-bar| < 0.1", ["Array", "Optimised", "Rejection", ""], rows)


if __name__ == "__main__":
    for part in (optimal_statistics, independent_skies):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
