import jax
jax.config.update("jax_enable_x64", True)
from jaxpta.data import *
from jaxpta.likelihood import *
