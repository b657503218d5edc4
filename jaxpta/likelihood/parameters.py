"""A model's parameters: from names and priors at the edge to plain vectors inside."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.errors import InputError, nearest
from jaxpta.priors import Fixed, JointPrior, Normal, as_prior

# A pulsar that lacks a process which others have holds its place with fixed parameters named so.
ABSENT = "(absent) "
# Above this amplitude, a covariance can be singular to rounding.
_LOUDEST = -8.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ParameterSpace:
    """All parameters, fixed ones included. Users' vectors, `theta`, hold the `free` ones."""

    prior: JointPrior
    names: tuple[str, ...] = field(metadata={"static": True})
    free: tuple[int, ...] = field(metadata={"static": True})

    @classmethod
    def of(
        cls, defaults: Mapping[str, tuple[str, Any]], given: Mapping[str, Any]
    ) -> ParameterSpace:
        """`defaults` has each parameter's family and prior; `given` overrules by name or family."""
        known = {*defaults, *(family for family, _ in defaults.values())}
        known = {name for name in known if not name.startswith(ABSENT)}
        for key in given:
            if ABSENT + key in defaults:
                raise InputError(
                    f"There is a prior for {key!r}, but that pulsar has no such noise."
                )
            if key not in known:
                raise InputError(
                    f"There is a prior for {key!r}, but no such parameter. "
                    f"The nearest is {nearest(key, known)}."
                )
        priors = [
            as_prior(name, given.get(name, given.get(family, default)))
            for name, (family, default) in defaults.items()
        ]
        for name, prior in zip(defaults, priors, strict=True):
            top = min(prior.high, prior.mean) if isinstance(prior, Normal) else prior.high
            if name.endswith("log10_A") and top > _LOUDEST:
                raise InputError(
                    f"The prior of {name} reaches {top:g}, and the most is {_LOUDEST:g}. "
                    "It is the log10 of a strain, such as -14.5."
                )
        free = tuple(index for index, prior in enumerate(priors) if not isinstance(prior, Fixed))
        return cls(JointPrior.of(priors), tuple(defaults), free)

    @property
    def free_names(self) -> tuple[str, ...]:
        return tuple(self.names[index] for index in self.free)

    def complete(self, theta: Float[Array, " free"]) -> Float[Array, " parameter"]:
        """`theta` with the fixed parameters put in."""
        if jnp.shape(theta) != (len(self.free),):
            raise InputError(
                f"theta must be a vector of the {len(self.free)} free parameters, as "
                "model.parameters({...}) makes; use jax.vmap for many."
            )
        if len(self.free) == len(self.names):
            return jnp.asarray(theta)
        values = self.prior.from_normal(jnp.zeros(len(self.names)))
        return values.at[np.array(self.free, dtype=int)].set(theta)

    def restrict[Values: (Array, np.ndarray)](self, values: Values) -> Values:
        """The free parameters among all, along the last axis."""
        return values[..., np.array(self.free, dtype=int)]  # pyrefly: ignore[bad-return]

    def vector(self, values: Mapping[str, Any]) -> Float[Array, " free"]:
        """`theta` from named values."""
        for name in self.free_names:
            if name not in values:
                unused = [key for key in values if key not in self.names]
                raise InputError(
                    f"No value is given for {name!r}. "
                    f"The nearest unused key is {nearest(name, unused)}."
                )
        concrete = {
            name: values[name]
            for name in self.names
            if name in values and not isinstance(values[name], jax.core.Tracer)
        }
        for name, value in concrete.items():
            if np.ndim(value) or np.asarray(value).dtype.kind not in "fiu" or np.isnan(value):
                raise InputError(f"{name} must be one number, not {value!r}.")
        if fixed := concrete.keys() - self.free_names:
            for name, prior in zip(self.names, self.prior.unstack(), strict=True):
                if name in fixed and not np.isclose(concrete[name], prior.low, rtol=1e-3):
                    raise InputError(f"{name} is fixed at {prior.low:g}, not {concrete[name]:g}.")
        return jnp.array([values[name] for name in self.free_names], dtype=float)
