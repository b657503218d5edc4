"""One pulsar's likelihood with its white noise free. No call forms a product over all TOAs."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jaxtyping import Array, Bool, Float, Int

from jaxpta import elementary
from jaxpta.data import Pulsar
from jaxpta.data.white import white_noise
from jaxpta.errors import InputError
from jaxpta.likelihood.noise_model import NoiseModel, timing_basis
from jaxpta.likelihood.skeleton import skeleton
from jaxpta.linalg import quadratic_and_log_det
from jaxpta.spectra import power_law

# The prior width of a timing parameter, in its own errors: as good as flat.
_FLAT = 1e20
_MOST_BYTES = 4e9


class NoiseLikelihood(NamedTuple):
    """Inner products of the columns: timing model, padding, power laws, and last the residuals.

    A node is a TOA of a backend's `skeleton`, and `grams` are the products that its weight
    multiplies. `sums` are the like for each ECORR epoch's sum of the columns, and `counts` for that
    of ones. The integers are places in a vector of values, or among the nodes.
    """

    errors: Float[Array, " node"]
    efac: Int[Array, " node"]
    equad: Int[Array, " node"]
    temponest: Bool[Array, ""]
    interpolation: Float[Array, "node toa"]
    padded_toas: Float[Array, " toa"]
    grams: Float[Array, "node folded"]
    ecorr: Int[Array, " epoch"]
    nodes: Int[Array, "epoch own"]
    counts: Float[Array, "epoch own"]
    sums: Float[Array, "epoch own column"]
    log10_A: Int[Array, " column"]
    gamma: Int[Array, " column"]
    frequencies: Float[Array, " column"]
    root_width: Float[Array, " column"]
    fixed_scale: Float[Array, " column"]
    offset: Float[Array, ""]

    def __call__(self, values: Float[Array, " parameter"]) -> Float[Array, ""]:
        """ln L, up to a constant that depends on the TOAs and the timing model alone."""
        efac, seconds = values[self.efac], jnp.exp(math.log(10) * values)
        equad = seconds[self.equad] * jnp.where(self.temponest, 1.0, efac)
        weights = 1 / ((efac * self.errors) ** 2 + equad**2)
        # With the same interpolated weights here, the errors of ln det and of chi^2 cancel.
        log_det = -elementary.log(weights @ self.interpolation + self.padded_toas).sum()
        gram = _unfold(weights @ self.grams, len(self.frequencies))
        if len(self.ecorr):
            own, ecorr = weights[self.nodes], seconds[self.ecorr] ** 2
            growth = 1 + ecorr * (own * self.counts).sum(-1)
            sums = jnp.einsum("ek,ekn->en", own * jnp.sqrt(ecorr / growth)[:, None], self.sums)
            gram, log_det = gram - sums.T @ sums, log_det + jnp.log(growth).sum()
        psd = power_law(self.frequencies, values[self.log10_A], values[self.gamma])
        # Scaled by sqrt(phi), so a vanishing amplitude stays positive definite.
        scale = jnp.sqrt(psd) * self.root_width + self.fixed_scale
        fitted, more = quadratic_and_log_det(
            gram * jnp.outer(scale, scale), (gram[-1] * scale)[:-1]
        )
        return self.offset - (gram[-1, -1] - fitted + log_det + more) / 2


def _fold(gram: np.ndarray) -> np.ndarray:
    """A triangle of a symmetric matrix of even size, as a rectangle: half as much to read."""
    lower = np.pad(np.tril(gram) - np.diag(gram.diagonal() / 2), [(0, 0), (0, 1)])
    top, bottom = np.split(lower, 2)
    return (bottom + top[::-1, ::-1]).ravel()


def _unfold(folded: Array, size: int) -> Array:
    rows = folded.reshape(size // 2, size + 1)
    lower = jnp.tril(jnp.concatenate([rows[::-1, ::-1], rows])[:, :-1])
    return lower + lower.T


def _bucket(count: int, step: int) -> int:
    """Sizes are rounded up, so that similar pulsars share their compiled programs."""
    return -(-count // step) * step


def _padded(
    array: np.ndarray, *shape: int, mode: Literal["constant", "edge"] = "constant"
) -> np.ndarray:
    widths = [(0, size - own) for size, own in zip(shape, array.shape, strict=True)]
    return np.pad(array, widths, mode)


def noise_likelihood(model: NoiseModel, pulsar: Pulsar) -> NoiseLikelihood:
    """The likelihood of a vector of the `model`'s values."""
    timing = timing_basis(pulsar.design / pulsar.errors[:, None])
    rank, rest = timing.shape[1], model.columns(pulsar) / pulsar.errors[:, None]
    if rank >= len(pulsar.toas):
        raise InputError(
            f"{pulsar.label}: the timing model fits all {len(pulsar.toas)} TOAs exactly, so they "
            "say nothing of the noise. Leave the pulsar out, or select more TOAs."
        )
    # It changes no likelihood, and keeps loud red noise from cancelling against the timing model.
    rest -= timing @ (timing.T @ rest)
    size = _bucket(rank + rest.shape[1], 16)
    first = size - rest.shape[1]
    columns = np.hstack([_padded(timing, len(timing), first), rest]) * pulsar.errors[:, None]

    errors, matrices = zip(*(skeleton(pulsar.errors[b.rows]) for b in model.backends), strict=True)
    sizes = [len(own) for own in errors]
    count, most = _bucket(sum(sizes), 4), _bucket(max(sizes), 4)
    if 4 * count * size**2 > _MOST_BYTES:
        raise InputError(
            f"{pulsar.label}: {len(sizes)} backends and {size:,} columns need more than "
            f"{_MOST_BYTES / 1e9:g} GB. Use fewer bins."
        )
    epochs = _bucket(sum(len(backend.epochs) for backend in model.backends), 32)
    grams, sums = np.zeros((count, size * (size + 1) // 2)), np.zeros((epochs, most, size))
    ecorr, nodes = np.zeros(epochs, int), np.zeros((epochs, most), int)
    counts, epoch = np.zeros((epochs, most)), 0
    starts = np.cumsum([0, *sizes[:-1]])
    for backend, matrix, start in zip(model.backends, matrices, starts, strict=True):
        own = columns[backend.rows]
        for node, shares in enumerate(matrix, int(start)):
            grams[node] = _fold(own.T * shares @ own)
        for rows in backend.epochs:
            shares, used = matrix[:, np.searchsorted(backend.rows, rows)], np.s_[: len(matrix)]
            ecorr[epoch], nodes[epoch, used] = backend.ecorr, start + np.arange(len(matrix))
            counts[epoch, used], sums[epoch, used] = shares.sum(axis=1), shares @ columns[rows]
            epoch += 1

    log10_A, gamma = np.zeros((2, size), int)
    frequencies, root_width = np.full(size, 1e-8), np.zeros(size)
    for spectral in model.spectra.values():
        part = np.s_[first : (first := first + 2 * spectral.bins)]
        log10_A[part], gamma[part] = spectral.log10_A, spectral.gamma
        frequencies[part], root_width[part] = spectral.frequencies, spectral.span**-0.5

    toas = max(512, 2 ** math.ceil(math.log2(len(pulsar.toas))))
    places = np.repeat([(backend.efac, backend.equad) for backend in model.backends], sizes, axis=0)
    fields = (
        _padded(np.concatenate(errors), count, mode="edge"),
        *_padded(places, count, 2, mode="edge").T,
        np.bool_(model.temponest),
        _padded(scipy.linalg.block_diag(*matrices), count, toas),
        1.0 * (np.arange(toas) >= len(pulsar.toas)),
        *(grams, ecorr, nodes, counts, sums, log10_A, gamma, frequencies, root_width),
        _FLAT * (np.arange(size) < rank),
        np.float64(rank * math.log(_FLAT)),
    )
    return NoiseLikelihood(*jax.device_put(fields))


def whitened_residuals(model: NoiseModel, pulsar: Pulsar, values: np.ndarray) -> np.ndarray:
    """What the timing model and the power laws leave, in its own standard deviations.

    Each is standard normal if the `values` are right, or NaN for a TOA that the fit passes through.
    """
    noise = {key: x for key, x in model.dictionary(values).items() if key not in model.unused}
    white = white_noise(replace(pulsar, noise=noise), None)
    timing = timing_basis(white.whiten(pulsar.design, pulsar)[0])
    rest = white.whiten(model.columns(pulsar), pulsar)[0]
    rest -= timing @ (timing.T @ rest)
    variances = [
        power_law(own.frequencies, values[own.log10_A], values[own.gamma]) / own.span
        for own in model.spectra.values()
    ]
    scaled = rest[:, :-1] * np.sqrt(np.concatenate([[], *variances]))
    fitted = np.linalg.qr(np.vstack([scaled, np.eye(scaled.shape[1])]))[0][: len(rest)]
    spare = 1 - (timing**2).sum(axis=1) - (fitted**2).sum(axis=1)
    left = rest[:, -1] - fitted @ (fitted.T @ rest[:, -1])
    return left / np.sqrt(np.where(spare > 1e-8, spare, np.nan))
