"""Pure likelihood kernels, and the `Model` that gives their parameters names and priors."""

from jaxpta.likelihood.model import Model
from jaxpta.likelihood.process import Process

__all__ = ["Model", "Process"]
