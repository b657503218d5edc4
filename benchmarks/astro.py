"""The astrophysical model: `python -m benchmarks.astro [spectrum] [ipta30] [ska20]`.

holodeck needs NumPy 1, so it runs in the interpreter that `HOLODECK_PYTHON` names, if that is set.
dynesty has 1,000 live points, and calls our compiled likelihood, with the bands as a hard wall.
"""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxpta
from benchmarks.harness import ratio, show, side_by_side, timed
from jaxpta import astro

HOLODECK = """
import logging, sys
from holodeck import sams, utils
logging.disable()
edges = utils.pta_freqs(30 * 3.15576e7, 20)[1]
for _ in sys.stdin:
    print(sams.Semi_Analytic_Model(shape=(30, 10, 10)).gwb(edges, realize=1)[1].sum(), flush=True)
"""
BATCH = 64


def spectrum():
    frequencies = (np.arange(20) + 1.5) / (30 * 3.15576e7)
    draws = jnp.stack(astro.Prior.named().sample(jax.random.key(0), BATCH), axis=1)
    rows = list(draws)

    def strain(values):
        return astro.characteristic_strain(frequencies, astro.Parameters(*values), 30.0)

    both = jax.value_and_grad(lambda values: jnp.log(strain(values)).sum())
    one, slope, many, slopes = map(jax.jit, (strain, both, jax.vmap(strain), jax.vmap(both)))
    calls = {
        "Value": lambda n: one(rows[n % BATCH]),
        "Value and gradient": lambda n: slope(rows[n % BATCH]),
        "Value, vmap": lambda _: many(draws),
        "Value and gradient, vmap": lambda _: slopes(draws),
    }
    if python := os.environ.get("HOLODECK_PYTHON"):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        peer = subprocess.Popen([python, "-c", HOLODECK], **pipes)

        def holodeck(_):
            print(file=peer.stdin, flush=True)
            assert float(peer.stdout.readline()) > 0

        calls["holodeck"] = holodeck
    times = {k: t / (BATCH if "vmap" in k else 1) for k, t in side_by_side(calls).items()}
    if python:
        ratio("One strain spectrum", "holodeck", times["holodeck"] / times["Value"])
    table = [[name, f"{t * 1e3:.3f}", f"{t / times['Value']:.2f}"] for name, t in times.items()]
    show("One spectrum of 20 frequencies, with the drop", ["Call", "ms", "Values"], table)


def posterior(name):
    import dynesty

    prior, observation = astro.Prior.named(), astro.case(name).observation
    holds = jax.jit(lambda values: prior.holds(astro.Parameters(*values)))
    fits = [jaxpta.fit_astro(name, seed=seed) for seed in (0, 1)]
    compiled = jax.jit(lambda values: observation.log_likelihood(astro.Parameters(*values)))

    def log_likelihood(values):
        return float(compiled(values)) if holds(values) else -np.inf

    rng, width = np.random.default_rng(0), prior.high - prior.low
    # Started from the prior itself, so that the evidence is normalised to the allowed region.
    live = np.stack(prior.sample(jax.random.key(0), 1000), axis=1)
    start = [(live - prior.low) / width, live, np.array([log_likelihood(x) for x in live])]
    options = {"nlive": 1000, "live_points": start, "rstate": rng, "sample": "rwalk"}
    options["first_update"] = {"min_ncall": 0, "min_eff": 100}
    nested = dynesty.NestedSampler(log_likelihood, lambda u: prior.low + width * u, 18, **options)
    seconds = timed(nested.run_nested, print_progress=False)[1]
    size = 1 / (nested.results.importance_weights() ** 2).sum()
    ln_z = f"{nested.results.logz[-1]:.2f} ± {nested.results.logzerr[-1]:.2f}"
    rows = [["dynesty", f"{seconds:.0f}", f"{size:.0f}", ln_z, "1x"]]
    for state, fit in zip(["first run", "warm"], fits, strict=True):
        assert fit.converged
        ours = fit.diagnostics["smallest_effective_size"]
        cells = [f"{fit.seconds:.0f}", f"{ours:.0f}", str(fit.ln_evidence)]
        speed = ratio(f"Fit of {name}, {state}", "dynesty", ours / fit.seconds * seconds / size)
        rows.append([f"jaxpta, {state}", *cells, speed])
    show(name, ["Sampler", "Seconds", "Effective samples", "ln Z", "Their rate"], rows)


if __name__ == "__main__":
    for job in sys.argv[1:] or ["spectrum", "ipta30", "ska20"]:
        spectrum() if job == "spectrum" else posterior(job)
