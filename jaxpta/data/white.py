"""White noise: from a noise dictionary's keys to EFAC, EQUAD and ECORR for each TOA."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from jaxpta.data.names import without_name
from jaxpta.data.processes import is_process_key
from jaxpta.data.pulsar import Pulsar
from jaxpta.errors import InputError, MissingNoise, nearest

CONVENTIONS = ("enterprise", "temponest")
EPOCH_SECONDS = 1.0

_WHITE_KEY = re.compile(
    r"(?:basis_ecorr_)?(?:(?P<backend>.*)_)?(?P<kind>efac|log10_(?:t2equad|tnequad|equad|ecorr))",
    re.IGNORECASE,
)
# Red noise is sampled, so its stored values are never used. The bare pulsar name, which leaves
# nothing here, repeats EPTA's count of red-noise bins.
_RED_KEY = re.compile(r"((red_noise|rn)_(log10_A|gamma))?", re.IGNORECASE)


class WhiteNoise(NamedTuple):
    """Each TOA's noise values, in seconds. ECORR joins TOAs of one `ecorr_group` (-1: none)."""

    efac: np.ndarray
    equad: np.ndarray
    temponest: np.ndarray
    ecorr: np.ndarray
    ecorr_group: np.ndarray

    def select(self, rows: np.ndarray) -> WhiteNoise:
        return WhiteNoise(*(column[rows] for column in self))

    def variances(self, errors: np.ndarray) -> np.ndarray:
        """The diagonal part. TempoNest adds EQUAD after scaling by EFAC, enterprise before."""
        scale = np.where(self.temponest, 1.0, self.efac)
        return (self.efac * errors) ** 2 + (scale * self.equad) ** 2

    def epochs(self, toas: np.ndarray) -> list[np.ndarray]:
        """The rows of each ECORR epoch: a group's TOAs less than 1 s after the epoch's first.

        As in enterprise, an epoch of a single TOA gets no ECORR.
        """
        epochs = []
        for group in np.unique(self.ecorr_group[self.ecorr_group >= 0]):
            rows = np.flatnonzero(self.ecorr_group == group)
            rows = rows[np.argsort(toas[rows], kind="stable")]
            ends = np.searchsorted(toas[rows], toas[rows] + EPOCH_SECONDS)
            start = 0
            while start < len(rows):
                end = max(ends[start], start + 1)
                if end - start > 1:
                    epochs.append(rows[start:end])
                start = end
        return epochs

    def whiten(self, columns: np.ndarray, pulsar: Pulsar) -> tuple[np.ndarray, float]:
        """`N^-1/2 columns` and `ln det N`."""
        weights = self.variances(pulsar.errors) ** -0.5
        epochs, log_det = self.epochs(pulsar.toas), -2 * np.log(weights).sum()
        # Sparse products would copy columns that are not in row order.
        columns = np.multiply(columns, weights[:, None], order="C" if epochs else "K")
        if epochs:
            # Each epoch is now I + ecorr^2 v v', whose inverse square root is I - shrink v v'.
            rows, starts = np.concatenate(epochs), np.cumsum([0, *map(len, epochs)])
            v = scipy.sparse.csr_array((weights[rows], rows, starts), (len(epochs), len(weights)))
            length = v @ weights
            growth = 1 + self.ecorr[rows[starts[:-1]]] ** 2 * length
            shrink = (1 - growth**-0.5) / length
            columns -= v.T @ (shrink[:, None] * (v @ columns))
            log_det += np.log(growth).sum()
        return columns, log_det


def parse_convention(convention: str | None) -> str | None:
    """The EQUAD convention that a user asked for, if any."""
    if convention is not None and str(convention).lower() not in CONVENTIONS:
        raise InputError(f"convention must be 'enterprise' or 'temponest', not {convention!r}.")
    return convention and convention.lower()


def entries_for(name: str, dictionary: Mapping[str, Any]) -> dict[str, Any]:
    """The entries that set this pulsar's noise. Other pulsars' and red-noise entries are left."""
    ours = re.compile(rf"\s*{re.escape(name)}(_|\s*$)", re.IGNORECASE).match
    keys = filter(ours, dictionary)
    return {k: dictionary[k] for k in keys if not _RED_KEY.fullmatch(without_name(k, name))}


def is_white_key(key: str) -> bool:
    return bool(_WHITE_KEY.fullmatch(key))


