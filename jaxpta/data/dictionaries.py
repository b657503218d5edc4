"""Noise dictionaries: reading JSON files, and merging several without hiding a disagreement."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jaxpta.data.limits import require_size
from jaxpta.data.white import entries_for
from jaxpta.errors import InputError
from jaxpta.files import PathLike

_MOST_BYTES = 10**8


def read_json(path: Path) -> Any:
    """The content of a JSON file. A key given twice with different values is refused."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        content = dict(pairs)
        for key, value in pairs:
            if content[key] is not value and content[key] != value:
                raise ValueError(f"{key!r} is given twice, as {value!r} and {content[key]!r}")
        return content

    try:
        require_size(path, _MOST_BYTES)
        return json.loads(path.read_bytes(), object_pairs_hook=unique)
    except InputError:
        raise
    except (OSError, RecursionError, ValueError) as error:
        raise InputError(f"Cannot read {path} as JSON: {error}") from error


def read_dictionary(path: PathLike) -> dict[str, Any]:
    """A JSON file that must hold one object of names and values."""
    content = read_json(path := Path(path).expanduser())
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold one JSON object of names and values.")
    return content


def dictionaries_in(folder: Path) -> dict[str, Mapping[str, Any]]:
    """Every JSON object in a folder, by its file."""
    contents = {str(path): read_json(path) for path in files_in(folder, ".json")}
    return {path: content for path, content in contents.items() if isinstance(content, dict)}


def files_in(folder: Path, *suffixes: str) -> list[Path]:
    """A folder's files of one kind, without the hidden companions that macOS adds to archives."""
    paths = sorted(folder.iterdir())
    return [path for path in paths if path.suffix.lower() in suffixes and path.name[0] != "."]


def merge(name: str, sources: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """One pulsar's entries from several dictionaries, which must agree where they overlap."""
    merged: dict[str, Any] = {}
    first_source: dict[str, str] = {}
    for source, dictionary in sources.items():
        for key, value in entries_for(name, dictionary).items():
            if key in merged and merged[key] != value:
                raise InputError(
                    f"{key!r} is {merged[key]!r} in {first_source[key]} but {value!r} in {source}. "
                    "Choose one dictionary with --noise (noise= in jaxpta.load)."
                )
            merged[key] = value
            first_source.setdefault(key, source)
    return merged
