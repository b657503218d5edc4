"""Priors of single parameters, and their product over a model's parameters."""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float

from jaxpta.errors import InputError


class Uniform(NamedTuple):
    """Flat from `low` to `high`. A plain pair `(low, high)` means the same."""

    low: float
    high: float

    def log_density(self, value: Array) -> Array:
        return -jnp.log(self.high - self.low) + 0 * value

    def quantile(self, level: Array) -> Array:
        return self.low + (self.high - self.low) * level

    def level(self, value: Array) -> Array:
        return (value - self.low) / (self.high - self.low)


class LinearExp(NamedTuple):
    """For a `log10_A` from `low` to `high`: flat in `A` itself, as upper limits use."""

    low: float
    high: float

    def log_density(self, value: Array) -> Array:
        below_top = math.log(10) * (value - self.high)
        return below_top + math.log(math.log(10)) - jnp.log1p(-(10.0 ** (self.low - self.high)))

    def quantile(self, level: Array) -> Array:
        return self.high + jnp.log10(level + (1 - level) * 10.0 ** (self.low - self.high))

    def level(self, value: Array) -> Array:
        bottom = 10.0 ** (self.low - self.high)
        return (10.0 ** (value - self.high) - bottom) / (1 - bottom)


class Normal(NamedTuple):
    """A Gaussian, cut to the range from `low` to `high` if these are given."""

    mean: float
    sd: float
    low: float = -math.inf
    high: float = math.inf

    def _levels(self) -> tuple[Array, Array]:
        return ndtr((self.low - self.mean) / self.sd), ndtr((self.high - self.mean) / self.sd)

    def log_density(self, value: Array) -> Array:
        below, above = self._levels()
        return jax.scipy.stats.norm.logpdf(value, self.mean, self.sd) - jnp.log(above - below)

    def quantile(self, level: Array) -> Array:
        below, above = self._levels()
        return self.mean + self.sd * ndtri(below + level * (above - below))

    def level(self, value: Array) -> Array:
        below, above = self._levels()
        return (ndtr((value - self.mean) / self.sd) - below) / (above - below)


class Fixed(NamedTuple):
    """A parameter held at `value`. A plain number means the same."""

    value: float

    @property
    def low(self) -> float:
        return self.value

    @property
    def high(self) -> float:
        return self.value

    def log_density(self, value: Array) -> Array:
        return jnp.zeros_like(value)

    def quantile(self, level: Array) -> Array:
        return self.value + jnp.zeros_like(level)

    def level(self, value: Array) -> Array:
        return jnp.full_like(value, 0.5)


Prior = Uniform | LinearExp | Normal | Fixed
KINDS: dict[str, Any] = {kind.__name__: kind for kind in (Uniform, LinearExp, Normal, Fixed)}


def as_prior(name: str, given: Any) -> Prior:
    """The prior that a user means by `given`, checked."""
    try:
        if isinstance(given, Prior):
            prior = type(given)(*map(float, given))
        elif isinstance(given, numbers.Real):
            prior = Fixed(float(given))
        elif isinstance(given, str):
            raise TypeError
        else:
            prior = Uniform(*map(float, given))
    except TypeError, ValueError:
        raise InputError(
            f"The prior of {name} must be a pair (low, high), a number, or one of "
            f"jaxpta.priors.{', '.join(KINDS)}; not {given!r}."
        ) from None
    if isinstance(prior, Normal):
        near = prior.low < prior.mean + 5 * prior.sd and prior.high > prior.mean - 5 * prior.sd
        valid = 0 < prior.sd < math.inf and prior.low < prior.high and near
    else:
        valid = all(map(math.isfinite, prior)) and (len(prior) == 1 or prior.low < prior.high)
    if not valid:
        raise InputError(f"The prior of {name} is empty or unbounded: {prior}.")
    return prior


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointPrior:
    """Independent priors over a vector, stacked by kind so that each kind is one operation."""

    stacks: tuple[Prior, ...]
    places: tuple[tuple[int, ...], ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, priors: Sequence[Prior]) -> JointPrior:
        stacks, places = [], []
        for kind in KINDS.values():
            if indices := [index for index, prior in enumerate(priors) if type(prior) is kind]:
                stacks.append(kind(*jax.device_put(list(np.array([priors[i] for i in indices]).T))))
                places.append(tuple(indices))
        return cls(tuple(stacks), tuple(places))

    def log_density(self, values: Float[Array, " parameter"]) -> Float[Array, ""]:
        """The normalised log density: minus infinity outside the support."""
        total = jnp.zeros(())
        for stack, places in zip(self.stacks, self.places, strict=True):
            value = values[np.array(places)]
            inside = (stack.low <= value) & (value <= stack.high)
            total += jnp.where(inside, stack.log_density(value), -jnp.inf).sum()
        return total

    def from_normal(self, scores: Float[Array, " parameter"]) -> Float[Array, " parameter"]:
        """Map standard normal variables to the prior. Samplers work on them: they have no edge."""
        levels = jnp.clip(ndtr(scores), 1e-300, 1 - 1e-16)
        return self._each(lambda stack, level: stack.quantile(level), levels)

    def to_normal(self, values: Float[Array, " parameter"]) -> Float[Array, " parameter"]:
        """The inverse of `from_normal`. It is not finite outside the support."""
        return ndtri(self._each(lambda stack, value: stack.level(value), values))

    def _each(self, function: Callable[[Prior, Array], Array], vector: Array) -> Array:
        if not self.stacks:
            return vector
        pairs = zip(self.stacks, self.places, strict=True)
        found = jnp.concatenate([function(stack, vector[np.array(at)]) for stack, at in pairs])
        return found[np.argsort(np.concatenate(self.places))]

    def unstack(self) -> list[Prior]:
        """The prior of each parameter, in order."""
        found = {
            place: type(stack)(*fields)
            for stack, places in zip(self.stacks, self.places, strict=True)
            for place, fields in zip(places, np.array(stack).T.tolist(), strict=True)
        }
        return [found[place] for place in sorted(found)]
