"""Text tables of numbers, as people and spreadsheets save them."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np

from jaxpta.errors import InputError

# A spreadsheet's #DIV/0!, #N/A or #### stands for a value, and must not pass for a comment.
_COMMENT = re.compile(r'(^|\s)#(?![A-Z/0]+[!?]|N/A|#+[,;\t|])[^"]*$')
_NUMBER = re.compile(r"\s*[-+]?[\d.]+(e[-+]?\d+)?\s*", re.I)


def _name(cell: str) -> str:
    return "_".join(re.findall("[a-z0-9]+", cell.lower()))


def read_columns(
    path: Path, wanted: Collection[str], layout: str, most_rows: int
) -> dict[str, np.ndarray]:
    """The `wanted` columns that the file has, below a header that names at least two of them.

    `layout` tells the user what the file needs.
    """
    if path.stat().st_size > 1000 * most_rows:
        raise InputError(f"{path} is too large for a table of at most {most_rows:,} rows.")
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None

    def cells(line: str, separator: str) -> list[str]:
        line = line.replace("\t", " ").strip() if separator == " " else line
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

    if max(map(len, lines), default=0) >= csv.field_size_limit():
        raise InputError(f"{path} is not a table: it needs {layout}.")
    mention = re.compile("|".join({name.split("_")[0] for name in wanted}), re.I)
    headers = (
        (
            len(set(names := list(map(_name, cells(line.lstrip("# "), sep)))) & {*wanted}),
            at,
            sep,
            names,
        )
        for at, line in enumerate(lines)
        if mention.search(line)
        for sep in ",;\t| "
    )
    # The line that names most columns. Of equals the last, since a title may name them too.
    count, first, separator, names = max(headers, key=lambda h: h[:2], default=(0, 0, "", []))
    if count < 2:
        raise InputError(f"{path} needs {layout}.")
    for line in lines[:first]:
        above = zip(names, cells(_COMMENT.sub("", line), separator), strict=False)
        if sum(name in wanted and bool(_NUMBER.fullmatch(cell)) for name, cell in above) > 1:
            raise InputError(f"{path}, line {first + 1}: there are values above this header.")
    known = [name for name in names if name in wanted]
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
    if len(columns[known[0]]) > most_rows:
        raise InputError(f"{path} has more than {most_rows:,} rows.")
    return {name: np.array(column) for name, column in columns.items()}
