"""The 18-parameter `h_c(f)` as the spectrum of a common process."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxpta.astro.mergers import PAPER
from jaxpta.astro.physics import Parameters, Physics
from jaxpta.astro.prior import NAMES, Prior
from jaxpta.astro.strain import characteristic_strain
from jaxpta.priors import Normal
from jaxpta.spectra import YEAR, strain_to_psd


@dataclass(frozen=True)
class BinarySpectrum:
    """Its parameters are those of `Parameters`. The array's own span sets the high-frequency drop.

    A model's priors are independent, so they are the standard prior's box without its observed
    bands. `fit_astro` has the bands too.
    """

    physics: Physics = PAPER

    @property
    def priors(self) -> dict[str, Any]:
        return dict(zip(NAMES, zip(*Prior.named(), strict=True), strict=True))

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        span_yr: Any = 1 / (frequencies[0] * YEAR)
        strain = characteristic_strain(frequencies, Parameters(*args), span_yr, self.physics)
        return strain_to_psd(frequencies, strain)


@dataclass(frozen=True)
class ScoredSpectrum:
    """The same in terms of a prior's scores, which is what a sampler needs. `edges` are its box."""

    edges: tuple[tuple[float, ...], ...]
    physics: Physics

    @property
    def priors(self) -> dict[str, Any]:
        return {f"{name}_score": Normal(0.0, 1.0) for name in NAMES}

    def _from_scores(self, scores: tuple[Array, ...]) -> tuple[Parameters, Array]:
        return Prior(*np.array(self.edges)).from_scores(jnp.stack(scores))

    def joint_prior(self, *scores: Array) -> Array:
        """ln of the scores' prior density over the standard normal one."""
        normal = -(jnp.stack(scores) ** 2 + math.log(2 * math.pi)).sum() / 2
        return self._from_scores(scores)[1] - normal

    def __call__(self, frequencies: Float[Array, " bin"], /, *args: Any) -> Float[Array, " bin"]:
        return BinarySpectrum(self.physics)(frequencies, *self._from_scores(args)[0])
