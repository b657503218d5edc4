"""A smooth map from nearly standard normal variables to a posterior's prior scores.

Noise amplitudes have a plateau, a peak and a wall, and pairs of parameters lie on bent ridges. On
the other side of this map, a chain crosses all that in a few steps. Its Jacobian is exact, so a
poor map costs time and not accuracy.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxpta.inference.hamiltonian.profiles import LogDensityAndGradient, Slices
from jaxpta.priors import JointPrior

_KNOTS, _PARENT_KNOTS = np.linspace(-4, 4, 25), np.linspace(-4.5, 4.5, 61)
# The width over which corners are rounded, in knot spacings.
_ROUNDING = 0.4


def _hats(z: Array, knots: np.ndarray) -> tuple[Array, Array]:
    """Weights that interpolate linearly, with rounded corners, and their derivatives in `z`."""
    spacing = knots[1] - knots[0]
    beyond = (z[..., None] - knots) / spacing
    inner, one = beyond[..., 1:-1] / _ROUNDING, jnp.ones_like(beyond[..., :1])
    ramps = jnp.concatenate([beyond[..., :1], _ROUNDING * jax.nn.softplus(inner)], axis=-1)
    steps = jnp.concatenate([one, jax.nn.sigmoid(inner)], axis=-1) / spacing
    # Row k has the change of slope at knot k, in terms of the values at all knots.
    kinks = np.diff(np.diff(np.eye(len(knots)), axis=0), axis=0, prepend=0)
    return ramps @ kinks + np.eye(len(knots))[0], steps @ kinks


class Transport(NamedTuple):
    """Each coordinate's quantiles, given the variable of its parent, which has none itself."""

    parents: Int[Array, " dim"]
    quantiles: Float[Array, "dim parent_knot knot"]

    def __call__(self, z: Float[Array, " dim"]) -> tuple[Float[Array, " dim"], Float[Array, ""]]:
        """The scores, and ln of the Jacobian, which is triangular."""
        nearness = (z[self.parents, None] - _PARENT_KNOTS) / np.diff(_PARENT_KNOTS)[0]
        table = jnp.einsum("dp,dpk->dk", jax.nn.softmax(-(nearness**2)), self.quantiles)
        scores, slopes = ((weights * table).sum(-1) for weights in _hats(z, _KNOTS))
        return scores, jnp.log(slopes).sum()


def values_at(prior: JointPrior, transport: Transport, z: Array) -> Array:
    return prior.from_normal(transport(z)[0])


@jax.jit
def _link(prior: JointPrior, transport: Transport, z: Array, slopes: Array) -> tuple[Array, ...]:
    """The values, ln of their Jacobian, and the gradient in `z` given the `slopes` in them."""

    def forward(z: Array) -> tuple[Array, Array]:
        scores, log_jacobian = transport(z)
        values = prior.from_normal(scores)
        return values, log_jacobian - scores @ scores / 2 - prior.log_density(values)

    found, backward = jax.vjp(forward, z)
    return *found, *backward((slopes, jnp.ones(())))


def pulled_back(
    function: LogDensityAndGradient, prior: JointPrior, transport: Transport
) -> LogDensityAndGradient:
    """The density of `z`, from that of the values, which is not compiled again."""

    def in_z(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, slopes = function(np.asarray(_link(prior, transport, z, z)[0]))
        _, log_jacobian, gradient = _link(prior, transport, z, slopes)
        return value + float(log_jacobian), np.asarray(gradient)

    return in_z


@jax.jit
def _values(prior: JointPrior, scores: Array) -> Array:
    return jax.vmap(prior.from_normal)(scores)


@jax.jit
def _scores(prior: JointPrior, values: Array) -> Array:
    return jax.vmap(prior.to_normal)(values)


@jax.jit
def _between(quantiles: Array) -> Array:
    return _hats(jnp.asarray(_PARENT_KNOTS), _KNOTS)[0] @ quantiles


def fit_transport(
    function: LogDensityAndGradient, prior: JointPrior, peak: np.ndarray, parents: Mapping[int, int]
) -> Transport:
    """From slices of a posterior through its `peak`: a plane for each child and its parent."""
    count, rows = len(peak), len(_PARENT_KNOTS)

    def columns(convert: Callable, table: np.ndarray) -> np.ndarray:
        """`convert` each row. They are padded to one number, so that it compiles once."""
        padded = np.resize(table, (rows * len(_KNOTS), count))
        return np.asarray(convert(prior, padded))[: table.size // count].reshape(table.shape)

    def as_scores(values: np.ndarray) -> np.ndarray:
        found = np.sort(columns(_scores, values.clip(low, high)), axis=-2)
        return np.where(free, found + 1e-6 * _KNOTS[:, None], _KNOTS[:, None])

    low, high = columns(_values, np.outer([-6.0, 6.0], np.ones(count)))
    free, slices = low < high, Slices(function, peak, low, high)
    pairs = {child: parent for child, parent in parents.items() if free[child] and free[parent]}
    marginals, conditionals = np.tile(peak, (len(_KNOTS), 1)), {}
    for child, parent in pairs.items():
        outer, conditionals[child] = slices.pair(parent, child, _KNOTS)
        marginals[:, parent] = outer.quantiles(_KNOTS)
    for axis in sorted({*np.flatnonzero(free).tolist()} - {*pairs, *pairs.values()}):
        marginals[:, axis] = slices.single(axis).quantiles(_KNOTS)
    # A child follows where the rounded map really puts its parent.
    placed = columns(_values, np.asarray(_between(as_scores(marginals)))).clip(low, high)
    table = np.tile(marginals, (rows, 1, 1))
    for child, parent in pairs.items():
        table[..., child] = conditionals[child](placed[:, parent])
    order = np.array([pairs.get(axis, axis) for axis in range(count)])
    return Transport(*jax.device_put((order, as_scores(table).transpose(2, 0, 1))))
