"""What the columns of residual and position tables may be called, and the units in those names."""

import re
import warnings
from collections.abc import Mapping
from typing import NamedTuple

from jaxpta.data.tables import Table
from jaxpta.errors import InputError

_SECONDS = {
    prefix + unit: scale
    for scale, prefixes in [(1.0, " "), (1e-3, "m milli"), (1e-6, "u mu micro"), (1e-9, "n nano")]
    for prefix in prefixes.split(" ")
    for unit in ("s", "sec", "secs", "second", "seconds")
}
_MEGAHERTZ = {"hz": 1e-6, "khz": 1e-3, "mhz": 1.0, "ghz": 1e3}
# The first that matches counts, so that residual_error is an error.
_STEMS = {
    "pulsar": "(pulsar|psr|source)(_?name)?|psrj|j?name",
    "mjd": "((toa|time|epoch|date|bat|barycentric)_)?mjds?(_(d|days?|tdb|bat))?",
    "backend": "((receiver|rcvr|front_?end)_(and_)?)?back_?end(_flags?|_name|_receiver)?"
    "|(observing_)?system|sys|group",
    "error": "((toa|residual|resid|res)_?)?(errors?|errs?|uncertainty|unc|sigma)",
    "residual": "(post_?fit_|timing_)?(residuals?|resids?|res)",
    "frequency": "((radio|obs(erving|erved)?|cent(re|er|ral)|ctr|sky)_?){0,2}(frequency|freqs?)",
    "ra": "(raj?|right_ascension)(_?j?2000)?",
    "dec": "(decj?|dej?|declination)(_?j?2000)?",
}
_MEASURED = ("error", "residual", "frequency", "ra", "dec")
_PATTERNS = {
    quantity: re.compile(
        f"(?:{stem})" + "(?:_in)?(?:_(?P<unit>[a-z_]+))?" * (quantity in _MEASURED)
    )
    for quantity, stem in _STEMS.items()
}
_ANGLES = dict.fromkeys(["deg", "degree", "degrees"], "deg") | {"": ""}
_ANGLES |= dict.fromkeys(["rad", "radian", "radians"], "rad")
_UNITS: dict[str, Mapping[str, float | str]] = {
    "error": _SECONDS,
    "residual": _SECONDS,
    "frequency": _MEGAHERTZ,
    "ra": _ANGLES
    | dict.fromkeys(["h", "hr", "hour", "hours", "hms", "h_m_s", "hh_mm_ss"], "hours"),
    "dec": _ANGLES | dict.fromkeys(["dms", "d_m_s", "dd_mm_ss"], "deg"),
}
_EXAMPLES = {"frequency": "MHz, GHz or Hz", "ra": "deg, hours or rad", "dec": "deg or rad"}
# The optional columns, and words that give away one of them under a name that is not known.
_HINTS = {"frequency": "freq|[mg]hz", "backend": "back_?end|receiver|rcvr"}


class Column(NamedTuple):
    """`unit` is a factor to seconds or MHz, or the name of an angle's unit ("" if none)."""

    name: str
    unit: float | str


def quantity_of(name: str) -> str | None:
    return next((key for key, pattern in _PATTERNS.items() if pattern.fullmatch(name)), None)


def warn_of_unread(table: Table) -> None:
    """Without these columns a table still loads, but its timing model lacks DM or the jumps."""
    known = set(map(quantity_of, table.names))
    for quantity, hint in _HINTS.items():
        for name in table.names:
            if quantity not in known and not quantity_of(name) and re.search(hint, name):
                better = "frequency_mhz" if quantity == "frequency" else quantity
                warnings.warn(
                    f"{table.path}: the column {name!r} is not read. If it is each TOA's "
                    f"{quantity}, name it like {better}.",
                    stacklevel=6,  # the caller of `load`
                )


def column_of(table: Table, quantity: str) -> Column | None:
    """The table's column of this quantity, if it has one."""
    names = [name for name in table.names if quantity_of(name) == quantity]
    if quantity in _UNITS:
        units = _UNITS[quantity]
        stated = [(n, m["unit"] or "") for n in names if (m := _PATTERNS[quantity].fullmatch(n))]
        found = [Column(name, units[unit]) for name, unit in stated if unit in units]
    else:
        found = [Column(name, "") for name in names]
    if names and not found:
        choices = _EXAMPLES.get(quantity, "us, ns, ms or s")
        raise InputError(
            f"{table.path}: the column {names[0]!r} needs a unit that is one of {choices}. "
            f"Name it like {quantity}_{choices.split()[0].strip(',')}."
        )
    if len(found) > 1:
        raise InputError(
            f"{table.path}: both {found[0].name!r} and {found[1].name!r} could be the {quantity} "
            "column. Rename or remove one."
        )
    return found[0] if found else None
