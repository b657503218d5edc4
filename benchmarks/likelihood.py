"""CURN and HD likelihoods beside enterprise and discovery: `python -m benchmarks.likelihood`.

The 36 NANOGrav pulsars of the test data, 30 red and 14 common bins, all 74 parameters new on each
call. A peer that cannot be imported is left out.
"""

import jax
import numpy as np

import jaxpta
from benchmarks import peers
from benchmarks.harness import DATA, show, side_by_side, timed

POINTS = 64


def compare(correlation: str, files: list) -> list[list[str]]:
    array = jaxpta.load(files)
    model, seconds = timed(jaxpta.Model, array, [jaxpta.Process(correlation)])
    rng = np.random.default_rng(0)
    amplitude = np.array(["log10_A" in name for name in model.names])
    draws = rng.uniform(np.where(amplitude, -16, 1), np.where(amplitude, -13, 6), (POINTS, 74))
    thetas = [jax.device_put(draw) for draw in draws]

    def on_points(function):
        return lambda count: function(thetas[count % POINTS])

    functions, set_up, values = {"jaxpta": model.log_likelihood}, {"jaxpta": seconds}, {}
    try:
        discovery, set_up["discovery"] = timed(
            peers.discovery_likelihood, files, array.span, correlation
        )
        functions["discovery"] = lambda theta: discovery(model.named(theta))
    except ImportError as error:
        print(f"Without discovery: {error}")
    try:
        enterprise, set_up["enterprise"] = timed(
            peers.enterprise_likelihood, files, array.span, correlation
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
        assert difference < 1e-5, f"{name}'s ln L differs by {difference}"

    rows = []
    for job, times in [
        ("ln L", side_by_side(values)),
        ("ln L and gradient", side_by_side(gradients)),
        ("files to first value", set_up),
    ]:
        rivals = [seconds for name, seconds in times.items() if name != "jaxpta"]
        cells = [
            f"{times[name] * 1e3:,.3f}" if name in times else "-"
            for name in ("jaxpta", "discovery", "enterprise")
        ]
        ratio = f"{min(rivals) / times['jaxpta']:.1f}x" if rivals else "-"
        rows.append([f"{correlation.upper()} {job}", *cells, ratio])
    return rows


if __name__ == "__main__":
    files = sorted((DATA / "data/ng15").glob("*.feather"))
    columns = ["Call", "jaxpta (ms)", "discovery (ms)", "enterprise (ms)", "Against the best"]
    show("Likelihoods", columns, compare("curn", files) + compare("hd", files))
