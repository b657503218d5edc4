"""From any array to the form that its likelihood takes, with the number of bins settled."""

from collections.abc import Mapping

from jaxpta.data.array import PulsarArray
from jaxpta.data.binned import BinnedArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.compression import compress
from jaxpta.data.model_file import ModelFile
from jaxpta.data.processes import MAX_BINS, USUAL_BINS
from jaxpta.errors import InputError, require_count
from jaxpta.running import Progress, silent

Prepared = CompressedArray | BinnedArray
AnyArray = PulsarArray | Prepared

_COMMON_BINS = 14


def with_model(array: AnyArray, model: ModelFile | None) -> AnyArray:
    """The array with the noise that a model file sets, if it sets any."""
    if model is None:
        return array
    if isinstance(array, PulsarArray):
        return array if array.model is model else array.with_model(model)
    if model.convention or model.noise or model.pulsars:
        raise InputError(
            f"{model.label} sets the pulsars' noise, which needs their TOAs. In a saved array "
            "it is settled: keep only [common] and [priors]."
        )
    return array


def settled_bins(
    array: AnyArray, red_bins: int | None, common_bins: Mapping[str, int | None]
) -> tuple[int, list[int]]:
    """The bins of the red noise and of the common processes.

    `common_bins` has each process's number under the name that messages give it. None is the usual
    number for TOAs, and all bins for evenly sampled data.
    """

    def settled(name: str, given: int | None, fewest: int, usual: int) -> int:
        usual, most = (array.bins,) * 2 if isinstance(array, BinnedArray) else (usual, MAX_BINS)
        require_count(name, count := usual if given is None else given, fewest, most)
        return int(count)

    red = settled("red_bins", red_bins, 0, USUAL_BINS)
    return red, [settled(name, given, 1, _COMMON_BINS) for name, given in common_bins.items()]


def prepare(
    array: AnyArray,
    red_bins: int | None,
    common_bins: Mapping[str, int | None],
    progress: Progress = silent,
) -> tuple[Prepared, int, list[int]]:
    """The array, compressed if it has TOAs, and its `settled_bins`."""
    red, common = settled_bins(array, red_bins, common_bins)
    if not isinstance(array, BinnedArray):
        array = compress(array, max(1, red, *common), progress)
    return array, red, common