def white_entries(pulsar: Pulsar) -> dict[str, Any]:
    """Those of the pulsar's entries that belong to none of its other processes."""
    return {
        key: value
        for key, value in entries_for(pulsar.name, pulsar.noise).items()
        if not is_process_key(without_name(key, pulsar.name))
        and not (value is None and key.strip().lower().endswith("_components"))
    }


def white_noise(pulsar: Pulsar, convention: str | None) -> WhiteNoise:
    """Apply the pulsar's noise dictionary. `convention`, if given, overrules the EQUAD keys."""
    if not (entries := white_entries(pulsar)):
        raise MissingNoise(
            f"{pulsar.label} has no white-noise values. Put a JSON noise dictionary with keys like "
            f"'{pulsar.name}_<backend>_efac' in its folder, or name one with --noise. "
            "`jaxpta noise` fits one."
        )
    matches = {key: _WHITE_KEY.fullmatch(without_name(key, pulsar.name)) for key in entries}
    parsed = {key: match for key, match in matches.items() if match}
    if others := sorted(entries.keys() - parsed.keys()):
        raise InputError(
            f"{pulsar.label}: the noise dictionary holds a process that the model lacks "
            f"({', '.join(others)}). Ignoring it would bias the result. The model has EFAC, EQUAD, "
            "ECORR, dips, and red, DM and chromatic noise."
        )

    count = len(pulsar.toas)
    values = {term: np.zeros(count) for term in ("efac", "equad", "ecorr")}
    owners = {term: np.full(count, -1) for term in values}
    temponest = np.zeros(count, dtype=bool)
    backends, backend_of = np.unique(pulsar.backends, return_inverse=True)
    unmatched = []
    for index, (key, match) in enumerate(parsed.items()):
        kind = match["kind"].lower()
        term = next(term for term in values if kind.endswith(term))
        rows = _covered(match["backend"], backends.tolist())[backend_of]
        if not rows.any():
            unmatched.append(key)
        if (earlier := owners[term][rows].max(initial=-1)) >= 0:
            raise InputError(
                f"{pulsar.label}: {list(parsed)[earlier]!r} and {key!r} both set {term.upper()} "
                "for the same TOAs. Overlapping selections are not supported: keep one."
            )
        owners[term][rows] = index
        values[term][rows] = _value(pulsar, key, entries[key], term)
        if term == "equad":
            temponest[rows] = _is_temponest(pulsar, key, kind, convention)

    prefix = f"{pulsar.name}_"
    if (owners["efac"] < 0).any():
        backend = str(pulsar.backends[owners["efac"].argmin()])
        wanted = f"{prefix}{backend}_efac" if backend else f"{prefix}efac"
        raise InputError(
            f"{pulsar.label}: backend {backend!r} has TOAs but no key {wanted!r}. "
            f"The nearest key is {nearest(wanted, unmatched or entries)}."
        )
    if unmatched:
        backend = parsed[unmatched[0]]["backend"]
        raise InputError(
            f"{pulsar.label}: the key {unmatched[0]!r} is for backend {backend!r}, which has no "
            f"TOAs. The nearest backend is {nearest(backend, backends.tolist())}, and the nearest "
            f"key {nearest(unmatched[0], entries.keys() - set(unmatched))}."
        )
    return WhiteNoise(values["efac"], values["equad"], temponest, values["ecorr"], owners["ecorr"])


def _covered(backend: str | None, backends: list[str]) -> np.ndarray:
    """Which backends a key applies to: all if it names none. Case counts only where it must."""
    if backend is None:
        return np.ones(len(backends), dtype=bool)
    if backend in backends:
        return np.array([name == backend for name in backends])
    alike = np.array([name.casefold() == backend.casefold() for name in backends])
    return alike & (alike.sum() == 1)


def _value(pulsar: Pulsar, key: str, value: Any, term: str) -> float:
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if term == "efac" and 0 < number < math.inf and not isinstance(value, bool):
        return number
    if term != "efac" and number < 0:
        return 10**number
    meaning = "a positive number" if term == "efac" else "a negative number, the log10 of seconds"
    raise InputError(f"{pulsar.label}: {key!r} must be {meaning}, not {value!r}.")


def _is_temponest(pulsar: Pulsar, key: str, kind: str, convention: str | None) -> bool:
    if convention:
        return convention == "temponest"
    if kind == "log10_equad":
        raise InputError(
            f"{pulsar.label}: {key!r} has meant two things. Say which: --convention enterprise "
            "for efac^2 (sigma^2 + equad^2), or --convention temponest for "
            "efac^2 sigma^2 + equad^2 (convention= in jaxpta.load)."
        )
    return kind == "log10_tnequad"
