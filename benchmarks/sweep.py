"""The scramble sweep beside dense Hellings-Downs likelihoods: `python -m benchmarks.sweep`.

All 67 NANOGrav 15-yr pulsars. The sweep's time holds everything that it does once the chains have
converged: compilation, calibration, whitening, checks, and any further sampling.
"""

import numpy as np

import jaxpta
from benchmarks.harness import DATA, dense_cholesky_seconds, show, side_by_side, timed
from jaxpta.inference.chains import Chains
from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.ratios import Whitener
from jaxpta.inference.target import Target
from jaxpta.significance.sweep import sweep

if __name__ == "__main__":
    model = jaxpta.Model(jaxpta.load(DATA / "data/ng15_compressed.npz"), [jaxpta.Process("hd")])
    rng = np.random.default_rng(0)
    chains = Chains(Target.uncorrelated(model), rng).tune()
    chains.converge(1000, 10_000)
    keys, draws = random_keys(rng, 1000), chains.values[0]
    (table, _), seconds = timed(
        sweep, chains, Whitener(model), keys, Estimate(5.17, 0.07), rng, 10_000
    )
    each = seconds / table.draws.sum()
    times = side_by_side({"jaxpta's dense HD ln L": lambda n: model.log_likelihood(draws[n % 400])})
    times["One 1,876 x 1,876 Cholesky"] = dense_cholesky_seconds()
    rows = [[name, f"{time * 1e3:.1f}", f"{time / each:.0f}x"] for name, time in times.items()]
    rows.append(
        [f"Sweep: {table.draws.sum():,} pairs in {seconds:.0f} s", f"{each * 1e3:.3f}", "1x"]
    )
    show("Cost of one (draw, scramble)", ["Method", "ms", "Against the sweep"], rows)
