"""This machine's devices: how much they hold, and one compiled loop that they share."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxpta.running import worker_jit

Tree = TypeVar("Tree")

# A list that can never be longer than this stays on one device.
_FEWEST_TO_SHARE = 16


def memory() -> int | None:
    """The bytes that JAX may use on one GPU, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def at_once(on_cpu: int, row_bytes: int, most: int) -> int:
    """How many rows to work on together. A CPU wants them in its cache, and a GPU wants many.

    Several calls may be under way, so each gets a thirty-second of the GPU's memory.
    """
    if (limit := memory()) is None:
        return on_cpu
    return max(1, min(limit // 32 // row_bytes, most))


def _mesh(capacity: int) -> Mesh | None:
    devices = jax.local_devices()
    return Mesh(devices, ("row",)) if len(devices) > 1 and capacity >= _FEWEST_TO_SHARE else None


def replicated(tree: Tree, capacity: int) -> Tree:
    """A copy on each device that `over_rows` uses at this `capacity`, to save one at every call."""
    mesh = _mesh(capacity)
    return jax.device_put(tree, mesh and NamedSharding(mesh, PartitionSpec()))


@cache
def _program(prepare: Callable, block: int, mesh: Mesh | None, static: tuple) -> Callable:
    # A GPU would otherwise multiply float32 matrices with ten-bit fractions.
    @jax.default_matmul_precision("highest")
    def loop(shared: tuple, rows: Array, count: Array) -> Array:
        work, blocks = jax.jit(prepare(*shared, *static)), rows.reshape(-1, block, *rows.shape[2:])
        empty = jnp.zeros((len(blocks), *work.eval_shape(blocks[0]).shape))
        found = lax.fori_loop(
            0, -(-count[0] // block), lambda i, found: found.at[i].set(work(blocks[i])), empty
        )
        return lax.collapse(found, 0, 2)[None]

    loop.__name__ = prepare.__name__
    if mesh is None:
        return worker_jit(loop)
    whole, split = PartitionSpec(), PartitionSpec("row")
    specs: dict[str, Any] = {"in_specs": (whole, split, split), "out_specs": split}
    return worker_jit(jax.shard_map(loop, mesh=mesh, check_vma=False, **specs))


def over_rows(
    prepare: Callable[..., Callable[[Array], Array]],
    shared: tuple,
    rows: np.ndarray,
    capacity: int,
    block: int,
    static: tuple = (),
) -> np.ndarray:
    """`prepare(*shared, *static)` gives a function of `block` rows; this is its value for each row.

    One compilation serves any number of `rows` up to `capacity`. They are dealt out to the devices,
    which never wait for each other.
    """
    mesh = _mesh(capacity)
    hands, shape = mesh.size if mesh else 1, rows.shape[1:]
    each = -(-capacity // (hands * block)) * block
    dealt = np.resize(rows, (each, hands, *shape)).swapaxes(0, 1)
    counts = (len(rows) + np.arange(hands)[::-1]) // hands
    found = np.asarray(_program(prepare, block, mesh, static)(shared, dealt, counts))
    return found.swapaxes(0, 1).reshape(-1, *found.shape[2:])[: len(rows)]
