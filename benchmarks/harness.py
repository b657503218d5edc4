"""Timing rivals side by side, the yardstick for whole jobs, and the printed tables."""

import json
import os
import platform
import time
from pathlib import Path

import jax
import numpy as np
import scipy.linalg
from rich.console import Console
from rich.table import Table

import jaxpta
from jaxpta.data.writing import file_name, write_pulsar

DATA = Path(os.environ.get("JAXPTA_TEST_DATA", "../shared"))
# The variable that names the file in which `python -m benchmarks` collects the ratios.
RATIOS = "JAXPTA_BENCHMARK_RATIOS"


def side_by_side(calls: dict, seconds: float = 2.0, rounds: int = 5) -> dict[str, float]:
    """Median seconds of each call, which is given a counter so that it can vary its input.

    The rivals take turns, so that a busy moment on the machine falls on all of them.
    """
    times: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        jax.block_until_ready(call(0))
    for _ in range(rounds):
        for name, call in calls.items():
            time.sleep(0.2)  # lets the last rival's BLAS threads stop spinning
            end = time.perf_counter() + seconds / rounds
            while (start := time.perf_counter()) < end:
                jax.block_until_ready(call(len(times[name]) + 1))
                times[name].append(time.perf_counter() - start)
    return {name: float(np.median(values)) for name, values in times.items()}


def ratio(feature: str, rival: str, value: float) -> str:
    """How many times faster we are, as text. It is also kept for the final ranking."""
    with Path(os.environ.get(RATIOS, os.devnull)).open("a") as file:
        print(json.dumps([feature, rival, float(value)]), file=file)
    return f"{value:,.1f}x"


def against_the_best(feature: str, seconds: dict[str, float]) -> str:
    """The `ratio` of the fastest entry of `seconds` but "jaxpta" to that one."""
    rivals = {name: value for name, value in seconds.items() if name != "jaxpta"}
    if not rivals:
        return "-"
    best = min(rivals, key=rivals.get)
    return ratio(feature, best, rivals[best] / seconds["jaxpta"])


def write_simulation(folder: Path, **settings) -> list[Path]:
    """`simulate_array` as feather files, which the peers read too."""
    folder.mkdir()
    for pulsar in jaxpta.simulate_array(**settings).array:
        write_pulsar(pulsar, folder / file_name(pulsar))
    return sorted(folder.iterdir())


def dense_cholesky_seconds(size: int = 1876) -> float:
    """The floor under one conventional Hellings-Downs likelihood; by default, NANOGrav 15-yr's."""
    factor = np.random.default_rng(0).normal(size=(size, size))
    matrix = factor @ factor.T + np.eye(size)
    return side_by_side({"cholesky": lambda _: scipy.linalg.cholesky(matrix)})["cholesky"]


def timed(function, *args, **kwargs):
    """The result of one call, and its seconds."""
    start = time.perf_counter()
    result = jax.block_until_ready(function(*args, **kwargs))
    return result, time.perf_counter() - start


def show(title: str, columns: list[str], rows: list[list[str]]) -> None:
    machine = (
        f"{os.process_cpu_count()} cores, {jax.devices()[0].device_kind}, "
        f"Python {platform.python_version()}, jax {jax.__version__}"
    )
    table = Table(*columns, title=title, caption=machine)
    for row in rows:
        table.add_row(*row)
    Console(width=130).print(table)
