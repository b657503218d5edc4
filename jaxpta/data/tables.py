"""Text tables, as people and spreadsheets save them."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from jaxpta.data.limits import require_size
from jaxpta.errors import InputError

# A spreadsheet's #DIV/0!, #N/A or #### stands for a value, and must not pass for a comment.
_COMMENT = re.compile(r'(^|\s)#(?![A-Z/0]+[!?]|N/A|#+[,;\t|])[^"]*$')
_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.I)
_SYMBOLS = str.maketrans({"\N{MICRO SIGN}": "u", "\N{GREEK SMALL LETTER MU}": "u", "°": " deg"})
_HEADER_WITHIN, _CHUNK, _MOST_BYTES = 1000, 20_000, 10**9


def read_text(path: Path, most_bytes: int) -> str:
    require_size(path, most_bytes)
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _name(cell: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", cell.lower().translate(_SYMBOLS)))


def _cells(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return line.split(None if separator == " " else separator)
    line = line.replace("\t", " ").strip() if separator == " " else line
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _readings(line: str) -> Iterator[tuple[str, list[str]]]:
    """Each separator that a header might have, with its names."""
    line = re.sub(r"\s#\s.*", "", line.lstrip("# "))
    # A unit in brackets belongs to the word before it, even where spaces part the columns.
    for text in dict.fromkeys([re.sub(r" +(?=[(\[])", "", line), line]):
        for separator in filter(text.__contains__, ",;\t| "):
            yield separator, list(map(_name, _cells(text, separator)))


@dataclass(frozen=True, eq=False)
class Table:
    """A file whose header has been found. `names` are in lower case, as in `residual_us`."""

    path: Path
    names: list[str]
    lines: list[str]
    header: int
    separator: str
    most_rows: int

    def read(
        self, numbers: Collection[str], texts: Collection[str] = ()
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """These columns, and the line of each row."""
        if any(self.names.count(name) > 1 for name in (*numbers, *texts)):
            raise InputError(f"{self.path}: two columns have the same name.")
        parts: dict[str, list] = {name: [np.empty(0)] for name in numbers}
        parts |= {name: [np.empty(0, str)] for name in texts}
        lines, width = [np.empty(0, int)], len(self.names)
        for at, cells in self._chunks():
            lines.append(np.array(at))
            if sum(map(len, lines)) > self.most_rows:
                raise InputError(f"{self.path} has more than {self.most_rows:,} rows.")
            columns = {name: cells[self.names.index(name) :: width] for name in parts}
            for name in texts:
                parts[name].append(self._texts(name, columns.pop(name), at))
            for name, values in self._numbers(columns, at).items():
                parts[name].append(np.array(values))
        return {name: np.concatenate(part) for name, part in parts.items()}, np.concatenate(lines)

    def fault(self, line: int, text: str) -> InputError:
        return InputError(f"{self.path}, line {line}: {text}")

    def _chunks(self) -> Iterator[tuple[list[int], list[str]]]:
        """Line numbers, and the cells of those rows end to end.

        In chunks, since a cell takes ten times the memory as a Python string; and flat, since the
        garbage collector would visit a list for each row again and again.
        """
        width, separator = len(self.names), self.separator
        at: list[int] = []
        cells: list[str] = []
        for number, line in enumerate(islice(self.lines, self.header + 1, None), self.header + 2):
            row = _cells(_COMMENT.sub("", line) if "#" in line else line, separator)
            if not any(map(str.strip, row)):
                continue
            if len(row) != width:
                if separator == " ":
                    raise self.fault(
                        number,
                        f"{len(row)} values under {width} words of the header. "
                        "Separate the columns by commas.",
                    )
                if any(map(str.strip, row[width:])):
                    raise self.fault(number, "more values than columns. Use decimal points.")
                row = row[:width] + [""] * (width - len(row))
            at.append(number)
            cells += row
            if len(at) == _CHUNK:
                yield at, cells
                at, cells = [], []
        if at:
            yield at, cells

    def _numbers(self, columns: dict[str, list[str]], lines: list[int]) -> dict[str, list]:
        values: dict[str, list[float]] = {name: [] for name in columns}
        for name, cells in columns.items():
            with suppress(ValueError):  # the list then ends where the fault is
                values[name].extend(float(cell.replace("\N{MINUS SIGN}", "-")) for cell in cells)
        name = min(values, key=lambda name: len(values[name]), default="")
        if name and (row := len(values[name])) < len(lines):
            cell = columns[name][row].strip()
            advice = " Use a decimal point, and no thousands separator." * ("," in cell)
            text = f"{name} must be a number like 1.5e-9, not {cell!r}.{advice}"
            raise self.fault(lines[row], text)
        return values

    def _texts(self, name: str, cells: list[str], lines: list[int]) -> np.ndarray:
        cells = [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in cells]
        if len(longest := max(cells, key=len)) > 100:  # every cell of the array would be as wide
            raise self.fault(lines[cells.index(longest)], f"{name} is over 100 characters long.")
        return np.array(cells)


def open_table(path: Path, known: Callable[[str], bool], layout: str, most_rows: int) -> Table:
    """The table below a header with at least two `known` names. `layout` says what it needs."""
    most_bytes = min(_MOST_BYTES, 1000 * most_rows + 100_000)
    lines = unicodedata.normalize("NFC", read_text(path, most_bytes)).splitlines()
    if max(map(len, lines), default=0) >= csv.field_size_limit():
        raise InputError(f"{path} is not a table: it needs {layout}.")
    headers = (
        (sum(map(known, {*names})), at, separator, names)
        for at, line in enumerate(lines[:_HEADER_WITHIN])
        for separator, names in _readings(line)
    )
    # The line that names most columns. Of equals the last, since a title may name them too.
    count, first, separator, names = max(headers, key=lambda h: h[:2], default=(0, 0, "", []))
    if count < 2:
        raise InputError(f"{path} needs {layout}.")
    table = Table(path, names, lines, first, separator, most_rows)
    for line in lines[:first]:
        above = zip(names, _cells(_COMMENT.sub("", line), separator), strict=False)
        if sum(known(name) and bool(_NUMBER.fullmatch(cell)) for name, cell in above) > 1:
            raise table.fault(first + 1, "there are values above this header.")
    return table


def read_columns(
    path: Path, wanted: Collection[str], layout: str, most_rows: int
) -> dict[str, np.ndarray]:
    """Those of the `wanted` columns of numbers that the file has."""
    table = open_table(path, wanted.__contains__, layout, most_rows)
    return table.read([name for name in table.names if name in wanted])[0]
