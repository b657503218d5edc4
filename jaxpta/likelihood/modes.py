"""Cross terms between pulsars: everything that follows from the whitened common modes.

Both data models give, for each pulsar, `W_a = F' C_a^-1 F = R_a' R_a` and `x_a = F' C_a^-1 r`. With
each pulsar whitened by its own covariance `C_a`, the data `y` have covariance `I + M`, where
`M_ab = G_ab R_a R_b'` and `G` is the off-diagonal part of the correlation matrix. The optimal
statistic, the Bayes factors and the sweep all start here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxpta.iterative import conjugate_gradients
from jaxpta.likelihood.columns import log_det_by_column
from jaxpta.linalg import REGISTER, product, quadratic_and_log_det, with_spare
from jaxpta.sky import Correlation


class Template(NamedTuple):
    """The cross terms `G_ab Q_a' Q_b`, where `Q_a` turns each bin of pulsar `a` by its own phase.

    `turns` holds the phases' cosines and sines, or is None if no phase is shifted. `slopes`, if
    given, multiply a draw's pair weights in a rough `ln det(I + M)`.
    """

    cross: Float[Array | np.ndarray, "*sky pulsar pulsar"]
    turns: Float[Array, "*sky pulsar bin 2"] | None = None
    slopes: Float[Array | np.ndarray, "*sky pulsar pulsar"] | None = None

    def pick(self, index: Any) -> Template:
        return jax.tree.map(lambda field: field[index], self)

    def turn(self, vectors: Float[Array, "*sky pulsar column"], sign: int = 1) -> Array:
        """`Q` times the vectors, or with a `sign` of -1, `Q'`."""
        if self.turns is None:
            return vectors
        pairs = vectors.reshape(*vectors.shape[:-1], -1, 2)
        # Any columns beyond the last bin are padding.
        bins = np.minimum(np.arange(pairs.shape[-2]), self.turns.shape[-2] - 1)
        cosine, sine = jnp.split(self.turns[..., bins, :], 2, axis=-1)
        turned = cosine * pairs + sine * np.array([-sign, sign]) * pairs[..., ::-1]
        return turned.reshape(*turned.shape[:-2], -1)

    def apply(self, vectors: Float[Array, "*sky pulsar column"]) -> Array:
        return self.turn(product(self.cross, self.turn(vectors)), -1)


class Modes(ABC):
    """Each pulsar's `W` and `x`, in whatever form suits the data model."""

    @abstractmethod
    def scaled(self, variances: Float[Array, " column"]) -> Self:
        """For a process with these variances, per unit of its standard deviation."""

    @abstractmethod
    def projection(self) -> Float[Array, "pulsar column"]:
        """`x`."""

    @abstractmethod
    def noise(self, key: PRNGKeyArray) -> Float[Array, "pulsar column"]:
        """A Gaussian draw with the covariance `W`."""

    @abstractmethod
    def weigher(self) -> Callable[[Float[Array, "sky pulsar column"]], Array]:
        """The function that applies `W`."""

    @abstractmethod
    def pair_weights(self) -> Float[Array, "pulsar pulsar"]:
        """`tr(W_a W_b)`: the variance of `x_a' x_b`, and its mean per unit of correlation."""

    @abstractmethod
    def diagonal(self) -> Float[Array, "pulsar column"]:
        """The diagonal of `W`."""

    @abstractmethod
    def determinants(
        self, strong: int | None, pair_weights: Array
    ) -> Callable[[Template], tuple[Array, Array]]:
        """To `ln det(I + M)` on at least the `strong` strongest modes, and the rest of `tr M^2`.

        Without a number, the determinant is taken column by column, and nothing is left.
        """

    def information(self, rows: int) -> Float[Array, "pulsar row column"]:
        """The first `rows` of `W`."""
        pulsars, columns = self.projection().shape
        units = jnp.eye(min(rows, columns), columns)[:, None].repeat(pulsars, axis=1)
        return self.weigher()(units).swapaxes(0, 1)

    def pair_products(self) -> Float[Array, "pulsar pulsar"]:
        """`x_a' x_b`: each pair's cross-correlation, weighted by the noise."""
        x = self.projection()
        return x @ x.T

    def quadratic_gains(
        self, skies: Template, tolerance: float, x: Array | None = None
    ) -> Float[Array, " sky"]:
        """`y'y - y'(I + M)^-1 y = x'G (I + W G)^-1 x` for each sky, without forming `M`.

        A batch of other data `x` may take the place of the batch of skies.
        """
        x = self.projection() if x is None else x
        first = skies.apply(x)
        rest = conjugate_gradients(skies.apply, self.weigher(), first, tolerance)[1]
        return (first * x).sum((1, 2)) - rest


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DenseModes(Modes):
    """`R` and `y` themselves."""

    response: Float[Array, "pulsar mode column"]
    data: Float[Array, "pulsar mode"]

    def scaled(self, variances: Float[Array, " column"]) -> DenseModes:
        response = self.response[..., : len(variances)]
        return DenseModes(response * jnp.sqrt(variances + 1e-300), self.data)

    def projection(self) -> Float[Array, "pulsar column"]:
        return (self.response * self.data[..., None]).sum(-2)

    def noise(self, key: PRNGKeyArray) -> Float[Array, "pulsar column"]:
        return DenseModes(self.response, jax.random.normal(key, self.data.shape)).projection()

    def _gram(self) -> Float[Array, "pulsar column column"]:
        return product(self.response.mT, self.response)

    def weigher(self) -> Callable[[Array], Array]:
        w = self._gram()
        columns = w.shape[-1]

        def weigh(vectors: Array) -> Array:
            wide = jnp.pad(w, ((0, 0), (0, 0), (0, vectors.shape[-1] - columns)))
            return product(vectors[..., :columns].swapaxes(0, 1), wide).swapaxes(0, 1)

        return weigh

    def quadratic_gains(
        self, skies: Template, tolerance: float, x: Array | None = None
    ) -> Float[Array, " sky"]:
        if x is None and self.data.dtype == jnp.float32:
            x = jnp.pad(self.projection(), ((0, 0), (0, -self.response.shape[-1] % REGISTER)))
        return super().quadratic_gains(skies, tolerance, x)

    def pair_weights(self) -> Float[Array, "pulsar pulsar"]:
        w = self._gram().reshape(len(self.data), -1)
        return w @ w.T

    def diagonal(self) -> Float[Array, "pulsar column"]:
        return (self.response**2).sum(-2)

    def turned(self, template: Template) -> DenseModes:
        """The modes for which the plain `template.cross` gives the template's `M`."""
        if template.turns is None:
            return self
        return DenseModes(template.turn(self.response.swapaxes(0, 1)).swapaxes(0, 1), self.data)

    def determinants(
        self, strong: int | None, pair_weights: Array
    ) -> Callable[[Template], tuple[Array, Array]]:
        if strong is None:
            return lambda sky: (
                log_det_by_column(self.turned(sky).response, sky.cross),
                jnp.zeros(()),
            )
        rows, w = self.strongest(strong), jnp.moveaxis(self._gram(), 1, 0)

        def terms(template: Template) -> tuple[Array, Array]:
            cross, weights = jnp.asarray(template.cross), pair_weights
            if template.turns is not None:
                turned = template.turn(template.turn(w).T).swapaxes(0, 1).reshape(len(cross), -1)
                weights = turned @ turned.T
            coupling = self.turned(template).coupling(cross, rows)
            log_det = quadratic_and_log_det(coupling, jnp.zeros(strong, coupling.dtype))[1]
            return log_det, (cross**2 * weights).sum() - jnp.vdot(coupling, coupling)

        return terms

    def strongest(self, count: int) -> Int[Array, " count"]:
        """The rows, counted through all pulsars, that respond most, in falling order."""
        return lax.top_k((self.response**2).sum(-1).ravel().astype(jnp.float32), count)[1]

    def coupling(self, cross: Correlation, rows: Int[Array, " row"]) -> Array:
        """`M` on some `rows` of the modes, counted through all pulsars, and a spare row."""
        return self.blocks(cross, rows)(slice(None), slice(None))

    def blocks(
        self, cross: Correlation, rows: Int[Array, " row"]
    ) -> Callable[[slice, slice], Array]:
        """The function that gives a range of rows and columns of the `coupling`."""
        _, modes, columns = self.response.shape
        response = jnp.pad(self.response.reshape(-1, columns)[rows], ((0, 1), (0, 0)))
        pulsars = with_spare(rows // modes)

        def block(down: slice, across: slice) -> Array:
            pattern = lax.optimization_barrier(cross[:, pulsars[across]])[pulsars[down]]
            return (response[down] @ response[across].T) * pattern

        return block
