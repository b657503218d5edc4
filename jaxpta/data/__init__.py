"""From files to arrays. Everything here is NumPy, and nothing else reads users' data."""

from jaxpta.data.array import PulsarArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.compression import compress
from jaxpta.data.loading import load
from jaxpta.data.pulsar import Pulsar

__all__ = ["CompressedArray", "Pulsar", "PulsarArray", "compress", "load"]
