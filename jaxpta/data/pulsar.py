"""One pulsar's timing data, and the checks that every reader's output passes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxpta.errors import InputError


@dataclass(frozen=True, eq=False)
class Pulsar:
    """Times of arrival (TOAs) with their residuals, timing model and noise dictionary.

    `toas` (MJD x 86400), `residuals` and `errors` are in seconds, in any order. `backends` holds a
    name for each TOA, `design` a row for each, and `noise` has enterprise's keys. `origin` is the
    file that messages name. DM and chromatic noise need the `radio_frequencies`, in MHz.
    """

    name: str
    position: np.ndarray
    toas: np.ndarray
    residuals: np.ndarray
    errors: np.ndarray
    backends: np.ndarray
    design: np.ndarray
    noise: Mapping[str, Any] = field(default_factory=dict)
    origin: str = ""
    radio_frequencies: np.ndarray | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "position", unit_vector(self.position, self.label))
        require_toas(self.toas, self.label)
        for column, values in self._columns().items():
            if len(values) != len(self.toas):
                raise InputError(f"{self.label}: {column} must have one row for each TOA.")
        _require_rows(np.isfinite(self.residuals), "the residual is not a number", self.label)
        positive = np.isfinite(self.errors) & (self.errors > 0)
        _require_rows(positive, "the TOA error is not a positive number", self.label)
        finite = np.isfinite(self.design).all(axis=1)
        _require_rows(finite, "the design matrix holds a value that is not a number", self.label)

    def __repr__(self) -> str:
        return f"<Pulsar {self.name}: {len(self.toas):,} TOAs>"

    def _columns(self) -> dict[str, Any]:
        names = "toas", "residuals", "errors", "backends", "design", "radio_frequencies"
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    def select(self, rows: np.ndarray) -> Pulsar:
        """The pulsar with only these TOAs."""
        return replace(self, **{name: values[rows] for name, values in self._columns().items()})

    @property
    def label(self) -> str:
        """The pulsar and its file, for messages."""
        return describe(self.name, self.origin)


def describe(name: str, origin: str) -> str:
    """How messages refer to a pulsar."""
    return f"{name} ({origin})" if origin else name


def unit_vector(position: Any, label: str) -> np.ndarray:
    """`position`, normalised; anything that is not close to a unit vector is refused."""
    vector = np.asarray(position, dtype=float)
    if vector.shape != (3,) or not abs(np.linalg.norm(vector) - 1) < 1e-3:
        raise InputError(f"{label}: the position must be a unit vector, not {position}.")
    return vector / np.linalg.norm(vector)


def require_toas(toas: np.ndarray, label: str) -> None:
    """Refuse a pulsar with no TOAs, or with one that is not a number."""
    if len(toas) == 0:
        raise InputError(f"{label} has no TOAs.")
    _require_rows(np.isfinite(toas), "the TOA is not a number", label)


def _require_rows(good: np.ndarray, fault: str, label: str) -> None:
    bad = np.flatnonzero(~good)
    if len(bad):
        others = f", as in {len(bad) - 1} more" if len(bad) > 1 else ""
        raise InputError(f"{label}, row {bad[0]} (counting from 0): {fault}{others}.")
