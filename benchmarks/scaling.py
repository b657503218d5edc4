"""Growth of time and memory at ten times the usual size: `python -m benchmarks.scaling`."""

import tracemalloc

import jax
import numpy as np

import jaxpta
from benchmarks.harness import show, side_by_side
from jaxpta.spectra import YEAR


def pulsar_with(toas: int) -> jaxpta.PulsarArray:
    """Epochs of twenty TOAs over fifteen years, and a hundred timing columns."""
    rng = np.random.default_rng(0)
    times = np.repeat(np.linspace(0, 15 * YEAR, toas // 20), 20)
    errors, noise = np.full(toas, 1e-6), {"P_efac": 1.1, "P_log10_t2equad": -7, "P_log10_ecorr": -7}
    columns = rng.normal(0, errors), errors, np.full(toas, ""), rng.normal(size=(toas, 100))
    return jaxpta.PulsarArray.from_pulsars(
        [jaxpta.Pulsar("P", np.eye(3)[0], times, *columns, noise)]
    )


def peak_megabytes(array: jaxpta.PulsarArray) -> float:
    """With the design matrix itself."""
    tracemalloc.start()
    jaxpta.compress(array)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return (peak + array[0].design.nbytes) / 1e6


def likelihood_with(pulsars: int):
    model = jaxpta.Model(jaxpta.simulate_array(pulsars).array, [jaxpta.Process("curn")])
    theta = model.sample_prior(jax.random.key(0))
    return lambda _: model.log_likelihood(theta)


if __name__ == "__main__":
    arrays = {size: pulsar_with(size) for size in (50_000, 500_000)}
    compressions = {size: lambda _, a=array: jaxpta.compress(a) for size, array in arrays.items()}
    figures = {
        "Compression, 50,000 TOAs (s)": side_by_side(compressions, rounds=3).values(),
        "Compression, 50,000 TOAs (MB)": map(peak_megabytes, arrays.values()),
        "CURN ln L, 67 pulsars (s)": side_by_side(
            {n: likelihood_with(n) for n in (67, 670)}
        ).values(),
    }
    rows = [[job, f"{a:.3g}", f"{b:.3g}", f"{b / a:.1f}x"] for job, (a, b) in figures.items()]
    show("Scaling", ["Job", "Usual", "Ten times", "Growth"], rows)
