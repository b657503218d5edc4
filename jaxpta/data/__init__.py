"""From files to arrays. Everything here is NumPy, and nothing else reads users' data."""

from jaxpta.data.array import PulsarArray
from jaxpta.data.binned import BinnedArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.compression import compress
from jaxpta.data.loading import load
from jaxpta.data.preparation import AnyArray, Prepared, prepare
from jaxpta.data.pulsar import Pulsar

__all__ = [
    "AnyArray",
    "BinnedArray",
    "CompressedArray",
    "Prepared",
    "Pulsar",
    "PulsarArray",
    "compress",
    "load",
    "prepare",
]
