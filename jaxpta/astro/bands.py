"""The observed bands that the mass function and the black-hole relation must lie in.

They cut a region out of the prior's box. Its walls would stop a gradient sampler, so `Region` maps
all of a vector space onto it, exactly.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax.scipy.special import erf, erfinv
from jaxtyping import Array, Float
from scipy.stats import qmc

MASSES = np.linspace(9, 12, 15)
_TABLE = """
-2.564 -2.575 -2.608 -2.662 -2.723 -2.790 -2.866 -2.960 -3.093 -3.256 -3.470 -3.803 -4.534 -5.605 -6.896
-2.151 -2.227 -2.303 -2.367 -2.417 -2.470 -2.531 -2.606 -2.701 -2.830 -2.993 -3.218 -3.500 -3.921 -4.566
-3.321 -3.325 -3.340 -3.369 -3.400 -3.438 -3.486 -3.597 -3.761 -3.982 -4.254 -4.639 -5.237 -6.309 -8.303
-2.252 -2.357 -2.463 -2.569 -2.653 -2.699 -2.753 -2.827 -2.932 -3.087 -3.295 -3.486 -3.765 -4.193 -4.865
 2.648  3.276  3.881  4.463  5.022  5.556  6.067  6.552  7.011  7.444  7.849  8.167  8.367  8.563  8.757
 6.618  6.788  6.972  7.187  7.404  7.622  7.854  8.104  8.353  8.603  8.853  9.102  9.352  9.602  9.851
"""  # noqa: E501
# Lower and upper edges at `MASSES`, as Middleton et al. (2021, MNRAS 502, L99) released them:
# log10 of the mass function over ln 10, near and far, and log10 of the black-hole mass.
NEAR, FAR, BLACK_HOLES = np.array(_TABLE.split(), dtype=float).reshape(3, 2, -1)

# The paper's box starts at 11, but the bands allow nothing below 11.002, and under a millionth of
# the prior below this.
LOG10_M0 = (11.005, 11.5)
_KNOTS = np.r_[LOG10_M0[0], 11.01, 11.02, 11.03, 11.05, 11.1, 11.2, 11.3, 11.4, 11.45, LOG10_M0[1]]

Band = Callable[[Any, ModuleType], tuple[Any, Any, Any]]
"""For a `log10_m0`, in NumPy or JAX: a matrix of the other parameters, and its product's limits."""


def _mass_function_band(log10_m0: Any, xp: ModuleType) -> tuple[Any, Any, Any]:
    redshift, scaled = np.repeat([0.4, 0.8, 1.5, 2.5], len(MASSES)), np.tile(MASSES, 4) - log10_m0
    rest = scaled - xp.exp(math.log(10) * scaled) / math.log(10)
    low, high = np.hstack([NEAR, NEAR, FAR, FAR])
    return (
        xp.stack([np.ones_like(redshift), redshift, scaled, scaled * redshift], 1),
        low - rest,
        high - rest,
    )


def _black_hole_band(log10_m0: Any, xp: ModuleType) -> tuple[Any, Any, Any]:
    return np.stack([np.ones_like(MASSES), MASSES - 11], 1), BLACK_HOLES[0], BLACK_HOLES[1]


@dataclass(frozen=True, eq=False)
class Region:
    """For each `log10_m0`, a convex polytope of the parameters `names`, inside their `box`.

    Along each ray from its centre, `erf` of the distance gives the share of the way to the wall.
    `frames` has the centre and the size at each of `_KNOTS`, and `shape` makes it nearly round.
    """

    names: tuple[str, ...]
    box: np.ndarray
    band: Band
    frames: np.ndarray
    shape: np.ndarray

    def _walls(self, log10_m0: Any, xp: ModuleType) -> tuple[Any, Any, Any]:
        rows, low, high = self.band(log10_m0, xp)
        rows = xp.concatenate([rows, np.eye(len(self.names))])
        return rows, xp.concatenate([low, self.box[0]]), xp.concatenate([high, self.box[1]])

    def _frame(self, log10_m0: Array) -> tuple[Array, Array]:
        shares = jnp.clip((log10_m0 - _KNOTS[:-1]) / np.diff(_KNOTS), 0, 1)
        frame = self.frames[0] + (shares[:, None] * np.diff(self.frames, axis=0)).sum(0)
        return frame[:-1], frame[-1]

    def _gauge(self, centre: Array, offset: Array, log10_m0: Array) -> Array:
        """The share of the way from the centre to the wall that `offset` goes."""
        rows, low, high = self._walls(log10_m0, jnp)
        middle, reach = (rows * centre).sum(-1), (rows * offset).sum(-1)
        return (reach / (jnp.where(reach > 0, high, low) - middle)).max() + 1e-12

    def holds(self, values: Float[Array, " name"], log10_m0: Array) -> Array:
        rows, low, high = self._walls(log10_m0, jnp)
        return ((low <= rows @ values) & (rows @ values <= high)).all()

    def from_vector(self, vector: Float[Array, " name"], log10_m0: Array) -> tuple[Array, Array]:
        """The parameters, and ln of the map's Jacobian up to a constant."""
        centre, size = self._frame(log10_m0)
        offset = size * (self.shape @ vector)
        gauge = self._gauge(centre, offset, log10_m0)
        shrink = erf(gauge) / gauge
        return centre + shrink * offset, jnp.log(
            size * (size * shrink) ** (len(vector) - 1)
        ) - gauge**2

    def to_vector(self, values: Float[Array, " name"], log10_m0: Array) -> Float[Array, " name"]:
        centre, size = self._frame(log10_m0)
        share = self._gauge(centre, values - centre, log10_m0)
        return np.linalg.inv(self.shape) @ (values - centre) * erfinv(share) / (share * size)


def _fitted(box: dict[str, tuple[float, float]], band: Band) -> Region:
    """The frames come from a fixed set of points. They affect speed, and no result."""
    edges = np.transpose(list(box.values()))
    cube = 2 * qmc.Sobol(len(box), seed=0).random_base2(13) - 1
    centre, factor = edges.mean(0), np.diag(edges[1] - edges[0]) / 8
    centres, factors = [], []
    # Each knot's points surround the last one's region, which shrinks to a point at the low end.
    for log10_m0 in [11.3, *_KNOTS[::-1]]:
        rows, low, high = band(log10_m0, np)
        points = centre + 4 * cube @ factor.T
        inside = ((low <= points @ rows.T) & (points @ rows.T <= high)).all(1)
        points = points[inside & ((edges[0] <= points) & (points <= edges[1])).all(1)]
        centres.append(centre := points.mean(0))
        factors.append(factor := np.linalg.cholesky(np.cov(points.T)))
    sizes = (np.linalg.det(factors) / np.linalg.det(factors[0])) ** (1 / len(box))
    return Region(
        tuple(box), edges, band, np.column_stack([centres, sizes])[:0:-1], 1.25 * factors[0]
    )


@cache
def regions() -> tuple[Region, Region]:
    galaxies = {
        "phi0": (-3.4, -2.4),
        "phi_i": (-0.6, 0.2),
        "alpha0": (-1.5, -1),
        "alpha_i": (-0.2, 0.2),
    }
    holes = {"log10_mstar": (7.75, 8.75), "alpha_star": (0.9, 1.1)}
    return _fitted(galaxies, _mass_function_band), _fitted(holes, _black_hole_band)
