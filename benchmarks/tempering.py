"""Tempering beside PTMCMCSampler, to equal error on one ln BF: `python -m benchmarks.tempering`.

The problem is Hellings-Downs against the diagonal model, for five evenly sampled pulsars.
PTMCMCSampler gets a vectorised NumPy likelihood, and its quickest route to a Bayes factor: one
chain that jumps between the two models, started at the injection, with draws from the prior among
its proposals. Its time is scaled to our error as `1 / error^2`. Ours is all of `detect`, which also
fits the reference and tempers the noise-only model. Arguments are the seeds of the data sets.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PTMCMCSampler.PTMCMCSampler import PTSampler

import jaxpta
from benchmarks.harness import ratio, show, timed
from jaxpta.inference.diagnostics import chain_error
from jaxpta.spectra import YEAR

STEPS, BURN = 300_000, 10_000


def numpy_likelihood(array):
    """ln L up to a constant, of the parameters and a last one that chooses the model."""
    count, k = len(array), np.arange(1.0, array.bins + 1)
    counts = array.present.reshape(-1, 2).sum(1)
    data = array.coefficients.reshape(count, -1, 2).transpose(1, 0, 2)
    timing = array.present.reshape(-1, 2) * np.sqrt(counts)[:, None] / k[:, None] ** [1, 2]
    log_f, scale = np.log(array.frequencies * YEAR)[:, None], YEAR**3 / (12 * np.pi**2 * array.span)
    cross = np.asarray(jaxpta.sky.hellings_downs(array.positions)) - np.eye(count)

    def log_likelihood(x):
        log10_A, gamma, white = x[:-3].reshape(count, 3).T
        common = scale * np.exp(np.log(100) * x[-3] - x[-2] * log_f)
        own = (
            scale * np.exp(np.log(100) * log10_A - gamma * log_f) + 10**white / array.span + common
        )
        if x[-1] < 0.5:
            weighted, log_dets = data / own[..., None], np.log(own).sum(1)
            information = (timing.T**2 @ (1 / own))[..., None] * np.eye(count)
        else:
            covariances = common[..., None] * cross + own[..., None] * np.eye(count)
            inverse, log_dets = np.linalg.inv(covariances), np.linalg.slogdet(covariances)[1]
            weighted, information = inverse @ data, np.tensordot(timing.T**2, inverse, 1)
        pull = np.einsum("kp,kap->pa", timing, weighted)[..., None]
        quadratic = np.vdot(data, weighted) - np.vdot(pull, np.linalg.solve(information, pull))
        return -(quadratic + counts @ log_dets + np.linalg.slogdet(information)[1].sum()) / 2

    return log_likelihood


def ptmcmc(log_likelihood, start, low, high, folder):
    def log_prior(x):
        return 0.0 if ((low <= x) & (x <= high)).all() else -np.inf

    def draw_from_prior(places):
        def jump(x, step, beta):
            x, place = x.copy(), rng.choice(places)
            x[place] = rng.uniform(low[place], high[place])
            return x, 0.0

        return jump

    size, rng = len(start), np.random.default_rng(0)
    groups = [np.arange(size - 1), *np.split(np.arange(size - 1), range(3, size - 1, 3))]
    options = {"groups": groups, "outDir": folder, "verbose": False, "seed": 0}
    sampler = PTSampler(size, log_likelihood, log_prior, 0.03**2 * np.eye(size), **options)
    sampler.addProposalToCycle(draw_from_prior([size - 1]), 25)
    sampler.addProposalToCycle(draw_from_prior([n for n in range(size - 3) if n % 3 < 2]), 15)
    sampler.sample(start, STEPS, SCAMweight=30, AMweight=15, DEweight=50, burn=BURN, thin=10)
    chosen = np.loadtxt(Path(folder) / "chain_1.txt")[BURN // 10 :, size - 1] >= 0.5
    share = chosen.mean()
    return np.log(share / (1 - share)), chain_error(1.0 * chosen[None]) / (share * (1 - share))


def compare(seed):
    rows = []
    array, injection = jaxpta.simulate_binned(5, seed=seed)
    runs = [jaxpta.detect(array, 0, n, method="tempering") for n in (0, 1)]
    model, plain = runs[0].model(), numpy_likelihood(array)
    theta = np.asarray(model.parameters(injection))
    gain = model.log_likelihood(theta) - runs[0].model("curn").log_likelihood(theta)
    np.testing.assert_allclose(plain(np.r_[theta, 1]) - plain(np.r_[theta, 0]), gain, atol=1e-6)
    low, high = np.transpose([*model.priors.values(), (0.0, 1.0)])
    with tempfile.TemporaryDirectory() as folder:
        (value, error), seconds = timed(ptmcmc, plain, np.r_[theta, 0.2], low, high, folder)
    rows.append(["PTMCMCSampler", f"{value:.3f} ± {error:.3f}", f"{seconds:.1f}", "1x"])
    for state, run in zip(["first run", "warm"], runs, strict=True):
        assert run.converged
        ours = run.ln_bf_hd_curn
        speed = seconds * (error / ours.error) ** 2 / run.seconds
        speed = ratio(f"Tempering, data set {seed}, {state}", "PTMCMCSampler", speed)
        estimate = f"{ours.value:.3f} ± {ours.error:.3f}"
        rows.append([f"jaxpta, {state}", estimate, f"{run.seconds:.1f}", speed])
    title = f"ln BF(HD/diagonal), 5 pulsars, data set {seed}"
    show(title, ["Sampler", "ln BF", "Seconds", "To equal error"], rows)


if __name__ == "__main__":
    for seed in sys.argv[1:] or (0, 1):
        compare(int(seed))
