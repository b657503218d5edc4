"""Pulsars from plain tables of residuals, with a timing model that stands in for the real one."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from jaxpta.data import positions
from jaxpta.data.headings import column_of, quantity_of, warn_of_unread
from jaxpta.data.limits import MAX_ROWS, require_few_toas
from jaxpta.data.names import MAX_PULSARS
from jaxpta.data.pairs import leading_name
from jaxpta.data.pulsar import Pulsar, describe
from jaxpta.data.tables import Table, open_table
from jaxpta.errors import InputError, nearest
from jaxpta.spectra import DAY, YEAR

_LAYOUT = "a header like pulsar, mjd, residual_us, error_us"
_MJDS = 30_000, 100_000  # 1941 to 2132: Julian dates, years and seconds all fall outside
_MOST_BACKENDS = 500

Rows = dict[str, np.ndarray]


def read_tables(files: Sequence[Path], positions_file: Path | None) -> list[Pulsar]:
    """The pulsars of these tables. Positions come from `positions_file`, or else from them too."""
    parts: dict[str, list[tuple[Path, Rows]]] = defaultdict(list)
    places: dict[str, tuple[str, np.ndarray]] = {}
    if positions_file:
        _add_positions(_open(positions_file, positions.LAYOUT), places)
    for path in files:
        table = _open(path, f"{_LAYOUT}; or, for positions, {positions.LAYOUT}")
        kinds = set(map(quantity_of, table.names))
        if kinds >= {"ra", "dec"} and not positions_file:
            _add_positions(table, places)
        if "residual" in kinds or not kinds & {"ra", "dec"}:
            for name, rows in _by_pulsar(table):
                parts[name.casefold()].append((path, rows))
        elif not kinds >= {"ra", "dec"}:
            raise InputError(f"{path} needs {positions.LAYOUT}.")
    if not parts:
        raise InputError(f"{files[0]} holds positions, but no residuals.")
    if not places:
        raise InputError(
            f"Residuals need the pulsars' positions: a table with {positions.LAYOUT}. Give it "
            f"beside {files[0]}, or with --positions (positions= in jaxpta.load)."
        )
    for key, [(path, rows), *_] in parts.items():
        if key not in places:
            name, listed = str(rows["pulsar"][0]), [name for name, _ in places.values()]
            raise InputError(
                f"{describe(name, str(path))} is not in the table of positions, whose nearest "
                f"name is {nearest(name, listed)}."
            )
    return [_pulsar(*places[key], found) for key, found in parts.items()]


def may_hold_residuals(path: Path) -> bool:
    """Whether a line near the top could be their header, even in a file that would be refused."""
    with path.open("rb") as file:
        top = file.read(100_000).replace(b"\0", b"").lower()
    return any(b"mjd" in line and re.search(rb"res(id|\b|_)", line) for line in top.splitlines())


def _open(path: Path, layout: str) -> Table:
    return open_table(path, lambda name: bool(quantity_of(name)), layout, MAX_ROWS)


def _add_positions(table: Table, places: dict[str, tuple[str, np.ndarray]]) -> None:
    for name, vector in positions.read_positions(table).items():
        if not np.allclose(
            places.setdefault(name.casefold(), (name, vector))[1], vector, atol=1e-5
        ):
            raise InputError(f"{table.path} moves {name}. Choose one table with --positions.")


def _by_pulsar(table: Table) -> Iterator[tuple[str, Rows]]:
    rows = _checked_rows(table)
    names, index, counts = np.unique(rows["pulsar"], return_inverse=True, return_counts=True)
    if len(names) > MAX_PULSARS:
        raise InputError(f"{table.path} names {len(names):,} pulsars; the most is {MAX_PULSARS:,}.")
    groups = np.split(np.argsort(index, kind="stable"), np.cumsum(counts)[:-1])
    for name, group in zip(names.tolist(), groups, strict=True):
        yield positions.pulsar_name(name), {key: column[group] for key, column in rows.items()}


def _checked_rows(table: Table) -> Rows:
    """The columns by quantity, in seconds and MHz."""
    texts, numbers = (
        {key: column for key in keys if (column := column_of(table, key))}
        for keys in [("pulsar", "backend"), ("mjd", "residual", "error", "frequency")]
    )
    if missing := [key for key in ("mjd", "residual", "error") if key not in numbers]:
        raise InputError(f"{table.path} has no {missing[0]} column. It needs {_LAYOUT}.")
    warn_of_unread(table)
    read, lines = table.read([c.name for c in numbers.values()], [c.name for c in texts.values()])
    if not len(lines):
        raise InputError(f"{table.path} has no rows below its header.")
    rows = {key: read[column.name] for key, column in texts.items()} | {"line": lines}
    rows |= {key: read[name] * float(unit or 1) for key, (name, unit) in numbers.items()}
    rows.setdefault("pulsar", np.full(len(lines), leading_name(table.path)))
    rules: dict[str, tuple[Callable[[np.ndarray], np.ndarray], str]] = {
        "pulsar": (lambda v: v != "", "a name"),
        "mjd": (lambda v: (_MJDS[0] < v) & (v < _MJDS[1]), "a Modified Julian Date, like 58000.5"),
        "residual": (np.isfinite, "a number"),
        "error": (lambda v: np.isfinite(v) & (v > 0), "a positive number"),
        "frequency": (lambda v: v >= 1, "a radio frequency of at least 1 MHz"),
    }
    for key, (name, _) in (texts | numbers).items():
        if key in rules and not (good := rules[key][0](rows[key])).all():
            value = read[name][good.argmin()].item()
            raise table.fault(
                lines[good.argmin()], f"{name} must be {rules[key][1]}, not {value!r}."
            )
    return rows


def _pulsar(name: str, position: np.ndarray, parts: list[tuple[Path, Rows]]) -> Pulsar:
    origin, first = parts[0]
    for path, other in parts[1:]:
        if odd := first.keys() ^ other.keys():
            raise InputError(f"{name} has a {min(odd)} column in only one of {origin} and {path}.")
    rows = {key: np.concatenate([part[key] for _, part in parts]) for key in first}
    require_few_toas(len(rows["mjd"]), label := describe(name, str(origin)))
    _refuse_repeats(name, rows, [path for path, part in parts for _ in part["line"]])
    toas, radio = rows["mjd"] * DAY, rows.get("frequency")
    backends = rows.get("backend", np.full(len(toas), ""))
    _require_clear_backends(np.unique(backends).tolist(), label)
    return Pulsar(
        name=name,
        position=position,
        toas=toas,
        residuals=rows["residual"],
        errors=rows["error"],
        backends=backends,
        design=default_design(toas, backends, radio),
        origin=str(origin),
        radio_frequencies=radio,
    )


def _require_clear_backends(names: list[str], label: str) -> None:
    """A slip of the keyboard would make a backend of its own, with its own offset and noise."""
    if len(names) > _MOST_BACKENDS:
        raise InputError(f"{label} has {len(names):,} backends; the most is {_MOST_BACKENDS}.")
    if "" in names and len(names) > 1:
        raise InputError(f"{label}: some TOAs name a backend, and for others it is blank.")
    seen: dict[str, str] = {}
    for name in names:
        first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        if first != name:
            raise InputError(f"{label}: one backend is spelled both {first!a} and {name!a}.")


def _refuse_repeats(name: str, rows: Rows, paths: list[Path]) -> None:
    """A TOA that is given twice would count twice."""
    keys = [rows[k] for k in ("backend", "frequency", "error", "residual", "mjd") if k in rows]
    order = np.lexsort(keys)
    same = np.all([key[order][1:] == key[order][:-1] for key in keys], axis=0)
    if same.any():
        a, b = (f"{paths[i]}, line {rows['line'][i]}" for i in order[same.argmax() :][:2])
        raise InputError(f"One TOA of {name} is given twice: in {a} and in {b}. Keep one.")


def default_design(toas: np.ndarray, backends: np.ndarray, radio: np.ndarray | None) -> np.ndarray:
    """The shapes that every timing fit removes. Orbits are unknown, and so left out."""
    years = (toas - toas.mean()) / YEAR
    spin = np.vander(years, 3)
    position, parallax = (
        np.column_stack([np.sin(phase), np.cos(phase)])
        for phase in (2 * np.pi * years, 4 * np.pi * years)
    )
    columns = [spin, position, years[:, None] * position, parallax]
    columns.append(backends[:, None] == np.unique(backends)[1:])
    if radio is not None and radio.min() < radio.max():
        columns.append(spin * (1400 / radio[:, None]) ** 2)
    return np.hstack(columns)
