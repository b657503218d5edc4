"""A user's own spectrum or limit curve, from a text table."""

import csv
import re
from pathlib import Path

import numpy as np

from jaxpta.astro.observations import MAX_BINS, MeasuredSpectrum, Observation, UpperLimit
from jaxpta.astro.physics import LN10
from jaxpta.errors import InputError
from jaxpta.files import PathLike

_FREQUENCIES = {"frequency_hz": 1.0, "frequency_nhz": 1e-9}
_LAYOUT = "a header with frequency_hz or frequency_nhz, and either h_c and error_dex, or h_c_limit"
# A spreadsheet's #DIV/0!, #N/A or #### stands for a value, and must not pass for a comment.
_COMMENT = re.compile(r'(^|\s)#(?![A-Z/0]+[!?]|N/A|#+[,;\t|])[^"]*$')


def _name(cell: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", cell.lower()))


def read_observation(path: PathLike, drop_span_yr: float | None = None) -> Observation:
    """A table of `frequency_hz` or `frequency_nhz`, with `h_c` and `error_dex`, or `h_c_limit`.

    A spectrum needs `drop_span_yr`, the span that it was measured over; 0 leaves the drop out.
    """
    path = Path(path).expanduser()
    columns = _read_columns(path)
    frequency = next(name for name in _FREQUENCIES if name in columns)
    frequencies = columns.pop(frequency) * _FREQUENCIES[frequency]
    observation: Observation
    if columns.keys() == {"h_c_limit"}:
        if drop_span_yr:
            raise InputError(
                f"{path} is a limit curve, whose model has no drop: leave out the span."
            )
        observation = UpperLimit(frequencies, columns["h_c_limit"])
    elif columns.keys() == {"h_c", "error_dex"}:
        if drop_span_yr is None:
            raise InputError(
                f"{path} is a spectrum: give the years of data behind it as --span (drop_span_yr "
                "in Python), which sets the high-frequency drop. 0 leaves the drop out."
            )
        errors = LN10 * columns["error_dex"]
        observation = MeasuredSpectrum(frequencies, columns["h_c"], errors, drop_span_yr or None)
    else:
        raise InputError(f"{path} needs {_LAYOUT}. It has {', '.join([frequency, *columns])}.")
    try:
        return observation.checked()
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _read_columns(path: Path) -> dict[str, np.ndarray]:
    """The columns that we know, below the header, whatever separates them."""
    if path.stat().st_size > 1000 * MAX_BINS:
        raise InputError(f"{path} is too large for a table of at most {MAX_BINS:,} frequencies.")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None

    def cells(line: str, separator: str) -> list[str]:
        line = line.replace("\t", " ").strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

    headers = (
        (number, separator, names)
        for number, line in enumerate(lines)
        for separator in ",;\t| "
        if _FREQUENCIES.keys() & (names := list(map(_name, cells(line.lstrip("# "), separator))))
        and {"h_c", "h_c_limit"} & set(names)
    )
    # The last one: a title above it may name the columns too.
    first, separator, names = max(headers, key=lambda header: header[0], default=(0, "", []))
    if not names:
        raise InputError(f"{path} needs {_LAYOUT}.")
    if any(
        re.match(r"\s*[\d.]+(e-?\d+)?[,;\t| ]+[\d.]+e-\d", line, re.I) for line in lines[:first]
    ):
        raise InputError(f"{path}, line {first + 1}: there are values above this header.")
    known = [name for name in names if name in (*_FREQUENCIES, "h_c", "error_dex", "h_c_limit")]
    if len(set(known)) < len(known):
        raise InputError(f"{path}: two columns have the same name.")
    columns: dict[str, list[float]] = {name: [] for name in known}
    for number, line in enumerate(lines[first + 1 :], first + 2):
        row = [cell.strip() for cell in cells(_COMMENT.sub("", line), separator)]
        if not any(row):
            continue
        if separator == " " and len(row) != len(names):
            raise InputError(
                f"{path}, line {number}: {len(row)} values under {len(names)} words of the header. "
                "Separate the columns by commas."
            )
        if any(row[len(names) :]):
            raise InputError(
                f"{path}, line {number}: more values than columns. Use decimal points."
            )
        for name, column in columns.items():
            cell = "".join(row[names.index(name) :][:1])
            try:
                column.append(float(cell))
            except ValueError:
                raise InputError(
                    f"{path}, line {number}: {name} must be a number like 1.5e-9, not {cell!r}."
                ) from None
    return {name: np.array(column) for name, column in columns.items()}
