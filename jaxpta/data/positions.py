"""Pulsar positions from a table of right ascensions and declinations (J2000)."""

import math
import re

import numpy as np

from jaxpta.data.headings import Column, column_of
from jaxpta.data.tables import Table
from jaxpta.errors import InputError
from jaxpta.sky import unit_vectors

LAYOUT = "a header with pulsar, ra_deg and dec_deg (or ra and dec, as 19:09:47.4 and -37:44:14)"

_SEXAGESIMAL = re.compile(
    r"([-+]?)(\d+)[:hd° ] *(\d+(?:\.\d*)?)(?:[:m'\u2032 ] *(\d+(?:\.\d*)?))?[ms'\"\u2032\u2033]*"
)
# A spreadsheet takes 17:13:49.5 for a time of day, and saves what it shows: 13:49.5.
_CLIPPED = re.compile(r"[0-5]?\d:[0-5]\d\.\d+")
_NAME = re.compile(r"([BJ])([01]\d|2[0-3])([0-5]\d)([-+])([0-8]\d)([0-5]\d)?", re.IGNORECASE)
_MOST_FROM_NAME = 2.0  # degrees
# How far 50 years of precession turn the sky about the pole, and tilt it, in radians.
_TURN, _TILT = np.radians([0.640, 0.278])
_DEGREES = {"deg": 1.0, "hours": 15.0, "rad": 180 / np.pi}


def pulsar_name(cell: str) -> str:
    return re.sub(r"(?i)^PSR[ _]*(?=[BJ]\d)", "", cell)


def read_positions(table: Table) -> dict[str, np.ndarray]:
    """Each pulsar's unit vector. A pulsar may be listed again, at the same place."""
    pulsar, ra, dec = (column_of(table, quantity) for quantity in ("pulsar", "ra", "dec"))
    if not (pulsar and ra and dec):
        raise InputError(f"{table.path} needs {LAYOUT}.")
    columns, lines = table.read([], [pulsar.name, ra.name, dec.name])
    if not len(lines):
        raise InputError(f"{table.path} has no rows below its header.")
    rows = np.sort(np.unique(np.rec.fromarrays(list(columns.values())), return_index=True)[1])
    names, ras, decs = (column[rows].tolist() for column in columns.values())
    lines = lines[rows].tolist()
    angles = _radians(table, ra, ras, lines, True), _radians(table, dec, decs, lines, False)
    found: dict[str, np.ndarray] = {}
    for name, line, vector in zip(names, lines, unit_vectors(*angles), strict=True):
        if not np.allclose(found.setdefault(pulsar_name(name), vector), vector, rtol=0, atol=1e-5):
            raise table.fault(line, f"{name} is listed before, at another position.")
        if (off := _degrees_from_name(pulsar_name(name), vector)) > _MOST_FROM_NAME:
            raise table.fault(
                line,
                f"{name} is put {off:.1f} degrees from the place that its name spells. Check the "
                "row, the sign of the declination and the units; positions are equatorial (J2000).",
            )
    return found


def _degrees_from_name(name: str, vector: np.ndarray) -> float:
    """Zero for a name that spells no place."""
    if not (match := _NAME.match(name)):
        return 0.0
    epoch, hours, minutes, sign, degrees, arcminutes = match.groups()
    # Names are truncated, so take the middle of what they leave open.
    ra = np.radians(15 * int(hours) + (int(minutes) + 0.5) / 4)
    dec = np.radians(int(degrees) + int(arcminutes or 30) / 60) * (-1 if sign == "-" else 1)
    spelled = unit_vectors(np.array([ra]), np.array([dec]))[0]
    if epoch.upper() == "B":
        spelled = spelled + np.cross([0, -_TILT, _TURN], spelled)
    sine = math.hypot(*np.cross(spelled, vector))
    return math.degrees(math.atan2(sine, spelled @ vector))


def _radians(
    table: Table, column: Column, cells: list[str], lines: list[int], is_ra: bool
) -> np.ndarray:
    parsed = [_angle(table, column.name, *item) for item in zip(cells, lines, strict=True)]
    # Without a unit, decimals are degrees only if no other unit could reach that far.
    largest = max((abs(value) for value, sexagesimal in parsed if not sexagesimal), default=0)
    decimal_unit = column.unit or ("deg" if largest > (24 if is_ra else np.pi / 2) else "")
    degrees = []
    for (value, sexagesimal), cell, line in zip(parsed, cells, lines, strict=True):
        unit = ("hours" if is_ra else "deg") if sexagesimal else decimal_unit
        if not unit or column.unit not in ("", unit) or (is_ra and re.search("[d°]", cell)):
            stem = "ra" if is_ra else "dec"
            raise table.fault(
                line,
                f"the unit of {cell!r} under {column.name!r} is ambiguous. Give decimals under "
                f"{stem}_deg or {stem}_rad, or {'hh' if is_ra else 'dd'}:mm:ss under {stem}.",
            )
        degrees.append(value * _DEGREES[str(unit)])
        if not abs(degrees[-1]) <= (360 if is_ra else 90.001):
            raise table.fault(line, f"{column.name} is out of range: {cell}.")
    return np.radians(degrees)


def _angle(table: Table, name: str, cell: str, line: int) -> tuple[float, bool]:
    """The value, and whether it was sexagesimal."""
    if _CLIPPED.fullmatch(cell):
        raise table.fault(
            line,
            f"{name} is {cell!r}, as a spreadsheet saves an angle that it took for a time, without "
            "its hours or degrees. Give all three parts in a column of text, or decimals.",
        )
    if match := _SEXAGESIMAL.fullmatch(cell):
        whole, minutes, seconds = (float(part or 0) for part in match.groups()[1:])
        if minutes < 60 and seconds <= 60:
            return (-1 if match[1] == "-" else 1) * (whole + minutes / 60 + seconds / 3600), True
    try:
        return float(cell), False
    except ValueError:
        text = f"{name} must be an angle like 12.58 or 12:34:56.7, not {cell!r}."
        raise table.fault(line, text) from None
