import json
import re
import shutil
import time
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxpta
from jaxpta.cli import application
from jaxpta.cluster import run_tasks
from jaxpta.inference.diagnostics import Estimate
from jaxpta.pipelines import null_tasks
from jaxpta.pipelines.null_tasks import Nulls
from tests import oracles
from tests.builders import SMALL_NULLS, assert_same_nulls, flattened


def test_stored_scrambles_are_kept_and_more_are_added(significance, detection):
    table = significance.sweeps["scrambles"]
    np.testing.assert_equal([column[:40] for column in table], list(detection.scrambles))
    assert len(np.unique(table.key, axis=0)) == 50
    summary = significance.summary()
    assert summary["converged"]
    assert summary["ln_bf_hd_curn"] == detection.ln_bf_hd_curn.value
    for kind, count in [("scrambles", 50), ("phase_shifts", 30)]:
        exceed = (significance.sweeps[kind].ln_bf >= detection.ln_bf_hd_curn.value).sum()
        found = [summary[kind][key] for key in ("count", "exceed", "p_value")]
        assert found == [count, exceed, (exceed + 1) / (count + 1)]


@pytest.mark.parametrize("kind", ["scrambles", "phase_shifts", "independent"])
def test_new_bayes_factors_equal_dense_ones_on_the_same_draws(significance, kind):
    table = significance.sweeps[kind]
    rows = np.arange(len(table.key))[-6:]
    positions, phases = zip(*(significance.sky(kind, row) for row in rows), strict=True)
    patterns = np.array(list(map(oracles.hellings_downs, positions)))
    dense = oracles.dense_bayes_factors(
        significance.detection,
        significance.draw_order,
        table.draws[rows],
        patterns,
        np.array(phases),
    )
    np.testing.assert_allclose(table.ln_bf[rows], dense, rtol=0, atol=0.05)


def test_the_pooled_statistic_is_close_to_the_mean_over_draws(significance, detection):
    nulls, table = Nulls(detection, 1, {}), significance.sweeps["phase_shifts"]
    (found,) = nulls(null_tasks.Task("optimal", "phase_shifts", table.key[:8]))
    pattern, snr = oracles.hellings_downs(detection.array.positions), []
    phases = [significance.sky("phase_shifts", row)[1] for row in range(8)]
    for values in np.concatenate(detection.curn.draws[:, : detection.os_snr_draws.shape[1]]):
        roots, y = oracles.dense_modes(
            detection.array, dict(zip(detection.priors, values, strict=True)), 4
        )
        couplings = (oracles.dense_coupling(roots, pattern, shift) for shift in phases)
        snr.append([oracles.dense_statistics(coupling, y)[1] for coupling in couplings])
    np.testing.assert_allclose(found, np.mean(snr, axis=0), rtol=0, atol=0.03)


def test_the_true_sky_ties_with_the_observed_statistic(detection):
    nulls = Nulls(detection, 1, {"true": detection.array.positions[None]})
    (found,) = nulls(null_tasks.Task("optimal", "true", np.zeros((1, 2), np.uint32)))
    assert found[0] == pytest.approx(detection.os_snr.value, abs=1e-10)


@pytest.mark.parametrize(("against_noise", "floor"), [(20, "ln_bf"), (2, "os_snr")])
def test_known_noise_stands_in_for_a_bayes_factor_only_with_a_clear_common_process(
    significance, against_noise, floor
):
    found = replace(
        significance,
        detection=replace(significance.detection, ln_bf_curn_noise=Estimate(against_noise, 0.1)),
    )
    assert (
        ("simulations" in found.summary())
        == ("generalised_chi_squared" in found.summary())
        == (floor == "ln_bf")
    )
    least = max(found.counted("simulations", floor).p_value, found.exact[floor].p_value)
    assert found.supported("scrambles").p_value == least


def test_contributions_equal_differences_of_dense_bayes_factors(significance, detection):
    pattern = oracles.hellings_downs(detection.array.positions)
    patterns = [pattern, *(np.where(np.outer(k, k), pattern, np.eye(8)) for k in 1 - np.eye(8))]
    ln_bf = oracles.dense_bayes_factors(
        detection, detection.draw_order, np.full(9, 400), np.array(patterns)
    )
    values, errors = significance.contributions
    assert (np.abs(values - (ln_bf[0] - ln_bf[1:])) < 3 * np.hypot(errors, 0.02)).all()
    assert errors.max() < 0.1 < 0.5 < values.max()


def test_no_figure_goes_beyond_the_simulations(significance):
    loud = replace(significance.detection, os_snr=significance.detection.os_snr._replace(value=50))
    exact = significance.exact | {"os_snr": significance.exact["os_snr"]._replace(p_value=1e-20)}
    found = replace(significance, detection=loud, exact=exact)
    assert found.counted("phase_shifts", "os_snr").p_value == 1 / 3001
    assert found.supported("phase_shifts", "os_snr").p_value == 1 / 2001
    assert min(map(float, re.findall(r"p = (\S+)", repr(found)))) == 0.0005
    assert max(map(float, re.findall(r"(\S+) sigma", repr(found)))) == 3.3
    worse = {
        name: nulls | {"reanalyses": np.array([0, 99, 99.0])}
        for name, nulls in found.samples.items()
    }
    assert replace(found, samples=worse).supported("scrambles", "os_snr").p_value > 0.09


