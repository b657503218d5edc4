"""Arranging a compressed array for speed: each pulsar in its own range, grouped by its size."""

import jax
import numpy as np

from jaxpta.data import CompressedArray
from jaxpta.likelihood.compressed import CompressedKernel, Group
from jaxpta.running import single_threaded_blas
from jaxpta.spectra import YEAR

# A direction is dropped if no power law up to this amplitude, with gamma from 0 to 7, would move
# the data along it by more than `_NEGLIGIBLE` of the white noise.
_LOUDEST = 1e-11
_NEGLIGIBLE = 1e-5
# Group sizes, as fractions of the columns. Above the last, the column space is the cheaper one.
_GROUP_SIZES = (0.52, 0.66)
# Below this many pulsars, several groups cost more in overhead and compilation than they save.
_FEWEST_TO_GROUP = 16
_PADDING = 8


@single_threaded_blas()
def build_kernel(array: CompressedArray, common_bins: int) -> CompressedKernel:
    """The likelihood kernel of `array`, for common processes on the lowest `common_bins`."""
    columns, common = 2 * array.bins, 2 * common_bins
    steepest = np.maximum(1.0, array.frequencies * YEAR) ** 7 / (array.frequencies * YEAR) ** 7
    ceiling = np.repeat(_LOUDEST * np.sqrt(steepest * YEAR**3 / (12 * np.pi**2 * array.span)), 2)
    basis, data = np.zeros_like(array.basis), np.zeros_like(array.data)
    ranks, common_ranks = np.zeros((2, len(array)), dtype=int)
    for index, (own_basis, own_data) in enumerate(zip(array.basis, array.data, strict=True)):
        rotation, common_ranks[index] = _range(own_basis * ceiling, common)
        ranks[index] = rotation.shape[1]
        basis[index, columns - ranks[index] :] = rotation.T @ own_basis
        basis[index, : columns - common_ranks[index], :common] = 0.0
        data[index, columns - ranks[index] :] = rotation.T @ own_data

    sizes = np.array([*(max(1, int(part * columns)) for part in _GROUP_SIZES), columns])
    size_of = sizes[np.searchsorted(sizes, ranks)]
    if len(array) < _FEWEST_TO_GROUP:
        size_of[:] = size_of.max()
    groups = []
    for size in np.unique(size_of):
        members = np.flatnonzero(size_of == size)
        rows, values = basis[members, -size:], data[members, -size:]
        fields = [members, np.pad(rows, ((0, 0), (0, 1), (0, 0))), values]
        if size == columns:
            fields.append(np.pad(rows.mT @ rows, ((0, 0), (0, 1), (0, 1))))
            fields.append(np.einsum("pij,pi->pj", rows, values))
        groups.append(Group(*jax.device_put(fields)))

    live = (np.arange(common) >= common - common_ranks[:, None]).ravel()
    kept = np.argsort(~live, kind="stable")[: -(-max(1, int(live.sum())) // _PADDING) * _PADDING]
    order = np.argsort(np.argsort(size_of, kind="stable"))
    return CompressedKernel(tuple(groups), *jax.device_put((order, np.sort(kept))))


def _range(loudest: np.ndarray, common: int) -> tuple[np.ndarray, int]:
    """An orthonormal basis of the columns' range, and how many vectors span the common columns.

    Those come last, and each part runs from weak to strong. That grading keeps the Cholesky
    factor accurate when the variances span thirty decades.
    """
    directions, strengths, _ = np.linalg.svd(loudest[:, :common])
    rank = int((strengths > _NEGLIGIBLE).sum())
    outside = directions[:, rank:]
    rest, strengths, _ = np.linalg.svd(outside.T @ loudest[:, common:], full_matrices=False)
    strong_first = np.column_stack(
        [directions[:, :rank], outside @ rest[:, strengths > _NEGLIGIBLE]]
    )
    return strong_first[:, ::-1], rank
