"""What long jobs share: spreading work over the cores, and reporting progress."""

import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial, wraps
from importlib.metadata import version
from typing import Any

import jax
import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Progress = Callable[[str, float], None]
"""Told the name of a stage and the fraction of it that is done."""


def silent(stage: str, fraction: float) -> None:
    """The `Progress` that shows nothing."""


def package_versions() -> dict[str, str]:
    """What a stored result says of the software that made it."""
    names = "jaxpta", "jax", "jaxlib", "numpy", "scipy", "blackjax", "numpyro"
    return {name: version(name) for name in names}


_thread = threading.local()
_libraries = cache(ThreadpoolController)
on_one_core = jax.make_user_context(False)
"""Its `value` is true while a `worker_jit` is traced."""


@contextmanager
def single_threaded_blas() -> Generator[None]:
    """On one pulsar's matrices, BLAS threads cost several times what they save."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


def worker_jit(function: Callable, wide: bool = False, **options: Any) -> Callable:
    """`jax.jit` for the calls that `parallel_map` makes. No other `jit` can enclose one.

    By default XLA hands parts of a program to its own threads. Where every core has a call already,
    that nearly doubles the time. `wide` registers, on a processor that has them, speed long float32
    products by a third, and slow the rest a little.
    """
    flags = {
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_prefer_vector_width": 512 if wide else 256,
        "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    }

    @wraps(function)
    def traced(*arguments: Any, **named: Any) -> Any:
        with on_one_core(True):
            return function(*arguments, **named)

    return jax.jit(traced, compiler_options=flags, **options)


def sampler_key(seed: Any) -> jax.Array:
    """A key whose generator compiles in a seventh of the time of JAX's default one."""
    return jax.random.key(seed, impl="philox4x32")


def as_worker[Item, Result](function: Callable[[Item], Result], item: Item) -> Result:
    """Call `function` on a thread that has one core: from now on, its `parallel_map` is serial."""
    _thread.is_worker = True
    return jax.block_until_ready(function(item))


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], most: int = sys.maxsize
) -> list[Result]:
    """`function` of each item, in order, with one thread for each core, up to the `most`.

    Our matrices are too small for XLA or BLAS to share among cores, but compiled code releases the
    interpreter's lock, so whole calls run side by side. Within such a call, the cores are taken.
    """
    call = partial(as_worker, function)
    if getattr(_thread, "is_worker", False):
        return list(map(call, items))
    # On a shared cluster node, a job may use only some of the cores.
    threads = min(os.process_cpu_count() or 1, most)
    with single_threaded_blas(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(call, items))
