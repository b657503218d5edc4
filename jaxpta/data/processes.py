"""A pulsar's own noise beyond the white: which processes it has, and their columns."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from jaxpta.data.names import without_name
from jaxpta.data.pulsar import Pulsar
from jaxpta.errors import InputError, require_between, require_count
from jaxpta.spectra import DAY

MAX_BINS = 500
USUAL_BINS = 30

_REFERENCE_MHZ = 1400.0
# TempoNest's DM amplitude is a dispersion measure, and its power law lacks the 12 pi^2.
_TEMPONEST_DM = math.sqrt(12) * math.pi / (_REFERENCE_MHZ**2 * 2.41e-4)

_NUMBER = r"-?\d+(?:\.\d*)?"
_COUNT_KEY = re.compile(r"(red|dm_gp|dm|chrom|chrom_gp)_components", re.I)
_VALUE_KEY = re.compile(rf"(dm_gp|chrom_gp|cn_(?P<index>{_NUMBER})_gp)_(log10_A|gamma)", re.I)
_DIP_KEY = re.compile(rf"(expd-(?P<index>{_NUMBER})_.+)_(log10_Amp|log10_tau|t0)", re.I)
_FIELDS = {"r": "red_bins", "d": "dm_bins", "c": "chromatic_bins"}


class Dip(NamedTuple):
    """From `mjd` on, pulses come early by `amplitude exp(-t / days) (1400 MHz / f)^index` s."""

    mjd: float
    log10_amplitude: float
    log10_days: float
    index: float

    def delays(self, pulsar: Pulsar) -> np.ndarray:
        elapsed = pulsar.toas / DAY - self.mjd
        decay = np.exp(-np.abs(elapsed) / 10**self.log10_days) * (elapsed >= 0)
        return -(10**self.log10_amplitude) * decay * _chromatic(pulsar, self.index)

    def checked(self, label: str) -> Dip:
        ranges = (0, 1e6), (-12, -2), (-3, 5), (-10, 10)
        for (name, value), (low, high) in zip(self._asdict().items(), ranges, strict=True):
            require_between(f"{label}: a dip's {name}", value, low, high)
        return Dip(*map(float, self))


class OwnNoise(NamedTuple):
    """The frequency bins of each of a pulsar's power laws, and its dips.

    Red noise is on the array's frequencies, and `red_bins` of None leaves their number to the
    model. DM and chromatic noise are on multiples of `1 / span`, the pulsar's own. `temponest` says
    that the DM amplitude is in TempoNest's units.
    """

    red_bins: int | None = None
    dm_bins: int = 0
    chromatic_bins: int = 0
    chromatic_index: float = 4.0
    dips: tuple[Dip, ...] = ()
    temponest: bool = False
    span: float = 1.0

    def columns(self, pulsar: Pulsar) -> list[np.ndarray]:
        """Those of the DM noise, and those of the chromatic noise."""
        kinds = [
            (self.dm_bins, 2.0, _TEMPONEST_DM if self.temponest else 1.0),
            (self.chromatic_bins, self.chromatic_index, 1.0),
        ]
        return [
            fourier_columns(pulsar.toas, 1 / self.span, bins)
            * (scale * _chromatic(pulsar, index)[:, None] if bins else 1.0)
            for bins, index, scale in kinds
        ]

    def residuals(self, pulsar: Pulsar) -> np.ndarray:
        """The pulsar's, less its dips."""
        return pulsar.residuals - sum(dip.delays(pulsar) for dip in self.dips)

    def entries(self, name: str) -> dict[str, Any]:
        """The keys of a noise dictionary that `own_noise` reads as the same processes."""
        counts = {"red": self.red_bins, "dm_gp": self.dm_bins or None}
        counts["chrom"] = self.chromatic_bins or None
        found: dict[str, Any] = {f"{k}_components": n for k, n in counts.items() if n is not None}
        for number, dip in enumerate(self.dips):
            values = zip(("t0", "log10_Amp", "log10_tau"), dip, strict=False)
            found |= {f"expd-{dip.index}_{number}_{key}": value for key, value in values}
        return {f"{name}_{key}": value for key, value in found.items()}

    def describe(self, red_bins: int) -> str:
        """In words, for a model whose usual number of red-noise bins is `red_bins`."""
        counts = {
            "red noise": red_bins if self.red_bins is None else self.red_bins,
            "DM noise" + " in TempoNest's units" * self.temponest: self.dm_bins,
            f"chromatic noise of index {self.chromatic_index:g}": self.chromatic_bins,
        }
        parts = [f"{name} on {bins} bins" for name, bins in counts.items() if bins]
        parts += [
            f"a dip of {10**dip.log10_amplitude * 1e6:.3g} µs and {10**dip.log10_days:.3g} days at "
            f"MJD {dip.mjd:.2f}, of index {dip.index:g}"
            for dip in self.dips
        ]
        return "; ".join(parts) or "white noise only"

    @classmethod
    def from_plain(cls, fields: Mapping[str, Any]) -> OwnNoise:
        """The inverse of `_asdict`, after a trip through JSON."""
        return cls(**fields)._replace(dips=tuple(Dip(*dip) for dip in fields["dips"]))


