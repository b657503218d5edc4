"""One TOA line of a tim file: in the free format of `FORMAT 1`, or in TEMPO's columns."""

import math
import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

_FLAG = re.compile(r"-[^\d.]")  # -1 and -.5 are values
_MJD = re.compile(r"\s*(\d+)(?:\.(\d*))?\s*")
_PRINCETON_EPOCH = 39126  # the oldest TOAs count their days from 1966
# Flags that move a TOA, by seconds of its clock or by turns or seconds of pulse phase.
_SHIFTS = ("addsat", "to", "padd", "phase", "radd")


class Toa(NamedTuple):
    """In MHz and microseconds. A flag may come several times, so `flags` holds pairs."""

    name: str
    frequency: float
    mjd: tuple[int, float]
    error: float
    site: str
    flags: tuple[tuple[str, str], ...] = ()

    def flagged(self, **flags: object) -> Toa:
        """With those of these flags too whose value is not zero or empty."""
        more = ((key, str(value)) for key, value in flags.items() if value)
        return self._replace(flags=(*self.flags, *more))

    def total(self, *keys: str) -> float:
        return sum(float(value) for key, value in self.flags if key in keys)


def parse_toa(line: str, free: bool) -> Toa:
    """Raises ValueError. Until a file says `FORMAT 1` (`free`), columns are tried first."""
    if not free:
        with suppress(ValueError):
            return _in_columns(line)
    if len(words := line.split()) < 5:
        raise ValueError("it is no command, nor a TOA's name, frequency, MJD, error and site")
    name, frequency, mjd, error, site, *rest = words
    radio, sigma = number(frequency, "the frequency"), number(error, "the error")
    return Toa(name, radio, _mjd(mjd), sigma, site, _flags(rest))


def number(text: str, what: str) -> float:
    with suppress(ValueError):
        # An infinite frequency stands for a TOA that is free of dispersion.
        if math.isfinite(value := float(text)) or (what, value) == ("the frequency", math.inf):
            return value
    raise ValueError(f"{what} must be a number, not {text!r}")


def _mjd(text: str) -> tuple[int, float]:
    """The day and its fraction, since one float would round a TOA to a microsecond."""
    if not (match := _MJD.fullmatch(text)):
        raise ValueError(f"the MJD must be a number like 58000.5, not {text!r}")
    return int(match[1]), float(f"0.{match[2] or 0}")


def _flags(words: list[str]) -> tuple[tuple[str, str], ...]:
    """A flag with no value, or a word with no flag, says nothing."""
    found = []
    for word, following in pairwise([*words, ""]):
        if _FLAG.match(word):
            key, value = word.lstrip("-"), "" if _FLAG.match(following) else following
            if key in _SHIFTS:
                number(value, word)
            if value:
                found.append((key, value))
    return tuple(found)


def _in_columns(line: str) -> Toa:
    if line[0] == " " and line[41:42] == "." and line[79:80].strip():  # Parkes
        radio, error = number(line[25:34], "the frequency"), number(line[63:71], "the error")
        toa = Toa("".join(line[1:25].split()), radio, _mjd(line[34:55]), error, line[79])
        return toa.flagged(padd=number(line[55:63], "the phase"))
    if line[0] != " " and line[1:2] == " " and "." in line[29:31]:  # Princeton
        radio, error = number(line[15:24], "the frequency"), number(line[44:53], "the error")
        day, fraction = _mjd(line[24:44])
        return Toa("", radio, (day + _PRINCETON_EPOCH * (day < 30_000), fraction), error, line[0])
    raise ValueError("not in columns")