def test_a_sky_that_may_be_on_either_side_counts_against_the_detection(significance):
    table, observed = significance.sweeps["phase_shifts"], significance.observed("ln_bf")
    vague = table._replace(ln_bf=np.full(30, observed - 3), error=np.repeat([0.1, 0.9, 1.1], 10))
    assert (
        replace(significance, sweeps={"phase_shifts": vague}).counted("phase_shifts").exceed == 10
    )


def test_a_killed_run_resumes_and_other_chunks_change_nothing(
    significance, detection, tmp_path, monkeypatch
):
    cut = Nulls.tasks

    def small(self, job, kind, keys):
        parts = np.split(keys, [3, 20]) if len(keys) > 20 else [keys]
        return [task for part in parts for task in cut(self, job, kind, part)]

    def fatal(stage, fraction):
        if len(list(tmp_path.iterdir())) > 5:
            raise KeyboardInterrupt

    monkeypatch.setattr(Nulls, "tasks", small)
    with pytest.raises(KeyboardInterrupt):
        jaxpta.null_distribution(detection, **SMALL_NULLS, checkpoint=tmp_path, progress=fatal)
    damaged, *kept = sorted(tmp_path.iterdir())
    damaged.write_bytes(damaged.read_bytes()[:200])
    times = [path.stat().st_mtime_ns for path in kept]
    resumed = jaxpta.null_distribution(detection, **SMALL_NULLS, checkpoint=tmp_path)
    assert times == [path.stat().st_mtime_ns for path in kept]
    assert len(kept) + 1 < len(list(tmp_path.iterdir()))
    assert_same_nulls(resumed, significance)


def test_a_cluster_that_loses_a_worker_gives_the_same_numbers(significance, detection, cluster):
    def lose(stage, fraction):
        if fraction and stage == "Sky scrambles":
            cluster.sync(cluster.workers[0].close, executor_wait=False)

    found = jaxpta.null_distribution(
        detection, **SMALL_NULLS, scheduler=cluster.scheduler_address, progress=lose
    )
    assert len(cluster.scheduler.workers) == 1
    assert_same_nulls(found, significance)


@pytest.mark.slow
def test_a_lost_cluster_says_how_to_go_on(cluster):
    def stop(item, result):
        cluster.sync(cluster.scheduler.close)

    with pytest.raises(ConnectionError, match="run again"):
        run_tasks(time.sleep, [0.2] * 8, stop, cluster.scheduler_address)


def test_the_command_extends_its_own_result_and_trades_files(significance, tmp_path):
    significance.save(first := tmp_path / "first")
    np.testing.assert_equal(flattened(jaxpta.open_result(first)), flattened(significance))
    skies = [significance.sky("scrambles", row)[0] for row in range(45, 50)]
    jaxpta.write_scrambles(tmp_path / "in.npz", skies, significance.detection.array)
    options = "--scrambles 20 --phase-shifts 33 --os-draws 10 --seed 7 --independent 3"
    files = "--read-scrambles", tmp_path / "in.npz", "--write-scrambles", tmp_path / "out.npz"
    words = ["significance", first, "--out", out := tmp_path / "second", *options.split(), *files]
    done = CliRunner().invoke(application(), list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0
    summary, second = json.loads((out / "summary.json").read_text()), jaxpta.open_result(out)
    assert [summary[kind]["count"] for kind in ("scrambles", "phase_shifts", "file")] == [20, 33, 5]
    assert (summary["independent"]["count"], summary["independent"]["exhausted"]) == (3, False)
    assert summary["optimal_statistic"]["simulations"]["count"] == 2000
    old, new = significance.sweeps, second.sweeps
    np.testing.assert_array_equal(new["phase_shifts"].ln_bf[:30], old["phase_shifts"].ln_bf)
    np.testing.assert_allclose(new["file"].ln_bf, old["scrambles"].ln_bf[45:], atol=0.3)
    written = jaxpta.read_scrambles(tmp_path / "out.npz", second.detection.array)
    np.testing.assert_allclose(written, second.independent.positions)
    assert (out / "report.html").read_text(encoding="utf-8").count("<img") == 7


@pytest.mark.parametrize(
    "bad", [{"phase_shifts": -1}, {"scrambles": 10**9}, {"simulations": 0}, {"seed": 0.5}]
)
def test_bad_settings_are_named(detection, bad):
    with pytest.raises(jaxpta.InputError, match=next(iter(bad))):
        jaxpta.null_distribution(detection, **bad)


def test_other_and_unconverged_results_are_refused(detection, tmp_path):
    with pytest.raises(jaxpta.InputError, match="not converged: Stuck"):
        jaxpta.null_distribution(replace(detection, problems=("Stuck.",)))
    shutil.copy(
        oracles.__file__.replace("oracles.py", "results/stored/study-1.nc"), tmp_path / "result.nc"
    )
    with pytest.raises(jaxpta.InputError, match="not a result of detect"):
        jaxpta.null_distribution(tmp_path)


@pytest.mark.slow
def test_a_reanalysis_is_a_new_data_set_fixed_by_its_key(detection):
    keys = np.array([[1, 2], [3, 4], [1, 2]], np.uint32)
    ln_bf, snr = Nulls(detection, 0, {})(null_tasks.Task("reanalyses", "reanalyses", keys))
    assert (ln_bf[0], snr[0]) == (ln_bf[2], snr[2])
    assert ln_bf[0] != ln_bf[1] and snr[0] != snr[1]
    # The real data are correlated, and these are not.
    assert (ln_bf < detection.ln_bf_hd_curn.value).all() and (np.abs(snr) < 3).all()