def fourier_columns(toas: np.ndarray, fundamental: float, bins: int) -> np.ndarray:
    """sin, cos, sin, cos... of `2 pi k f t` for k from 1 to `bins`, one row for each TOA."""
    # Powers of one phase factor are several times faster than sines, and as accurate.
    powers = np.empty((bins, len(toas)), complex)
    powers[:1] = np.exp(2j * np.pi * (toas * fundamental % 1))
    for k in range(1, bins):
        np.multiply(powers[k - 1], powers[0], out=powers[k])
    return np.stack([powers.imag, powers.real], axis=1).reshape(2 * bins, len(toas)).T


def _chromatic(pulsar: Pulsar, index: float) -> np.ndarray:
    if index == 0:
        return np.ones(len(pulsar.toas))
    radio = pulsar.radio_frequencies
    if radio is None or not ((radio >= 10) & ((radio < 1e6) | np.isinf(radio))).all():
        raise InputError(
            f"{pulsar.label}: DM noise, chromatic noise and dips need the radio frequency of every "
            "TOA, in MHz."
        )
    return (_REFERENCE_MHZ / radio) ** index


def is_process_key(key: str) -> bool:
    """Whether a dictionary's key, without its pulsar's name, is one that `own_noise` reads."""
    return any(pattern.fullmatch(key) for pattern in (_COUNT_KEY, _VALUE_KEY, _DIP_KEY))


def own_noise(
    pulsar: Pulsar, entries: Mapping[str, Any], given: Mapping[str, Any], convention: str | None
) -> OwnNoise:
    """The processes that the pulsar's dictionary `entries` name, overruled by the `given` fields.

    A power law's stored values show only that it is there: they are sampled, so never used.
    """
    fields: dict[str, Any] = {}
    counts: dict[str, Any] = {}
    dips: dict[tuple[str, float], dict[str, Any]] = {}
    for whole, value in entries.items():
        key = without_name(whole, pulsar.name).lower()
        if _COUNT_KEY.fullmatch(key):
            count = int(value) if isinstance(value, float) and value.is_integer() else value
            counts[_FIELDS[key[0]]] = 0 if count is None else count
        elif match := _VALUE_KEY.fullmatch(key):
            fields[_FIELDS[key[0]]] = USUAL_BINS
            if match["index"]:
                index = float(match["index"])
                if fields.setdefault("chromatic_index", index) != index:
                    raise InputError(f"{pulsar.label}: {whole!r} is a second chromatic process.")
        elif match := _DIP_KEY.fullmatch(key):
            dips.setdefault((match[1], float(match["index"])), {})[match[3]] = value
    fields["dips"] = [
        Dip(dip.get("t0"), dip.get("log10_amp"), dip.get("log10_tau"), index)  # pyrefly: ignore[bad-argument-type]
        for (_, index), dip in dips.items()
    ]
    own = checked(OwnNoise(**fields | counts | dict(given)), pulsar.label)
    if not (own.dm_bins or own.chromatic_bins):
        return own
    span = max(DAY, float(np.ptp(pulsar.toas)))
    return own._replace(temponest=convention == "temponest", span=span)


def checked(own: OwnNoise, label: str) -> OwnNoise:
    """The same, or a refusal that starts with `label`."""
    for name in _FIELDS.values():
        if (count := getattr(own, name)) is not None:
            require_count(f"{label}: {name}", count, 0, MAX_BINS)
    require_between(f"{label}: chromatic_index", own.chromatic_index, -10, 10)
    return own._replace(dips=tuple(dip.checked(label) for dip in own.dips))
