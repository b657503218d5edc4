"""The tables of a study's file: their settings, paths and digests."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.errors import (
    InputError,
    nearest,
)


def filled(given: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A table's settings, in any letter case, with the defaults of those that it leaves out."""
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table of settings, not {given!r}.")
    found = {str(key).lower().replace("realiz", "realis"): value for key, value in given.items()}
    if len(found) < len(given):
        raise InputError(f"a setting is given twice among {', '.join(given)}.")
    for key in found.keys() - defaults.keys():
        raise InputError(f"there is no setting {key!r}; the nearest is {nearest(key, defaults)}.")
    return {**defaults, **found}


def digest(*parts: Any) -> str:
    """A short name that changes with any of these arrays and values."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()[:20]


def path_in(folder: Path, given: Any) -> Path:
    return folder / Path(str(given)).expanduser()
