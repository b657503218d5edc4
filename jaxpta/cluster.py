"""Independent tasks, on this machine's cores or on the workers of a Dask scheduler."""

import threading
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from importlib.metadata import version
from typing import Any

from jaxpta.errors import InputError
from jaxpta.running import as_worker, parallel_map, single_threaded_blas

_CONNECT_SECONDS = 20


def run_tasks[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    finished: Callable[[Item, Result], None],
    scheduler: str | None = None,
) -> None:
    """Tell `finished` each item and its `work`, one at a time, in any order, in this process.

    With a `scheduler`, `work` is pickled once for each worker, which needs none of our files. The
    tasks of a worker that dies go to the others.
    """
    if scheduler is not None:
        return _on_cluster(work, items, finished, scheduler)
    lock = threading.Lock()

    def run(item: Item) -> None:
        result = work(item)
        with lock:
            finished(item, result)

    parallel_map(run, items)


def _on_cluster(work: Callable, items: Sequence, finished: Callable, scheduler: str) -> None:
    try:
        import distributed
    except ImportError:
        raise InputError("A scheduler needs Dask: pip install 'jaxpta[cluster]'.") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {error}") from None
    with client:
        # A task and not scattered data, so that the scheduler can hand it to any later worker.
        shared = client.submit(_Sealed(work).opened, pure=False)
        futures = client.map(_task, items, work=shared, release=version("jaxpta"), pure=False)
        waiting = dict(zip(futures, items, strict=True))
        del futures
        if not client.scheduler_info()["workers"]:
            warnings.warn(f"Waiting for the first worker to join {scheduler}.", stacklevel=4)
        try:
            for future in distributed.as_completed(waiting, client.loop):
                finished(waiting.pop(future), future.result())
        except (CancelledError, distributed.KilledWorker) as error:
            raise ConnectionError(
                f"The cluster at {scheduler} could not finish a task ({type(error).__name__}): it "
                "has stopped, or its workers lack memory. With a checkpoint, run again to resume."
            ) from error


class _Sealed:
    """Dask takes apart the containers and dataclasses that it finds among a task's arguments."""

    def __init__(self, content: Any):
        self._content = content

    def opened(self) -> Any:
        return self._content


def _task(item: Any, work: Callable, release: str) -> Any:
    if (own := version("jaxpta")) != release:
        raise InputError(f"A worker has jaxpta {own}, and this machine has {release}.")
    with single_threaded_blas():
        return as_worker(work, item)
