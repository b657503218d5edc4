"""Pulsar names: choosing by them, and finding one pulsar under two."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from jaxpta.errors import InputError, nearest

MAX_PULSARS = 2000

_NAME = re.compile(r"([BJ])(\d\d)(\d\d)([+-]\d\d)\d*([A-Z]*)")
# Two timing solutions of one pulsar agree to well within this angle, in radians.
_SAME_PLACE = np.radians(10 / 3600)


def indices_of(wanted: str | Sequence[str], names: Sequence[str]) -> list[int]:
    """Where the `wanted` pulsars are among `names`, in the array's own order."""
    wanted = [wanted] if isinstance(wanted, str) else list(wanted)
    if not wanted:
        raise InputError("The selection of pulsars is empty.")
    known = {name.casefold(): index for index, name in enumerate(names)}
    for name in wanted:
        if name.casefold() not in known:
            raise InputError(f"No pulsar is named {name!r}; the nearest is {nearest(name, names)}.")
    return sorted({known[name.casefold()] for name in wanted})


def without_name(key: str, name: str) -> str:
    """What follows the pulsar's name and an underscore in a key of a noise dictionary."""
    return key.strip()[len(name) + 1 :]


def require_distinct(names: Sequence[str], positions: np.ndarray, labels: Sequence[str]) -> None:
    """Refuse an array that holds a pulsar twice, under one name or under its B and J names."""
    if not 0 < len(names) <= MAX_PULSARS:
        raise InputError(f"An array holds 1 to {MAX_PULSARS:,} pulsars, not {len(names):,}.")
    close = positions @ positions.T > np.cos(_SAME_PLACE)
    for a, b in itertools.combinations(range(len(names)), 2):
        same_name = names[a].casefold() == names[b].casefold()
        if same_name or (close[a, b] and _are_one(names[a], names[b])):
            raise InputError(f"One pulsar is given twice: {labels[a]} and {labels[b]}. Keep one.")


def _are_one(first: str, second: str) -> bool:
    # NANOGrav also releases each telescope's share of a pulsar, as J1713+0747ao and so on.
    first, second = (re.sub("(ao|gbt|vla)$", "", name) for name in (first, second))
    return first == second or _are_b_and_j(first, second)


def _are_b_and_j(first: str, second: str) -> bool:
    """Whether two names spell one place, in B1950 and in J2000 coordinates."""
    a, b = _NAME.fullmatch(first.upper()), _NAME.fullmatch(second.upper())
    if not (a and b) or a[1] == b[1] or (a[5] and b[5] and a[5] != b[5]):
        return False
    minutes = (int(a[2]) - int(b[2])) * 60 + int(a[3]) - int(b[3])
    # Fifty years of precession move a name by a few minutes of right ascension, and a degree.
    return abs((minutes + 720) % 1440 - 720) <= 10 and abs(int(a[4]) - int(b[4])) <= 1
