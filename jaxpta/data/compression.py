"""From TOAs to a compressed array, one pulsar at a time, checking the noise values on the way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.stats

from jaxpta.data.array import PulsarArray
from jaxpta.data.binned import BinnedArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.pulsar import Pulsar
from jaxpta.data.white import WhiteNoise
from jaxpta.errors import InputError, require_count
from jaxpta.running import Progress, silent, single_threaded_blas
from jaxpta.spectra import DAY, YEAR

MAX_BINS = 500

# Real design matrices, with unit-norm columns, have condition numbers up to about 1e7, and a
# repeated column gives 1e16.
_RANK_TOLERANCE = 1e-12
# If the stated convention is right, the other wins by this much in ln L with chance below 3e-7.
_DECISIVE = 15.0
# Residuals twice or half their stated errors are no matter of taste in noise modelling.
_WORST_REDUCED_CHI2 = 4.0


class _Fit(NamedTuple):
    """One pulsar with its timing model projected out. `chi2` is what no Fourier column fits."""

    basis: np.ndarray
    data: np.ndarray
    chi2: float
    degrees_of_freedom: int
    log_likelihood: float


@single_threaded_blas()
def compress(
    array: PulsarArray | CompressedArray | BinnedArray,
    red_bins: int = 30,
    progress: Progress = silent,
) -> CompressedArray:
    """Fix the white noise, marginalise the timing model, and keep `red_bins` frequencies.

    No information about processes at those frequencies is lost. Time is linear in the number of
    TOAs, and one pulsar is in memory at a time.
    """
    require_count("red_bins", red_bins, 1, MAX_BINS)
    if isinstance(array, CompressedArray):
        return _fewer_bins(array, red_bins)
    if isinstance(array, BinnedArray):
        raise InputError("Evenly sampled residuals need no compression: analyse them as they are.")
    if not isinstance(array, PulsarArray):
        raise InputError(f"Expected an array from jaxpta.load, not {type(array).__name__}.")
    span = array.span
    if not DAY <= span <= 1000 * YEAR:
        raise InputError(f"The TOAs span {span:.6g} s. They must be in seconds (MJD x 86400).")
    frequencies = np.arange(1, red_bins + 1) / span
    fits, gains, misfits, others = [], [], [], []
    for index in range(len(array)):
        pulsar, noise = array.with_noise(index)
        columns = _columns(pulsar, frequencies)
        fits.append(_fit(columns, pulsar, noise, red_bins))
        misfits.append(_scatter_misfit(pulsar, fits[-1]))
        others.append("enterprise" if noise.temponest.any() else "temponest")
        gains.append(0.0)
        flipped = noise._replace(temponest=~noise.temponest)
        change = np.log(flipped.variances(pulsar.errors) / noise.variances(pulsar.errors))
        # Were the other convention right, it would gain about a quarter of this sum in ln L.
        if array.convention is None and change @ change > 2:
            other = _fit(columns, pulsar, flipped, red_bins)
            gains[-1] = other.log_likelihood - fits[-1].log_likelihood
        del pulsar, columns  # before the next is read
        progress("Compressing", (index + 1) / len(array))

    if (gain := max(sum(gains), *gains)) > _DECISIVE:
        worst = int(np.argmax(gains))
        message = (
            f"{array.entries[worst].label}: the EQUAD values fit the {others[worst]} convention "
            f"better than the one that their keys name (by {gain:.0f} in ln L). Pass "
            f"--convention {others[worst]}, or name the other convention to insist on it."
        )
        # Every pulsar that adds to the finding carries it, so that a selection does not lose it.
        misfits = [
            message if own > 0 else misfit for own, misfit in zip(gains, misfits, strict=True)
        ]
    basis, data = np.array([fit.basis for fit in fits]), np.array([fit.data for fit in fits])
    return CompressedArray(array.names, array.positions, span, basis, data, tuple(misfits))


def _fewer_bins(array: CompressedArray, bins: int) -> CompressedArray:
    if bins > array.bins:
        raise InputError(
            f"The model needs {bins} frequency bins, and the compressed array has {array.bins}. "
            "Lower red_bins and the common bins, or compress the TOAs again."
        )
    if bins == array.bins:
        return array
    rotation, basis = np.linalg.qr(array.basis[..., : 2 * bins])
    return replace(array, basis=basis, data=np.einsum("pij,pi->pj", rotation, array.data))


def fourier_columns(toas: np.ndarray, frequencies: np.ndarray) -> np.ndarray:
    """sin, cos, sin, cos... of `2 pi f t`, one row for each TOA."""
    phases = 2 * np.pi * np.outer(toas, frequencies)
    return np.stack([np.sin(phases), np.cos(phases)], axis=-1).reshape(len(toas), -1)


def _columns(pulsar: Pulsar, frequencies: np.ndarray) -> np.ndarray:
    """The timing model's non-zero columns, scaled alike; the Fourier columns; the residuals."""
    largest = np.abs(pulsar.design).max(axis=0)
    design = pulsar.design[:, largest > 0] / largest[largest > 0]
    return np.column_stack([design, fourier_columns(pulsar.toas, frequencies), pulsar.residuals])


