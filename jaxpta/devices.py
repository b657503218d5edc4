"""Work in the pieces that suit this machine: one row to a core, or large batches to each GPU."""

from collections.abc import Callable, Sequence
from functools import cache, partial, wraps
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from jaxpta.running import parallel_map, worker_jit

# A list that can never be longer than this stays on one device.
_FEWEST_TO_SHARE = 16


@cache
def memory() -> int | None:
    """The bytes that JAX may use on one GPU, or None on a CPU."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")


def on_gpu() -> bool:
    return memory() is not None


def at_once(on_cpu: int, row_bytes: int, most: int) -> int:
    """How many rows to work on together. A CPU wants them in its cache, and a GPU wants many.

    Several calls may be under way, so each gets a thirty-second of the GPU's memory.
    """
    if (limit := memory()) is None:
        return on_cpu
    return max(1, min(limit // 32 // row_bytes, most))


def switch(index: Array, branches: Sequence[Callable], *operands: Any) -> Any:
    """`lax.switch`. A GPU runs every branch, since it would stop to tell the host the `index`."""
    if not on_gpu():
        return lax.switch(index, branches, *operands)
    found = [branch(*operands) for branch in branches]
    return jax.tree.map(partial(lax.select_n, index), *found)


def rowwise(function: Callable) -> Callable:
    """`worker_jit` for a function whose first argument is what `map_rows` hands out."""

    @wraps(function)
    def stacked(rows: Any, *shared: Any) -> Any:
        return jax.vmap(lambda row: function(row, *shared))(rows)

    one, many = worker_jit(function), worker_jit(stacked)
    return wraps(function)(lambda *arguments: (many if on_gpu() else one)(*arguments))


def batches(count: int, size: int) -> list:
    """Indices of so many rows: one by one, or on a GPU `size` at a time, the last padded."""
    if not on_gpu():
        return list(range(count))
    return list(np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size))


def map_rows(work: Callable[[Any], Any], rows: Any, size: int) -> Any:
    """What `work` gives for each of the `batches` of a pytree of NumPy arrays, joined."""
    count = len(jax.tree.leaves(rows)[0])
    join: Any = np.concatenate if on_gpu() else np.array

    def call(index: Any) -> Any:
        return jax.device_get(work(jax.tree.map(lambda leaf: leaf[index], rows)))

    found = parallel_map(call, batches(count, size))
    return jax.tree.map(lambda *parts: join(parts)[:count], *found)


def _mesh(capacity: int) -> Mesh | None:
    devices = jax.local_devices()
    return Mesh(devices, ("row",)) if len(devices) > 1 and capacity >= _FEWEST_TO_SHARE else None


def replicated[Tree](tree: Tree, capacity: int) -> Tree:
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
        return worker_jit(loop, wide=True)
    whole, split = PartitionSpec(), PartitionSpec("row")
    specs: dict[str, Any] = {"in_specs": (whole, split, split), "out_specs": split}
    return worker_jit(jax.shard_map(loop, mesh=mesh, check_vma=False, **specs), wide=True)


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


def _stacked(stack: Any, shared: tuple, prepare: Callable, static: tuple) -> Callable:
    def run(task: Array) -> Array:
        return prepare(jax.tree.map(lambda leaf: leaf[task[0]], stack), *shared, *static)(task[1:])

    return jax.vmap(run)


def over_pairs(
    prepare: Callable[..., Callable[[Array], Array]],
    shared: tuple,
    pairs: np.ndarray,
    blocks: tuple[int, int],
    static: tuple = (),
) -> np.ndarray:
    """`over_rows` where `shared[0]` is a stack, for `pairs` of a rising index into that and a row.

    Each call has the shape `blocks`: so many blocks, of so many rows.
    """
    (owners, rows), (lanes, block) = pairs, blocks
    places = (np.arange(len(owners)) - np.searchsorted(owners, owners)) % block
    task = np.cumsum(places == 0) - 1
    tasks = np.empty((task[-1] + 1, 1 + block), np.int32)
    tasks[:, 0], tasks[:, 1:] = owners[places == 0], rows[places == 0, None]
    tasks[task, 1 + places] = rows
    size, given = lanes * jax.local_device_count(), (shared[0], shared[1:])
    found = [
        over_rows(_stacked, given, tasks[start : start + size], size, lanes, (prepare, static))
        for start in range(0, len(tasks), size)
    ]
    return np.concatenate(found)[task, places]
