"""Filling the tables of nulls chunk by chunk, with each chunk kept as it finishes."""

import hashlib
from collections import Counter
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np

from jaxpta.cluster import run_tasks
from jaxpta.data.archives import open_archive, write_archive
from jaxpta.errors import InputError
from jaxpta.pipelines.null_tasks import Nulls, Task
from jaxpta.results.significance import NULLS
from jaxpta.running import Progress

Columns = tuple[np.ndarray, ...]


def filled(
    nulls: Nulls,
    keys: dict[tuple[str, str], np.ndarray],
    known: dict[tuple[str, str], Columns],
    folder: Path | None,
    scheduler: str | None,
    progress: Progress,
) -> dict[tuple[str, str], Columns]:
    """The columns of every null that has a key: the `known` rows first, and then new ones."""
    plan = {n: nulls.tasks(*n, own[len(known.get(n, [()])[0]) :]) for n, own in keys.items()}
    found, done = nulls.detection, {}
    source = hashlib.sha256(repr((version("jaxpta"), nulls.seed, found.ln_bf_hd_curn)).encode())
    for part in (found.curn.draws, found.draw_order, found.array.positions):
        source.update(part.tobytes())

    given = {kind: hashlib.sha256(skies.tobytes()).digest() for kind, skies in nulls.skies.items()}

    def name_of(task: Task) -> str:
        hasher = source.copy()
        hasher.update(task.keys.tobytes() + given.get(task.kind, b""))
        return f"{task.job}-{task.kind}-{hasher.hexdigest()[:20]}.npz"

    def stage_of(task: Task) -> str:
        return "Optimal statistic" if task.job == "optimal" else NULLS[task.kind]

    # Unlike tasks come side by side, so that no core waits while another builds what they share.
    ranked = [(rank, task) for tasks in plan.values() for rank, task in enumerate(tasks)]
    tasks = [task for _, task in sorted(ranked, key=lambda pair: pair[0])]
    totals, counts = Counter(map(stage_of, tasks)), Counter[str]()

    def take(task: Task, columns: Columns) -> None:
        done[name_of(task)] = columns
        counts[stage := stage_of(task)] += 1
        progress(stage, counts[stage] / totals[stage])

    def finished(task: Task, columns: Columns) -> None:
        if folder:
            named = {f"column_{index}": column for index, column in enumerate(columns)}
            write_archive(folder / name_of(task), True, **named)
        take(task, columns)

    for stage in totals:
        progress(stage, 0.0)
    if folder:
        for task in tasks:
            with suppress(InputError), open_archive(folder / name_of(task)) as file:
                take(task, tuple(file[name] for name in sorted(file) if name.startswith("column")))
    run_tasks(nulls, [task for task in tasks if name_of(task) not in done], finished, scheduler)
    tables = {}
    for name, own in keys.items():
        parts = [known[name]] if name in known else []
        parts += [done[name_of(task)] for task in plan[name]]
        if len(own):
            tables[name] = tuple(
                np.concatenate(part)[: len(own)] for part in zip(*parts, strict=True)
            )
    return tables
