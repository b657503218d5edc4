"""What a delay with few coefficients, shared by all pulsars, adds to a model's likelihood.

A clock error has one coefficient for each Fourier column, a dipole three, and the ephemeris ten in
all. With `E` their columns and `C` the model's covariance, `H = E'C^-1 E` and `g = E'C^-1 r` give
the likelihood ratio exactly, for every spectrum of the delay.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jaxtyping import Array, Float

from jaxpta.data import CompressedArray, ephemeris
from jaxpta.likelihood import Model
from jaxpta.likelihood.compressed import CompressedKernel
from jaxpta.likelihood.layout import build_kernel, ceilings
from jaxpta.likelihood.own import own_bins
from jaxpta.priors import Fixed, Prior
from jaxpta.running import worker_jit
from jaxpta.spectra import power_law

_AMPLITUDES, _SLOPES = 256, 24


class _Rule(NamedTuple):
    nodes: np.ndarray
    log_weights: np.ndarray

    @classmethod
    def of(cls, prior: Prior, count: int) -> _Rule:
        """The midpoint rule, which is very accurate for a smooth peak."""
        if isinstance(prior, Fixed):
            return cls(np.array([prior.value]), np.zeros(1))
        low, high = np.asarray(prior.quantile(jnp.array([1e-12, 1 - 1e-12])))
        nodes = low + (high - low) * (np.arange(count) + 0.5) / count
        return cls(nodes, scipy.special.log_softmax(prior.log_density(jnp.asarray(nodes))))


@partial(worker_jit, static_argnames=("extra", "base"))
def _products(
    model: Model, kernel: CompressedKernel, loadings: Array, values: Array, extra: int, base: str
) -> Float[Array, "coefficient+1 coefficient+1"]:
    """`H`, bordered by `g`. If the kernel has `extra` bins after the common ones, they are `E`."""
    bins = model.common_bins
    variances = model.variances(values, float(base != "noise"))
    variances = jnp.insert(variances, np.full(extra, bins), 0.0, axis=1)
    modes = kernel.whiten(variances, bins + extra)[1]
    response = modes.response[..., 2 * bins * bool(extra) :]
    columns = (loadings[:, None, :, None] * response[:, :, None]).reshape(modes.data.size, -1)
    columns = jnp.column_stack([columns, modes.data.ravel()])[kernel.live]
    if base == "hd":
        scaled = modes.scaled(model.common_variances(values)[0])
        coupling = scaled.coupling(jnp.asarray(model.cross[0]), kernel.live)[:-1, :-1]
        factor = jnp.linalg.cholesky(coupling + jnp.eye(len(coupling)), symmetrize_input=False)
        columns = jax.scipy.linalg.solve_triangular(factor, columns, lower=True)
    return columns.T @ columns


class SharedDelay(NamedTuple):
    """Pulsar `a` is delayed by `columns[a] @ (loadings[a] @ coefficients)`.

    The coefficients' standard deviations are one of `shapes` times one of `scales`, with the prior
    probabilities `log_weights`.
    """

    model: Model
    kernel: CompressedKernel
    columns: Float[np.ndarray, "pulsar row column"]
    loadings: Float[np.ndarray, "pulsar part"]
    shapes: Float[np.ndarray, "shape coefficient"]
    scales: Float[np.ndarray, " scale"]
    log_weights: Float[np.ndarray, "shape scale"]
    extra: int = 0

    @classmethod
    def power_law(cls, model: Model, array: CompressedArray, loadings: np.ndarray) -> SharedDelay:
        """With the bins and priors of the common process, and correlations `loadings loadings'`."""
        priors, bins = model.priors, model.common_bins
        amplitudes = _Rule.of(priors["gw_log10_A"], _AMPLITUDES)
        slopes = _Rule.of(priors["gw_gamma"], _SLOPES)
        psd = np.asarray(power_law(array.frequencies[:bins], 0.0, slopes.nodes[:, None]))
        shapes = np.tile(np.sqrt(psd / array.span).repeat(2, axis=1), loadings.shape[1])
        weights = slopes.log_weights[:, None] + amplitudes.log_weights
        columns = array.basis[..., : 2 * bins]
        return cls(model, model.kernel, columns, loadings, shapes, 10**amplitudes.nodes, weights)

    @classmethod
    def ephemeris(cls, model: Model, array: CompressedArray) -> SharedDelay:
        """For an array compressed `with_ephemeris`."""
        count, common = ephemeris.COLUMNS, 2 * model.common_bins
        places = 2 * array.starts[:, -1:] + np.arange(count)
        columns = np.take_along_axis(array.basis, places[:, None], axis=-1)
        basis = np.concatenate([array.basis[..., :common], columns, array.basis[..., common:]], -1)
        ceiling = ceilings(array, own_bins(array, model.red_bins), model.common_bins)
        ceiling = np.insert(ceiling, [common] * count, 10.0, axis=1)
        kernel = build_kernel(basis, array.data, ceiling, (common + count) // 2)
        prior = np.ones((1, count)), np.ones(1), np.zeros((1, 1))
        return cls(model, kernel, columns, np.ones((len(array), 1)), *prior, count // 2)

    def signal(self, coefficients: np.ndarray) -> Float[np.ndarray, "pulsar row"]:
        """What these coefficients add to the compressed data."""
        own = self.loadings @ coefficients.reshape(self.loadings.shape[1], -1)
        return np.einsum("prc,pc->pr", self.columns, own)

    def __call__(
        self, values: np.ndarray, base: str, known: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """ln L with the delay marginalised less ln L with `known` coefficients, and their mean.

        `base` is the rest of the model: "noise", "curn" or "hd".
        """
        arguments = self.model, self.kernel, self.loadings, values, self.extra, base
        products = np.asarray(_products(*arguments))
        h, g, shapes = products[:-1, :-1], products[-1, :-1], self.shapes
        strengths, vectors = np.linalg.eigh(shapes[:, :, None] * h * shapes[:, None])
        pulls = np.einsum("sij,si->sj", vectors, shapes * g)[:, None]
        squares = self.scales[:, None] ** 2
        growth = 1 + squares * np.maximum(strengths[:, None], 0)
        terms = self.log_weights + (squares * pulls**2 / growth - np.log(growth)).sum(-1) / 2
        total = scipy.special.logsumexp(terms)
        means = (np.exp(terms - total)[..., None] * squares * pulls / growth).sum(1)
        mean = (shapes * np.einsum("sij,sj->si", vectors, means)).sum(0)
        return float(total - known @ g + known @ h @ known / 2), mean
