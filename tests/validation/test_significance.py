"""How far each null can be trusted, the published NANOGrav tails, and real processes that die."""

import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.stats

import jaxpta
from jaxpta.inference.ratios import PROBES, Ratios, every_pair
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.running import parallel_map
from jaxpta.significance.families import KINDS, Family, random_keys
from jaxpta.significance.pooled import null_snr, pool
from jaxpta.significance.pvalue import p_value
from jaxpta.significance.simulated import STATISTICS, Simulator, exact_nulls
from tests.builders import assert_same_nulls

pytestmark = pytest.mark.slow
ALPHAS = np.array([0.5, 0.1, 0.05, 0.01, 0.004])


@pytest.fixture(scope="module")
def nanograv(shared):
    """The array, its model, and the published best fit of its noise."""
    small, stored = jaxpta.load(path := shared / "data/ng15_compressed.npz"), dict(np.load(path))
    values = {name: stored[name].item() for name in ("gw_log10_A", "gw_gamma")}
    for key in ("log10_A", "gamma"):
        names = (f"{name}_red_noise_{key}" for name in small.names)
        values |= dict(zip(names, stored[f"red_{key}"], strict=True))
    model = jaxpta.Model(small, [jaxpta.Process("hd")])
    return small, model, values, np.asarray(model.parameters(values))


def test_a_million_simulations_of_nanograv_follow_the_generalised_chi_squared(nanograv):
    _, model, _, theta = nanograv
    simulate = Simulator(whitener := Whitener(model), theta[None], 10_000)
    keys = random_keys(np.random.default_rng(0), 1_000_000).reshape(100, -1, 2)
    found = np.sort(np.concatenate(parallel_map(simulate, keys)).T)
    exact = exact_nulls(whitener(theta), np.asarray(model.cross[0]))
    for name, values in zip(STATISTICS, found, strict=True):
        for above in (500_000, 100_000, 10_000, 1000, 100, 10):
            expected = 1e6 * np.exp(exact[name].ln_survival(values[-above]))
            print(f"{name} {values[-above]:.2f}: {above} simulated, {expected:.1f} exact")
            assert abs(expected - above) < 3.5 * np.sqrt(above)


def test_p_values_over_a_bank_of_uncorrelated_nanograv_arrays(nanograv):
    (small, model, values, theta), count, rng = nanograv, 1000, np.random.default_rng(0)
    whitener, cross = Whitener(model), np.asarray(model.cross[0])
    exact, swept = exact_nulls(whitener(theta), cross), {}
    pairs = every_pair(np.arange(1), np.arange(1000))
    simulated = Simulator(whitener, theta[None], 20_000)(random_keys(rng, 20_000))
    families = {kind: Family.of(model, small.positions, kind) for kind in KINDS}
    # At fixed noise, a sky's determinant is the same for all data sets.
    for kind, family in families.items():
        skies = family.templates(random_keys(rng, 1000))[0]
        ratios = Ratios.calibrate(whitener, np.tile(theta, (PROBES, 1)), skies, many_skies=True)
        swept[kind] = ratios, skies, ratios.table(theta[None], skies, pairs[:, :0], pairs)[1][0]
    log_det = -2 * exact["ln_bf"].offset
    gain = jax.jit(lambda draw: draw.modes.quadratic_gains(Template(cross[None]), 1e-6))

    def analyse(seed):
        data = jaxpta.simulate_like(small, values, [jaxpta.Process("curn")], seed=seed)
        own, rng = jaxpta.Model(data, [jaxpta.Process("hd")]), np.random.default_rng(seed)
        draw = (whiten := Whitener(own))(theta)
        observed = (gain(draw)[0] - log_det) / 2, jaxpta.optimal_statistic(own, theta).snr
        observed, pooled, nulls = np.array(observed), pool(whiten, theta[None]), []
        for kind, (ratios, skies, log_dets) in swept.items():
            rows = rng.choice(1000, 249, replace=False)
            wanted = pairs[:, rows], pairs[:, :0]
            gains = ratios._replace(whiten=whiten).table(theta[None], skies, *wanted)[0][0]
            ln_bf = (gains - log_dets[rows]) / 2
            nulls.append([ln_bf, null_snr(pooled, families[kind], random_keys(rng, 249), 249)])
        p = [
            [p_value(*pair).p_value for pair in zip(observed, null, strict=True)]
            for null in [*nulls, simulated.T]
        ]
        p.append(
            [np.exp(exact[n].ln_survival(v)) for n, v in zip(STATISTICS, observed, strict=True)]
        )
        return p, nulls

    p, nulls = map(np.array, zip(*parallel_map(analyse, range(count)), strict=True))
    names, margin = [*KINDS, "simulations", "exact"], 3 * np.sqrt(ALPHAS * (1 - ALPHAS) / count)
    failed = []
    for column, statistic in enumerate(STATISTICS):
        for row, name in enumerate(names):
            rates = (p[:, row, column, None] <= ALPHAS + 1e-12).mean(0)
            uniform = scipy.stats.kstest(p[:, row, column], "uniform").pvalue
            print(statistic, name, "P(p <= alpha)", rates, f"KS p = {uniform:.3f}")
            if (rates > ALPHAS + margin).any() or (statistic == "os_snr" and uniform < 0.01):
                failed.append((statistic, name))
        for level in (1e-1, 1e-2, 1e-3, 1e-4):
            value = scipy.optimize.brentq(
                lambda v, n=exact[statistic], p=level: n.ln_survival(v) - np.log(p), -30, 30
            )
            shares = (nulls[:, :, column] > value).mean(-1) / level
            print(
                f"  beyond {value:.2f} (p = {level:g}):",
                shares.mean(0).round(2),
                "+-",
                (shares.std(0) / np.sqrt(count)).round(2),
            )
    assert not failed


