"""From any array to the form that its likelihood takes, with the number of bins settled."""

from collections.abc import Mapping

from jaxpta.data.array import PulsarArray
from jaxpta.data.binned import BinnedArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.compression import MAX_BINS, compress
from jaxpta.errors import require_count
from jaxpta.running import Progress, silent

Prepared = CompressedArray | BinnedArray
AnyArray = PulsarArray | Prepared

_RED_BINS, _COMMON_BINS = 30, 14


def prepare(
    array: AnyArray,
    red_bins: int | None,
    common_bins: Mapping[str, int | None],
    progress: Progress = silent,
) -> tuple[Prepared, int, list[int]]:
    """The array, and the bins of its red noise and of its common processes.

    `common_bins` has each process's number under the name that messages give it. None is the usual
    number for TOAs, and all bins for evenly sampled data.
    """

    def settled(name: str, given: int | None, fewest: int, usual: int) -> int:
        usual, most = (array.bins,) * 2 if isinstance(array, BinnedArray) else (usual, MAX_BINS)
        require_count(name, count := usual if given is None else given, fewest, most)
        return int(count)

    red = settled("red_bins", red_bins, 0, _RED_BINS)
    common = [settled(name, given, 1, _COMMON_BINS) for name, given in common_bins.items()]
    if not isinstance(array, BinnedArray):
        array = compress(array, max(1, red, *common), progress)
    return array, red, common
