"""One pulsar's noise against enterprise with PTMCMCSampler: `python -m benchmarks.noise [PULSAR]`.

Run it on one core, with `taskset -c 0`. Times are CPU seconds. The rival gets the faster of its two
forms of ECORR, starts at our best fit, and is not charged for its burn-in.
"""

import contextlib
import io
import sys
import tempfile
import time

import jax
import numpy as np

import jaxpta
from benchmarks.harness import DATA, ratio, show, side_by_side
from benchmarks.peers import enterprise_noise
from jaxpta.inference.diagnostics import r_hat_and_size
from jaxpta.running import single_threaded_blas

RIVAL_SECONDS, BURN_IN = 170, 0.2


def ptmcmc(file, span, best):
    """Its draws by name, their CPU seconds, and the seconds of one likelihood call."""
    from enterprise_extensions.sampler import get_parameter_groups
    from PTMCMCSampler.PTMCMCSampler import PTSampler

    forms = {basis: enterprise_noise(file, span, basis) for basis in (False, True)}
    names = forms[False].param_names
    start = np.array([best[name] for name in names])
    # Values change at each call, or enterprise would answer from its cache.
    calls = {
        basis: lambda n, pta=pta: pta.get_lnlikelihood(start + 1e-6 * n)
        for basis, pta in forms.items()
    }
    basis, call = min(side_by_side(calls).items(), key=lambda pair: pair[1])
    steps = 1000 * max(5, round(RIVAL_SECONDS / call / 1000))
    pta, rng = forms[basis], np.random.default_rng(0)
    priors = pta.params

    # The set-up is that of enterprise_extensions' `setup_sampler`, whose own jump of this kind
    # fails with NumPy 2.4. The priors are flat, so it is symmetric.
    def from_prior(x, *_):
        moved, place = x.copy(), rng.integers(len(x))
        moved[place] = priors[place].sample()
        return moved, 0.0

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        problem = len(names), pta.get_lnlikelihood, pta.get_lnprior, 0.01 * np.eye(len(names))
        sampler = PTSampler(*problem, groups=get_parameter_groups(pta), outDir=folder, seed=0)
        sampler.addProposalToCycle(from_prior, 15)
        begun = time.process_time()
        burn, weights = int(BURN_IN * steps), {"SCAMweight": 30, "AMweight": 15, "DEweight": 50}
        sampler.sample(start, steps, burn=burn, thin=5, **weights)
        seconds, chain = time.process_time() - begun, np.loadtxt(f"{folder}/chain_1.txt")
    kept = chain[int(BURN_IN * len(chain)) :, : len(names)]
    return dict(zip(names, kept.T, strict=True)), (1 - BURN_IN) * seconds, call


@single_threaded_blas()
def main(name="J2322+2057"):
    jax.config.update("jax_enable_compilation_cache", False)
    (file,) = (DATA / "data/ng15").glob(f"*{name}*.feather")
    array, runs = jaxpta.load(file), {}
    for seed, label in enumerate(["jaxpta, cold", "jaxpta, warm"]):
        begun = time.process_time()
        fit = jaxpta.fit_noise(array, seed)
        runs[label] = time.process_time() - begun, fit.diagnostics["smallest_effective_size"]
        assert fit.converged
    draws, seconds, call = ptmcmc(file, array.span, fit.dictionary)
    sizes = r_hat_and_size(np.stack(list(draws.values()), axis=-1)[None])[1]
    for label, (own, size) in runs.items():
        ratio(f"Noise draws, {label}", "PTMCMCSampler", size / own * seconds / sizes.min())
    runs[f"enterprise and PTMCMCSampler, {call * 1e3:.1f} ms a call"] = seconds, sizes.min()
    rows = [
        [label, f"{t:.1f}", f"{n:.0f}", f"{n / t:.2f}", f"{n / t * seconds / sizes.min():.1f}"]
        for label, (t, n) in runs.items()
    ]
    columns = ["Sampler", "CPU s", "Fewest effective draws", "A second", "Speed-up"]
    show(f"{name}: {len(array[0].toas):,} TOAs, {len(draws)} parameters", columns, rows)
    rows = [
        [key, str(fit.interval(key)), "{:.2f} ({:.2f} to {:.2f})".format(*quantiles), f"{size:.0f}"]
        for (key, x), size in zip(draws.items(), sizes, strict=True)
        for quantiles in [np.quantile(x, [0.5, 0.05, 0.95])]
    ]
    show(
        "The two posteriors", ["Parameter", "jaxpta", "PTMCMCSampler", "Its effective draws"], rows
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
