"""The ways to break a correlation pattern: false positions, shifted phases, or both."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from jaxpta import sky
from jaxpta.elementary import cosine_and_sine
from jaxpta.likelihood import Model
from jaxpta.likelihood.modes import Template

# Whether each kind moves the pulsars, and whether it shifts their phases.
KINDS = {"scrambles": (True, False), "phase_shifts": (False, True), "combined": (True, True)}

Keys = UInt32[np.ndarray, "sky 2"]


def random_keys(rng: np.random.Generator, count: int) -> Keys:
    """Keys of unfiltered skies: choosing them by their match would change the null."""
    return rng.integers(2**32, size=(count, 2), dtype=np.uint32)


def wrapped(key: UInt32[Array | np.ndarray, "2"]) -> PRNGKeyArray:
    return jax.random.wrap_key_data(jnp.asarray(key), impl="threefry2x32")


def scramble_positions(key: UInt32[Array | np.ndarray, "2"], pulsars: int) -> sky.Positions:
    """The pulsars' false positions in the scramble with this key."""
    return sky.random_positions(wrapped(key), pulsars)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Family:
    """Each key stands for one sky. Without `moves`, its first word chooses among the `skies`.

    `shiftable` is 0 for a bin that has no phase, at the Nyquist frequency, and otherwise 1. It is
    None if the family shifts nothing.
    """

    true: sky.Correlation
    skies: Float[Array, "sky pulsar 3"]
    shiftable: Float[Array, " bin"] | None
    moves: bool = field(metadata={"static": True})

    @classmethod
    def of(cls, model: Model, positions: np.ndarray, kind: str | np.ndarray) -> Family:
        """One of `KINDS`, or a list of given skies."""
        true = jnp.asarray(model.cross[0]) + jnp.eye(len(positions))
        if not isinstance(kind, str):
            return cls(true, jnp.asarray(kind), None, False)
        (moves, shifts), bins = KINDS[kind], model.common_bins
        shiftable = model.kernel.present[0, 0, :bins] if model.binned else jnp.ones(bins)
        return cls(true, jnp.asarray(positions)[None], shiftable if shifts else None, moves)

    def positions(self, key: Array) -> sky.Positions:
        if self.moves:
            return scramble_positions(key, len(self.true))
        return self.skies[key[0] % len(self.skies)]

    def phases(self, key: Array) -> Float[Array, "pulsar bin"] | None:
        if self.shiftable is None:
            return None
        shape = len(self.true), len(self.shiftable)
        turns = jax.random.uniform(jax.random.fold_in(wrapped(key), 1), shape)
        return 2 * jnp.pi * turns * self.shiftable

    def template(self, key: Array) -> Template:
        cross, phases = sky.off_diagonal(sky.hellings_downs(self.positions(key))), self.phases(key)
        if phases is None:
            return Template(cross)
        return Template(cross, jnp.stack(cosine_and_sine(phases), axis=-1))

    @jax.jit
    def templates(self, keys: Keys) -> tuple[Template, Array, Array]:
        """With each sky's matches M and M-bar, which take no account of phases."""
        skies = jax.vmap(self.template)(jnp.asarray(keys))
        patterns = jnp.eye(len(self.true)) + skies.cross
        whole, cross = (jax.vmap(measure, (0, None)) for measure in (sky.match, sky.cross_match))
        return skies, whole(patterns, self.true), cross(patterns, self.true)
