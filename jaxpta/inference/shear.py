"""A change of variables that straightens a thin, curved posterior.

Precise data pin a few combinations of the parameters to a curved sheet. Each of these stiff
directions is measured from a quadratic fit of where the sheet lies, given the softer ones. The
map is triangular, so its Jacobian is constant.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax import lax
from jaxtyping import Array, Float

_STIFF = 6
_PENALTIES = (1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0)
# A fit is used if it leaves less than this share of the variance, on draws that it has not seen.
_WORTHWHILE = 0.7

Points = Float[np.ndarray, "draw dim"]


def _saturated(x: Array | np.ndarray) -> Array:
    """The fits are quadratic in these, so they stay bounded where no draw has been."""
    return jnp.concatenate([jnp.ones_like(x[..., :1]), jnp.tanh(0.6 * x)], axis=-1)


class Shear(NamedTuple):
    """`x = mean + axes @ y`, where the last `y` are `w` plus the fits, and the others are `w`."""

    mean: Float[Array, " dim"]
    axes: Float[Array, "dim dim"]
    linear: Float[Array, "stiff dim"]
    quadratic: Float[Array, "stiff dim+1 dim+1"]

    def _fitted(self, x: Array, linear: Array, quadratic: Array) -> Array:
        features = _saturated(x)
        return (linear * x).sum() + (features[:, None] * quadratic * features).sum()

    def __call__(self, w: Float[Array, " dim"]) -> Float[Array, " dim"]:
        def add(x: Array, layer: tuple[Array, ...]) -> tuple[Array, None]:
            axis, offset, *fit = layer
            return x + axis * (offset + self._fitted(x, *fit)), None

        soft = len(w) - len(self.linear)
        layers = self.axes.T[soft:], w[soft:], self.linear, self.quadratic
        return lax.scan(add, self.mean + self.axes[:, :soft] @ w[:soft], layers)[0]

    def inverse(self, x: Float[Array, " dim"]) -> Float[Array, " dim"]:
        y, soft = jnp.linalg.inv(self.axes) @ (x - self.mean), len(x) - len(self.linear)
        before = self.mean + (np.tri(len(x), k=-1)[soft:] * y) @ self.axes.T
        return y.at[soft:].add(-jax.vmap(self._fitted)(before, self.linear, self.quadratic))

    @property
    def log_jacobian(self) -> float:
        return float(np.linalg.slogdet(self.axes)[1])

    @classmethod
    def identity(cls, dimensions: int) -> "Shear":
        stiff = min(_STIFF, dimensions - 1)
        mean, linear = np.zeros(dimensions), np.zeros((stiff, dimensions))
        quadratic = np.zeros((stiff, dimensions + 1, dimensions + 1))
        return cls(*jax.device_put((mean, np.eye(dimensions), linear, quadratic)))

    @classmethod
    def fit(cls, draws: Points, gradients: Points) -> "Shear":
        """From draws of a density whose variables are of order one, and its log's gradients."""
        mean, size = draws.mean(0), draws.shape[1]
        axes = np.linalg.eigh(np.cov(gradients.T))[1]
        linear, quadratic = (np.array(part) for part in cls.identity(size)[2:])
        y, pairs = (draws - mean) @ axes, np.triu_indices(size + 1)
        for layer, index in enumerate(range(size - len(linear), size)):
            x = mean + y[:, :index] @ axes[:, :index].T
            features = np.asarray(_saturated(x))
            design = np.column_stack([x, features[:, pairs[0]] * features[:, pairs[1]]])
            coefficients = _ridge(design, y[:, index])
            linear[layer], quadratic[layer][pairs] = coefficients[:size], coefficients[size:]
        return cls(*jax.device_put((mean, axes, linear, quadratic)))


def _ridge(design: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The penalty is chosen, and the fit judged, on draws that it has not seen."""

    def solved(rows: np.ndarray, penalty: float) -> np.ndarray:
        gram = design[rows].T @ design[rows] + penalty * rows.sum() * np.eye(design.shape[1])
        return scipy.linalg.solve(gram, design[rows].T @ values[rows], assume_a="pos")

    # Whole runs of draws are held out, since neighbours are alike.
    folds = np.arange(len(values)) // 25 % 4
    errors = [
        sum(
            ((values - design @ solved(folds != n, penalty))[folds == n] ** 2).sum()
            for n in range(4)
        )
        for penalty in _PENALTIES
    ]
    if min(errors) > _WORTHWHILE * values @ values:
        return np.zeros(design.shape[1])
    return solved(folds >= 0, _PENALTIES[np.argmin(errors)])