def _fit(columns: np.ndarray, pulsar: Pulsar, noise: WhiteNoise, bins: int) -> _Fit:
    size = 2 * bins
    timing = columns.shape[1] - size - 1
    columns, log_det = _whiten(columns, pulsar, noise)
    triangle = _triangle(columns)

    # Keep what is orthogonal to the timing model, whose rank may be below its column count.
    norms = np.linalg.norm(triangle[:, :timing], axis=0)
    directions, strengths, _ = scipy.linalg.svd(triangle[:, :timing] / norms)
    rank = int((strengths > _RANK_TOLERANCE).sum())
    log_det += 2 * (np.log(strengths[:rank]).sum() + np.log(norms).sum())
    reduced = np.zeros((size + 1, size + 1))
    outside = _triangle(directions[:, rank:].T @ triangle[:, timing:])
    reduced[: len(outside)] = outside
    basis, data, chi2 = reduced[:size, :size], reduced[:size, size], reduced[size, size] ** 2

    # To compare noise values, marginalise the Fourier coefficients under one wide prior, 1 ms.
    stacked = np.block([[basis * 1e-3, data[:, None]], [np.eye(size), np.zeros((size, 1))]])
    *pivots, unfitted = np.abs(np.diag(_triangle(stacked)))
    log_likelihood = -(chi2 + unfitted**2 + log_det) / 2 - np.log(pivots).sum()
    return _Fit(basis, data, chi2, len(pulsar.toas) - rank - size, log_likelihood)


def _triangle(columns: np.ndarray) -> np.ndarray:
    """The R of a QR factorisation: the same inner products in few rows."""
    if not columns.size:
        return columns
    # The recursive routine is the faster one for tall matrices.
    packed = scipy.linalg.lapack.dgeqrt(min(32, *columns.shape), columns)[0]
    return np.triu(packed[: columns.shape[1]])


def _whiten(columns: np.ndarray, pulsar: Pulsar, noise: WhiteNoise) -> tuple[np.ndarray, float]:
    """`N^-1/2 columns` and `ln det N`."""
    weights = noise.variances(pulsar.errors) ** -0.5
    columns = columns * weights[:, None]
    log_det = -2 * np.log(weights).sum()
    if epochs := noise.epochs(pulsar.toas):
        # Each epoch is now I + ecorr^2 v v', whose inverse square root is I - shrink v v'.
        rows, starts = np.concatenate(epochs), np.cumsum([0, *map(len, epochs)])
        v = scipy.sparse.csr_array((weights[rows], rows, starts), (len(epochs), len(weights)))
        length = v @ weights
        growth = 1 + noise.ecorr[rows[starts[:-1]]] ** 2 * length
        shrink = (1 - growth**-0.5) / length
        columns -= v.T @ (shrink[:, None] * (v @ columns))
        log_det += np.log(growth).sum()
    return columns, log_det


def _scatter_misfit(pulsar: Pulsar, fit: _Fit) -> str:
    if fit.degrees_of_freedom < 1:
        return ""
    reduced = fit.chi2 / fit.degrees_of_freedom
    low, high = scipy.stats.chi2.ppf([1e-8, 1 - 1e-8], fit.degrees_of_freedom)
    if low < fit.chi2 < high or 1 / _WORST_REDUCED_CHI2 < reduced < _WORST_REDUCED_CHI2:
        return ""
    return (
        f"{pulsar.label}: the timing solution and noise values do not fit the TOAs (reduced "
        f"chi-squared {reduced:.3g}). Check the units and the noise dictionary; red noise above "
        "the highest bin needs a larger --red-bins."
    )
