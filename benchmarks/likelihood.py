"""CURN and HD likelihoods beside enterprise and discovery: `python -m benchmarks.likelihood`.

All parameters are new on each call. The 36 NANOGrav pulsars of the test data have 30 red and 14
common bins; `sizes` are simulated arrays. The arguments choose among `release`, `sizes`, and one
size such as `67x14`. A peer that cannot be imported is left out. A GPU also times batches.
"""

import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxpta
from benchmarks import peers
from benchmarks.harness import DATA, against_the_best, show, side_by_side, timed, write_simulation
from jaxpta.devices import on_gpu

POINTS = 64
# Pulsars and common bins.
SIZES = [(5, 14), (20, 5), (20, 14), (20, 60), (67, 14), (200, 14)]


def compare(title: str, correlation: str, files: list, bins: int = 14) -> list[list[str]]:
    array, process = jaxpta.load(files), jaxpta.Process(correlation, bins)
    model, seconds = timed(jaxpta.Model, array, [process], red_bins=max(peers.RED_BINS, bins))
    rng = np.random.default_rng(0)
    amplitude = np.array(["log10_A" in name for name in model.names])
    low, high = np.where(amplitude, -16, 1), np.where(amplitude, -13, 6)
    draws = rng.uniform(low, high, (POINTS, len(low)))
    thetas = [jax.device_put(draw) for draw in draws]

    def on_points(function):
        return lambda count: function(thetas[count % POINTS])

    functions, set_up, values = {"jaxpta": model.log_likelihood}, {"jaxpta": seconds}, {}
    try:
        discovery, set_up["discovery"] = timed(
            peers.discovery_likelihood, files, array.span, correlation, bins
        )
        functions["discovery"] = lambda theta: discovery(model.named(theta))
    except ImportError as error:
        print(f"Without discovery: {error}")
    try:
        enterprise, set_up["enterprise"] = timed(
            peers.enterprise_likelihood, files, array.span, correlation, bins
        )
        named = [dict(zip(model.names, draw.tolist(), strict=True)) for draw in draws]
        values["enterprise"] = lambda count: enterprise(named[count % POINTS])
    except ImportError as error:
        print(f"Without enterprise: {error}")
    values |= {name: on_points(jax.jit(function)) for name, function in functions.items()}
    gradients = {
        name: on_points(jax.jit(jax.value_and_grad(function)))
        for name, function in functions.items()
    }
    for name, call in values.items():
        set_up[name] += timed(call, 0)[1]
    for name, call in values.items():
        # New points: enterprise 3.5.0 returns another ln L for one that is still in its cache.
        ours = values["jaxpta"](2) - values["jaxpta"](1)
        difference = abs(call(2) - call(1) - ours)
        assert difference < 1e-5 + 1e-8 * abs(ours), f"{name}'s ln L differs by {difference}"

    rows = []
    jobs = {"ln L": side_by_side(values), "ln L and gradient": side_by_side(gradients)}
    if on_gpu():
        points = jax.device_put(draws)
        batched = {name: jax.jit(jax.vmap(function)) for name, function in functions.items()}
        calls = {name: lambda _, call=call: call(points) for name, call in batched.items()}
        jobs[f"ln L, {POINTS} at once"] = side_by_side(calls)
    for job, times in (jobs | {"files to first value": set_up}).items():
        cells = [
            f"{times[name] * 1e3:,.3f}" if name in times else "-"
            for name in ("jaxpta", "discovery", "enterprise")
        ]
        label = f"{title}: {correlation.upper()} {job}"
        rows.append([label, *cells, against_the_best(label, times)])
    return rows


def both(title: str, files: list, bins: int = 14) -> None:
    columns = ["Call", "jaxpta (ms)", "discovery (ms)", "enterprise (ms)", "Against the best"]
    show(title, columns, compare(title, "curn", files, bins) + compare(title, "hd", files, bins))


if __name__ == "__main__":
    parts = sys.argv[1:] or ["release", "sizes"]
    if "release" in parts:
        both("NANOGrav", sorted((DATA / "data/ng15").glob("*.feather")))
    chosen = [tuple(map(int, part.split("x"))) for part in parts if "x" in part]
    for pulsars, bins in SIZES * ("sizes" in parts) + chosen:
        with tempfile.TemporaryDirectory() as folder:
            files = write_simulation(Path(folder, "data"), pulsars=pulsars, seed=2027)
            both(f"{pulsars} pulsars, {bins} bins", files, bins)
