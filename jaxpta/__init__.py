"""Fast, differentiable analysis of pulsar timing arrays. Importing it turns on JAX's float64."""

from importlib.metadata import version

import jax
import lazy_loader

jax.config.update("jax_enable_x64", True)
# Compiled calls then run on the threads that make them, where `parallel_map` is 1.5x faster.
jax.config.update("jax_cpu_enable_async_dispatch", False)

__version__ = version("jaxpta")
# The public names are in `__init__.pyi`. Importing them all would take several times as long as
# JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
