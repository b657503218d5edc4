"""From TOAs to a compressed array, one pulsar at a time, checking the noise values on the way."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.special

from jaxpta.data import ephemeris
from jaxpta.data.array import PulsarArray
from jaxpta.data.binned import BinnedArray
from jaxpta.data.compressed import CompressedArray
from jaxpta.data.processes import MAX_BINS, USUAL_BINS, OwnNoise, fourier_columns
from jaxpta.data.pulsar import Pulsar
from jaxpta.data.white import EPOCH_SECONDS, WhiteNoise
from jaxpta.errors import InputError, require_count
from jaxpta.running import Progress, silent, single_threaded_blas

# TOAs are taken about this many at a time, so memory does not grow with their number.
_BLOCK = 8192
_MOST_BYTES = 8e9
# Real design matrices, with unit-norm columns, have condition numbers up to about 1e7, and a
# repeated column gives 1e16.
RANK_TOLERANCE = 1e-12
# If the stated convention is right, the other wins by this much in ln L with chance below 3e-7.
_DECISIVE = 15.0
# Residuals twice or half their stated errors are no matter of taste in noise modelling.
_WORST_REDUCED_CHI2 = 4.0


class _Fit(NamedTuple):
    """One pulsar with its timing model projected out. `chi2` is what no other column fits."""

    basis: np.ndarray
    data: np.ndarray
    chi2: float
    degrees_of_freedom: int
    log_det: float

    def log_likelihood(self) -> float:
        """To compare white-noise values, with the coefficients under one wide prior, 1 ms."""
        size = len(self.data)
        stacked = np.block([[self.basis * 1e-3, self.data[:, None]], [np.eye(size, size + 1)]])
        *pivots, unfitted = np.abs(np.diag(_triangle(stacked)))
        return -(self.chi2 + unfitted**2 + self.log_det) / 2 - np.log(pivots).sum()


class _Columns(NamedTuple):
    """What all pulsars' columns have in common. With an `epoch`, they include the ephemeris."""

    span: float
    bins: int
    epoch: float | None

    def __call__(self, pulsar: Pulsar, own: OwnNoise) -> np.ndarray:
        """The timing model, the processes in the order of a `CompressedArray`, the residuals."""
        parts = [pulsar.design, fourier_columns(pulsar.toas, 1 / self.span, self.bins)]
        parts += own.columns(pulsar)
        if self.epoch is not None:
            parts.append(ephemeris.ephemeris_columns(pulsar.toas, pulsar.position, self.epoch))
        return np.vstack([*(part.T for part in parts), own.residuals(pulsar)]).T


@single_threaded_blas()
def compress(
    array: PulsarArray | CompressedArray | BinnedArray,
    red_bins: int = USUAL_BINS,
    progress: Progress = silent,
    *,
    with_ephemeris: bool = False,
) -> CompressedArray:
    """Fix the white noise and dips, marginalise the timing model, and keep `red_bins` frequencies.

    A pulsar whose noise model names more, or other processes, keeps those too. No information about
    any of them is lost. Time is linear in the number of TOAs, and one pulsar is in memory at a
    time.
    """
    require_count("red_bins", red_bins, 1, MAX_BINS)
    if isinstance(array, CompressedArray):
        return _fewer_bins(array, red_bins)
    if isinstance(array, BinnedArray):
        raise InputError("Evenly sampled residuals need no compression: analyse them as they are.")
    if not isinstance(array, PulsarArray):
        raise InputError(f"Expected an array from jaxpta.load, not {type(array).__name__}.")
    span = array.checked_span()
    middle = np.median([np.median(entry.toas) for entry in array.entries])
    columns = _Columns(span, red_bins, float(middle) if with_ephemeris else None)
    fits, processes, gains, misfits, others = [], [], [], [], []
    for index in range(len(array)):
        pulsar, noise = array.with_noise(index)
        processes.append(own := array.own_noise(pulsar))
        _require_room(len(array), red_bins, processes)
        flipped = noise._replace(temponest=~noise.temponest)
        change = np.log(flipped.variances(pulsar.errors) / noise.variances(pulsar.errors))
        # Were the other convention right, it would gain about a quarter of this sum in ln L.
        rivals = [flipped] if array.convention is None and change @ change > 2 else []
        wanted = columns._replace(bins=max(red_bins, own.red_bins or 0))
        fit, *other = _fits(wanted, pulsar, own, [noise, *rivals])
        fits.append(fit)
        misfits.append(_scatter_misfit(pulsar, fit))
        others.append("enterprise" if noise.temponest.any() else "temponest")
        gains.append(sum(rival.log_likelihood() - fit.log_likelihood() for rival in other))
        del pulsar  # before the next is read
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
    size = max(len(fit.data) for fit in fits)
    basis, data = np.zeros((len(fits), size, size)), np.zeros((len(fits), size))
    for index, fit in enumerate(fits):
        own_size = len(fit.data)
        basis[index, :own_size, :own_size], data[index, :own_size] = fit.basis, fit.data
    fields = array.names, array.positions, span, basis, data, tuple(misfits)
    return CompressedArray(*fields, tuple(processes), red_bins)


