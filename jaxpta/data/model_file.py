"""The model of an analysis, from a TOML file or the same tables in Python."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jaxpta.data.processes import Dip, OwnNoise, checked
from jaxpta.data.tables import read_text
from jaxpta.data.white import parse_convention
from jaxpta.errors import InputError, naming, nearest
from jaxpta.files import PathLike

ModelSource = PathLike | Mapping[str, Any]

_MOST_BYTES = 10_000_000
_PROCESSES = OwnNoise._fields[:5]
_COMMON = ("bins", "spectrum", "gamma")


class ModelFile(NamedTuple):
    """`noise`, and each of `pulsars`, hold fields of `OwnNoise`. `label` starts its messages."""

    convention: str | None = None
    noise: Mapping[str, Any] = {}
    pulsars: Mapping[str, Mapping[str, Any]] = {}
    common: Mapping[str, Any] = {}
    priors: Mapping[str, Any] = {}
    label: str = "The model"

    def processes(self, pulsar: str) -> dict[str, Any]:
        """What the model says of one pulsar."""
        own = (fields for name, fields in self.pulsars.items() if name.lower() == pulsar.lower())
        return {**self.noise, **next(own, {})}


def read_model(source: ModelSource | ModelFile) -> ModelFile:
    """Keys may be in any case. One that is not known is refused."""
    if isinstance(source, ModelFile):
        return source
    if isinstance(source, Mapping):
        label, content = ModelFile().label, source
    else:
        label, content = str(source), _read(Path(source).expanduser())
    top = _table(content, ModelFile._fields[:-1], label)
    pulsars = _table(top.get("pulsars", {}), None, f"{label}, [pulsars]")
    with naming(label):
        convention = parse_convention(top.get("convention"))
    return ModelFile(
        convention,
        _processes(top.get("noise", {}), f"{label}, [noise]"),
        {name: _processes(own, f"{label}, pulsar {name}") for name, own in pulsars.items()},
        _table(top.get("common", {}), _COMMON, f"{label}, [common]"),
        _table(top.get("priors", {}), None, f"{label}, [priors]"),
        label,
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, _MOST_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not TOML: {error}. It takes plain spaces, and straight double quotes "
            'around text and around a pulsar in a heading: [pulsars."J1713+0747"].'
        ) from error


def _table(table: Any, known: Collection[str] | None, label: str) -> dict[str, Any]:
    if not isinstance(table, Mapping):
        raise InputError(f"{label} must be a table of names and values, not {table!r}.")
    found: dict[str, Any] = {}
    for given, value in table.items():
        key = given.strip() if known is None else given.strip().lower().replace("-", "_")
        if known is not None and key not in known:
            raise InputError(f"{label}: no key is called {given!r}; try {nearest(key, known)}.")
        if key.lower() in map(str.lower, found):
            raise InputError(f"{label}: {given!r} is given twice.")
        found[key] = value
    return found


def _processes(table: Any, label: str) -> dict[str, Any]:
    fields = _table(table, _PROCESSES, label)
    if "dips" in fields:
        given = fields["dips"] if isinstance(fields["dips"], list) else [fields["dips"]]
        dips: list[Any] = [
            dict.fromkeys(Dip._fields) | _table(dip, Dip._fields, label) for dip in given
        ]
        fields["dips"] = [Dip(**dip) for dip in dips]
    own = checked(OwnNoise(**fields), label)
    return {name: getattr(own, name) for name in fields}
