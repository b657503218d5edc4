"""The TOAs of a tim file and of those that it includes, with their commands carried out.

tempo2 starts each file afresh. TEMPO and PINT carry the commands from one file into the next.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from jaxpta.data.limits import MAX_TOAS
from jaxpta.data.tables import read_text
from jaxpta.data.tim_lines import Toa, number, parse_toa
from jaxpta.errors import InputError

_MOST_BYTES, _MOST_DEPTH = 10**9, 50
_SETTINGS = {"TIME": 0.0, "EFAC": 1.0, "EQUAD": 0.0, "SIGMA": 0.0, "ESET": -1.0, "EFLOOR": -1.0}
_SETTINGS |= {"EMIN": -1.0, "EMAX": -1.0, "FMIN": -1.0, "FMAX": -1.0}  # -1 is no limit
# Settings of a fit, and noise values, which come from a noise dictionary instead.
_IDLE = {"FORMAT", "MODE", "TRACK", "PROFILE_DIR", "NOSKIP", "GLOBAL_EFAC", "T2EFAC", "T2EQUAD"}
_UNSUPPORTED = {"DITHER", "EMAP", "PHA1", "PHA2", "SEARCH", "SIM", "ZAWGT"}


class Row(NamedTuple):
    path: Path
    line: int
    toa: Toa

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def included(tim: Path) -> set[Path]:
    """The files that `tim` itself includes, also where it skips them."""
    lines = map(str.split, _lines(tim))
    return {_target(tim, w[1]).resolve() for w in lines if w[1:] and w[0].upper() == "INCLUDE"}


def read_tim(tim: Path, program: str | None, notes: list[str]) -> list[Row]:
    """`program` is "tempo2" or "PINT" if the par file shows that it wrote it."""
    rows = list(_Reading(True, notes, program != "tempo2").rows(tim, _State()))
    if program != "tempo2":
        carried = list(_Reading(False, notes, True).rows(tim, _State()))
        if odd := next((a or b for a, b in zip_longest(rows, carried) if a != b), None):
            cause = (
                f"{odd.place}: tempo2 and PINT read the TOAs differently from here on. In tempo2, "
                "END, SKIP, TIME, EFAC and the like hold only in their own file, and EQUAD comes "
                "before EFAC, and both before EMIN and EMAX."
            )
            if program is None:
                raise InputError(
                    f"{cause} The par file does not say whose it is. If it is tempo2's, add "
                    "EPHVER 5 to it; otherwise put the commands in the files that they are for."
                )
            notes.append(f"{cause} PINT wrote the par file, so its reading is taken.")
        rows = carried
    if not rows:
        raise InputError(f"{tim} holds no TOAs.")
    return rows


def _lines(path: Path) -> list[str]:
    return read_text(path, _MOST_BYTES).split("\n")


def _target(tim: Path, name: str) -> Path:
    beside = tim.parent / name
    return tim.resolve().parent / name if tim.is_symlink() and not beside.exists() else beside


@dataclass
class _State:
    settings: dict[str, float] = field(default_factory=_SETTINGS.copy)
    skipping: bool = False
    ended: bool = False


@dataclass
class _Reading:
    """One pass through the files. JUMP, PHASE and INFO reach across them in every program."""

    per_file: bool
    notes: list[str]
    maybe_pints: bool
    lines: int = 0
    jumps: int = 0
    phase: float = 0.0
    info: str = ""

    def rows(self, path: Path, state: _State, above: tuple[Path, ...] = ()) -> Iterator[Row]:
        lines, free, above = _lines(path), False, (*above, path.resolve())
        self.lines += len(lines)
        if self.lines > 2 * MAX_TOAS:
            raise InputError(f"{above[0]} is too long: a pulsar has at most {MAX_TOAS:,} TOAs.")
        for at, line in enumerate(lines, 1):
            if state.ended:
                return
            command, argument, *_ = *line.split(maxsplit=2), "", ""
            command = command.upper()
            free = free or (command, argument) == ("FORMAT", "1")
            state.skipping = command == "SKIP" or (state.skipping and command != "NOSKIP")
            if state.skipping or self._is_comment(path, line, free):
                continue
            try:
                if command == "INCLUDE":
                    inner = _State() if self.per_file else state
                    yield from self.rows(_checked_target(path, argument, above), inner, above)
                elif command in _UNSUPPORTED:
                    self.notes.append(f"{path}: the command {command} is left out.")
                elif not self._obey(command, argument, state) and (
                    toa := self._adjusted(parse_toa(line, free), state.settings)
                ):
                    yield Row(path, at, toa)
            except InputError:
                raise
            except ValueError as error:
                text = f"cannot read {line.strip()[:80]!r}: {error}."
                raise InputError(f"{path}, line {at}: {text}") from None

    def _is_comment(self, path: Path, line: str, free: bool) -> bool:
        first, *_ = *line.split(maxsplit=1), "#"
        if line.startswith("C"):
            if self.maybe_pints and first not in ("C", "CC") and _is_toa(line):
                self.notes.append(
                    f"{path}: TOAs whose line starts with C are left out as comments, though PINT "
                    "would use them. To keep one, put a space before it."
                )
            return True
        if first in ("C", "c", "I"):  # I marks a TOA that tempo2 ignores
            return not (free and _is_toa(line))  # the letter may also be a TOA's name
        return first[0] == "#"

    def _obey(self, command: str, argument: str, state: _State) -> bool:
        """Whether it is a command."""
        if command == "TIME":
            state.settings[command] += number(argument, command)
        elif command in _SETTINGS:
            state.settings[command] = number(argument, command)
        elif command == "PHASE":
            self.phase += number(argument, command)
        elif command == "INFO":
            self.info = argument
        elif command == "JUMP":
            self.jumps += 1
        elif command == "END":
            state.ended = True
        else:
            return command in _IDLE
        return True

    def _adjusted(self, toa: Toa, settings: dict[str, float]) -> Toa | None:
        """The TOA as the commands leave it, unless they cut it."""
        efac, equad, sigma = settings["EFAC"], settings["EQUAD"], settings["SIGMA"]
        if self.per_file or sigma or not equad:
            error = efac * (sigma or math.hypot(toa.error, equad))
        else:
            error = math.hypot(efac * toa.error, equad)
        error = max(settings["ESET"] if settings["ESET"] >= 0 else error, settings["EFLOOR"])
        for kind, value in ("E", error if self.per_file else toa.error), ("F", toa.frequency):
            if 0 <= value < settings[f"{kind}MIN"] or 0 <= settings[f"{kind}MAX"] < value:
                return None
        if toa.error < 0 or not error > 0:
            raise ValueError("the error must be positive")
        jump = self.jumps % 2 and (self.jumps + 1) // 2  # they come in pairs, around their TOAs
        return toa._replace(error=error).flagged(
            to=round(settings["TIME"], 12),
            phase=self.phase,
            info=self.info,
            jump=jump,
            tim_jump=jump,
        )


def _is_toa(line: str) -> bool:
    """With a word before a TOA whose name is a number, its frequency would pass for the MJD."""
    with suppress(ValueError):
        return parse_toa(line, True).mjd[0] > 30_000
    return False


def _checked_target(tim: Path, name: str, above: tuple[Path, ...]) -> Path:
    if not (target := _target(tim, name)).is_file():
        raise ValueError(f"{target} is not a file")
    if target.resolve() in above or len(above) > _MOST_DEPTH:
        raise ValueError(f"the files include each other in a circle, or over {_MOST_DEPTH} deep")
    return target