def _require_room(pulsars: int, bins: int, processes: list[OwnNoise]) -> None:
    own = processes[-1]
    size = 2 * (max(bins, own.red_bins or 0) + own.dm_bins + own.chromatic_bins)
    if 8 * pulsars * size**2 > _MOST_BYTES:
        raise InputError(
            f"{pulsars:,} pulsars with up to {size // 2:,} bins each need more than "
            f"{_MOST_BYTES / 1e9:g} GB. Use fewer bins."
        )


def _fewer_bins(array: CompressedArray, bins: int) -> CompressedArray:
    if bins > array.bins:
        raise InputError(
            f"The model needs {bins} frequency bins, and the compressed array has {array.bins}. "
            "Lower red_bins and the common bins, or compress the TOAs again."
        )
    # Where pulsars have processes of their own, the likelihood leaves unused columns out.
    if bins == array.bins or array.basis.shape[-1] > 2 * array.bins or not array.is_plain:
        return array
    rotation, basis = np.linalg.qr(array.basis[..., : 2 * bins])
    data = np.einsum("pij,pi->pj", rotation, array.data)
    return replace(array, basis=basis, data=data, bins=bins)


def _blocks(toas: np.ndarray) -> list[np.ndarray]:
    """The rows in time order, cut only at gaps that no ECORR epoch crosses."""
    order = np.argsort(toas, kind="stable")
    gaps = 1 + np.flatnonzero(np.diff(toas[order]) >= EPOCH_SECONDS)
    return np.split(order, gaps[np.flatnonzero(np.diff(gaps // _BLOCK, prepend=0))])


def _fits(columns: _Columns, pulsar: Pulsar, own: OwnNoise, noises: list[WhiteNoise]) -> list[_Fit]:
    """Under each of these white noises."""
    triangles: list[list[np.ndarray]] = [[] for _ in noises]
    log_dets = np.zeros(len(noises))
    for rows in _blocks(pulsar.toas):
        part = pulsar if len(rows) == len(pulsar.toas) else pulsar.select(rows)
        matrix = columns(part, own)
        for index, noise in enumerate(noises):
            whitened, log_det = (noise if part is pulsar else noise.select(rows)).whiten(
                matrix, part
            )
            stacked = np.vstack([*triangles[index], whitened]) if triangles[index] else whitened
            triangles[index] = [_triangle(stacked)]
            log_dets[index] += log_det
    pairs = zip(triangles, log_dets, strict=True)
    return [_fit(triangle, log_det, pulsar) for (triangle,), log_det in pairs]


def _fit(triangle: np.ndarray, log_det: float, pulsar: Pulsar) -> _Fit:
    """Keep what is orthogonal to the timing model, whose rank may be below its column count."""
    design, rest = np.split(triangle, [pulsar.design.shape[1]], axis=1)
    size, norms = rest.shape[1] - 1, np.linalg.norm(design, axis=0)
    directions, strengths, _ = scipy.linalg.svd(design[:, norms > 0] / norms[norms > 0])
    rank = int((strengths > RANK_TOLERANCE).sum())
    log_det += 2 * (np.log(strengths[:rank]).sum() + np.log(norms[norms > 0]).sum())
    reduced = np.zeros((size + 1, size + 1))
    outside = _triangle(directions[:, rank:].T @ rest)
    reduced[: len(outside)] = outside
    basis, data, chi2 = reduced[:size, :size], reduced[:size, size], reduced[size, size] ** 2
    return _Fit(basis, data, chi2, len(pulsar.toas) - rank - size, log_det)


def _triangle(columns: np.ndarray) -> np.ndarray:
    """The R of a QR factorisation: the same inner products in few rows."""
    if not columns.size:
        return columns
    # The recursive routine is the faster one for tall matrices.
    packed = scipy.linalg.lapack.dgeqrt(min(32, *columns.shape), columns)[0]
    return np.triu(packed[: columns.shape[1]])


def _scatter_misfit(pulsar: Pulsar, fit: _Fit) -> str:
    if fit.degrees_of_freedom < 1:
        return ""
    reduced = fit.chi2 / fit.degrees_of_freedom
    low, high = scipy.special.chdtri(fit.degrees_of_freedom, [1 - 1e-8, 1e-8])
    if low < fit.chi2 < high or 1 / _WORST_REDUCED_CHI2 < reduced < _WORST_REDUCED_CHI2:
        return ""
    return (
        f"{pulsar.label}: the timing solution and noise values do not fit the TOAs (reduced "
        f"chi-squared {reduced:.3g}). Check the units and the noise dictionary; red noise above "
        "the highest bin needs a larger --red-bins."
    )
