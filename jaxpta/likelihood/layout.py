"""Arranging a compressed array for speed: each pulsar in its own range, grouped by its size."""

from collections.abc import Mapping

import jax
import numpy as np

from jaxpta.data import CompressedArray
from jaxpta.devices import on_gpu
from jaxpta.likelihood.compressed import CompressedKernel, Group
from jaxpta.likelihood.own import OwnBins
from jaxpta.running import parallel_map, single_threaded_blas
from jaxpta.spectra import YEAR

# A direction is dropped if no power law up to this amplitude, with gamma from 0 to 7, would move
# the data along it by more than `_NEGLIGIBLE` of the white noise.
_LOUDEST = 1e-11
_NEGLIGIBLE = 1e-5
# Group sizes, as fractions of the columns. Above the last, the column space is the cheaper one.
_GROUP_SIZES = (0.52, 0.66)
# Below this many pulsars, or on a GPU, groups cost more in overhead and compilation than they save.
_FEWEST_TO_GROUP = 16
_PADDING = 8
# Pulsars with fewer columns get a group of their own if that saves this share of all arithmetic.
_WORTH_A_GROUP = 0.05


def ceilings(array: CompressedArray, own: Mapping[str, OwnBins], common_bins: int) -> np.ndarray:
    """The largest standard deviation of each pulsar's coefficients, or 0 for an unused column."""
    number = np.arange(1, array.starts.max() + 1)
    common = OwnBins(number / array.span, (number <= common_bins) / array.span)
    ceiling = np.zeros((len(array), len(number)))
    for kind, (frequencies, widths) in {"common": common, **own}.items():
        steepest = np.minimum(1.0, frequencies * YEAR) ** -7
        # In TempoNest's units, DM amplitudes run ten times higher.
        loudest = _LOUDEST * (10 if kind == "dm_gp" else 1)
        ceiling = np.maximum(ceiling, loudest * np.sqrt(steepest * YEAR**3 * widths / 12) / np.pi)
    return np.repeat(ceiling, 2, axis=-1)


@single_threaded_blas()
def build_kernel(
    basis: np.ndarray, data: np.ndarray, ceiling: np.ndarray, common_bins: int
) -> CompressedKernel:
    """The likelihood of a compressed array's fields, with common processes on the first bins."""
    common, used = 2 * common_bins, ceiling > 0
    counts = np.maximum(2, used.sum(axis=1))
    groups, common_ranks = [], np.zeros(len(data), dtype=int)

    def in_own_range(pulsar: tuple[int, np.ndarray]) -> tuple[np.ndarray, np.ndarray, int]:
        index, own = pulsar
        own_basis = basis[index][:, own] * used[index, own]
        return own_basis, *_range(own_basis * ceiling[index, own], common)

    for members in _of_like_width(counts):
        width = counts[members].max()
        columns = np.argsort(~used[members], axis=1, kind="stable")[:, :width]
        rows, values = np.zeros((len(members), width, width)), np.zeros((len(members), width))
        ranks = np.zeros(len(members), dtype=int)
        found = parallel_map(in_own_range, zip(members, columns, strict=True))
        for place, (index, (own_basis, rotation, rank)) in enumerate(
            zip(members, found, strict=True)
        ):
            ranks[place], common_ranks[index] = rotation.shape[1], rank
            rows[place, width - ranks[place] :] = rotation.T @ own_basis
            rows[place, : width - common_ranks[index], :common] = 0.0
            values[place, width - ranks[place] :] = rotation.T @ data[index]

        sizes = np.array([*(max(1, int(part * width)) for part in _GROUP_SIZES), width])
        size_of = sizes[np.searchsorted(sizes, ranks)]
        if len(members) < _FEWEST_TO_GROUP or on_gpu():
            size_of[:] = size_of.max()
        for size in np.unique(size_of):
            chosen = size_of == size
            group = Group.of(members[chosen], rows[chosen, -size:], values[chosen, -size:])
            groups.append(group._replace(columns=None if used.all() else columns[chosen]))

    live = (np.arange(common) >= common - common_ranks[:, None]).ravel()
    kept = np.argsort(~live, kind="stable")[: -(-max(1, int(live.sum())) // _PADDING) * _PADDING]
    order = np.argsort(np.concatenate([group.pulsars for group in groups]))
    return CompressedKernel(*jax.device_put((tuple(groups), order, np.sort(kept))))


def _of_like_width(counts: np.ndarray) -> list[np.ndarray]:
    """The cheapest sets of pulsars to pad to one number of columns, by dynamic programming."""
    widths, overhead = np.unique(counts), _WORTH_A_GROUP * (counts**3.0).sum()
    best: dict[int, tuple[float, list[int]]] = {0: (0.0, [])}
    for width in widths:
        best[width] = min(
            (
                cost + overhead + ((counts > top) & (counts <= width)).sum() * width**3.0,
                [*tops, width],
            )
            for top, (cost, tops) in best.items()
        )
    sets = np.searchsorted(best[widths[-1]][1], counts)
    return [np.flatnonzero(sets == index) for index in np.unique(sets)]


def _range(loudest: np.ndarray, common: int) -> tuple[np.ndarray, int]:
    """An orthonormal basis of the columns' range, and how many vectors span the common columns.

    Those come last, and each part runs from weak to strong. That grading keeps the Cholesky
    factor accurate when the variances span thirty decades.
    """
    directions, strengths, _ = np.linalg.svd(loudest[:, :common])
    rank = int((strengths > _NEGLIGIBLE).sum())
    outside = directions[:, rank:]
    beyond = outside.T @ loudest[:, common:]
    rest, strengths, _ = np.linalg.svd(beyond, full_matrices=False)
    strong_first = np.column_stack(
        [directions[:, :rank], outside @ rest[:, strengths > _NEGLIGIBLE]]
    )
    return strong_first[:, ::-1], rank
