"""Where each pulsar's own power laws lie among its columns."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jaxpta.data import BinnedArray, Prepared


class OwnBins(NamedTuple):
    """One kind of process. `widths` is `1 / span` in a pulsar's bins of it, and elsewhere 0.

    If all pulsars are alike, there is one row.
    """

    frequencies: Float[Array | np.ndarray, "pulsar bin"]
    widths: Float[Array | np.ndarray, "pulsar bin"]


def own_bins(array: Prepared, red_bins: int) -> dict[str, OwnBins]:
    """The kinds that any pulsar has, under the names of their parameters."""
    if isinstance(array, BinnedArray) or array.is_plain:
        size, kinds = array.bins, {"red_noise": ([0], [red_bins], [array.span])}
    else:
        size, starts, each = array.starts.max(), array.starts.T, array.processes
        red = [red_bins if own.red_bins is None else own.red_bins for own in each]
        spans = [own.span for own in each]
        kinds = {
            "red_noise": ([0], red, [array.span]),
            "dm_gp": (starts[0], [own.dm_bins for own in each], spans),
            "chrom_gp": (starts[1], [own.chromatic_bins for own in each], spans),
        }
    found = {}
    for name, columns in kinds.items():
        start, count, span = (np.array(column)[:, None] for column in columns)
        number = np.arange(1, size + 1) - start
        if (inside := (number > 0) & (number <= count)).any():
            found[name] = OwnBins(np.maximum(number, 1) / span, inside / span)
    return found