def test_the_tails_of_nanograv_are_the_published_ones(nanograv):
    detection = jaxpta.detect(nanograv[0], scrambles=0)
    found = jaxpta.null_distribution(detection, 0, 5000, os_draws=400_000)
    print(found, found.diagnostics)
    for statistic, published in [("ln_bf", (4, 5097)), ("os_snr", (19, 400_000))]:
        count, exceed = found.counted("phase_shifts", statistic)[:2]
        table = [exceed, count - exceed], [published[0], published[1] - published[0]]
        print(np.quantile(found.nulls(statistic)["phase_shifts"], [0.05, 0.5, 0.95, 0.99, 0.999]))
        assert scipy.stats.fisher_exact(table).pvalue > 0.01


def test_known_noise_gives_the_tail_of_whole_reanalyses(detection):
    found = jaxpta.null_distribution(detection, 0, 0, reanalyses=300, os_draws=0, independent=0)
    assert found.converged
    for statistic in STATISTICS:
        nulls = found.nulls(statistic)
        levels = np.quantile(nulls["simulations"], 1 - ALPHAS[:4])
        rates = (nulls["reanalyses"][:, None] > levels).mean(0)
        print(statistic, rates)
        assert (rates < ALPHAS[:4] + 3 * np.sqrt(ALPHAS[:4] / 300))[1:].all()


def test_killed_processes_and_four_devices_give_the_numbers_of_a_plain_run(detection, tmp_path):
    import distributed

    counts = {"phase_shifts": 2000, "scrambles": 600, "combined": 300, "os_draws": 40_000}
    plain = jaxpta.null_distribution(detection, **counts)
    detection.save(tmp_path / "detection")

    def start(out, *more, **variables):
        options = [f"--{name.replace('_', '-')}={count}" for name, count in counts.items()]
        words = "significance", "detection", "--out", out, *options, *more
        return subprocess.Popen(
            [sys.executable, "-m", "jaxpta", *words], cwd=tmp_path, env=os.environ | variables
        )

    def midway(process, out):
        while len(list((tmp_path / out).glob("chunks/*sweep*.npz"))) < 3:
            assert process.poll() is None
            time.sleep(0.01)

    def check(process, out):
        assert process.wait(900) == 0
        assert_same_nulls(jaxpta.open_result(tmp_path / out), plain)

    check(start("four", JAX_NUM_CPU_DEVICES="4"), "four")
    midway(process := start("killed"), "killed")
    process.kill()
    assert (process.wait(), (tmp_path / "killed/result.nc").exists()) == (-signal.SIGKILL, False)
    check(start("killed"), "killed")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        midway(process := start("cluster", "--scheduler", cluster.scheduler_address), "cluster")
        assert all(worker.processing for worker in cluster.scheduler.workers.values())
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        check(process, "cluster")
