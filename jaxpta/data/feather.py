"""The feather files that enterprise and discovery write: one Arrow table for each pulsar."""

import json
import re
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather

from jaxpta.data.limits import require_few_toas
from jaxpta.data.pulsar import Pulsar, describe, require_toas, unit_vector
from jaxpta.errors import InputError

_REQUIRED = ("toas", "residuals", "toaerrs")
_BACKENDS, _RADIO = "backend_flags", "freqs"


@dataclass(frozen=True, eq=False)
class Header:
    """The part of a file that is cheap to read."""

    path: Path
    name: str
    position: np.ndarray
    toas: np.ndarray
    noise: Mapping[str, Any]
    columns: list[str]


def read_header(path: Path) -> Header:
    """A file's pulsar name, position, TOAs and embedded noise dictionary."""
    with _reading(path), pa.OSFile(str(path)) as file:
        schema = pa.ipc.open_file(file).schema
        metadata = json.loads((schema.metadata or {}).get(b"json", b"{}"))
        missing = [f"the column {name!r}" for name in _REQUIRED if name not in schema.names]
        missing += [f"{key!r} in its metadata" for key in ("name", "pos") if key not in metadata]
        if not _design_columns(schema.names):
            missing.append("a design matrix (columns Mmat_0, Mmat_1, ...)")
        if missing:
            raise InputError(f"{path} is not a pulsar's feather file: it lacks {missing[0]}.")
        name = str(metadata["name"]).strip()
        label = describe(name, str(path))
        toas = _numbers(feather.read_table(path, columns=["toas"])["toas"])
        require_toas(toas, label)
        require_few_toas(len(toas), label)
        noise = dict(metadata.get("noisedict") or {})
        return Header(path, name, unit_vector(metadata["pos"], label), toas, noise, schema.names)


def read_pulsar(header: Header, noise: Mapping[str, Any]) -> Pulsar:
    """The whole pulsar, with `noise` as its dictionary."""
    design = _design_columns(header.columns)
    flags = [_BACKENDS] if _BACKENDS in header.columns else []
    radio = [_RADIO] if _RADIO in header.columns else []
    with _reading(header.path):
        table = feather.read_table(header.path, columns=[*_REQUIRED, *flags, *radio, *design])
        toas, residuals, errors = (_numbers(table[name]) for name in _REQUIRED)
        backends = [""] * len(toas)
        if flags:
            backends = table[_BACKENDS].cast(pa.string()).fill_null("").to_pylist()
        matrix = np.array([_numbers(table[name]) for name in design]).T
    return Pulsar(
        name=header.name,
        position=header.position,
        toas=toas,
        residuals=residuals,
        errors=errors,
        backends=np.array(backends),
        design=matrix,
        noise=noise,
        origin=str(header.path),
        radio_frequencies=_numbers(table[_RADIO]) if radio else None,
    )


def _design_columns(names: list[str]) -> list[str]:
    matching = filter(re.compile(r"Mmat_\d+").fullmatch, names)
    return sorted(matching, key=lambda name: int(name.removeprefix("Mmat_")))


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(column.to_numpy(), dtype=float)


@contextmanager
def _reading(path: Path) -> Generator[None]:
    try:
        yield
    except InputError:
        raise
    except (OSError, TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {path} as a feather file; it may be cut off or damaged: {error}"
        ) from error
