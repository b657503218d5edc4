"""`load`: from whatever paths a user gives to an array."""

import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from jaxpta.data import dictionaries, feather
from jaxpta.data.archives import open_archive
from jaxpta.data.array import Entry, PulsarArray
from jaxpta.data.binned import BinnedArray, read_binned
from jaxpta.data.compressed import CompressedArray, read_compressed
from jaxpta.data.pulsar import describe
from jaxpta.errors import InputError
from jaxpta.files import PathLike


def load(
    path: PathLike | Sequence[PathLike],
    noise: PathLike | Mapping[str, Any] | None = None,
    convention: str | None = None,
) -> PulsarArray | CompressedArray | BinnedArray:
    """Open a folder of feather files, one or more such files, or a saved array (`.npz`).

    White-noise values come from `noise` (a JSON file or a mapping) if it is given, and otherwise
    from the files themselves and the JSON files in their folder. `convention`, "enterprise" or
    "temponest", says how EQUAD is meant, whatever its keys say. TOAs are read when first needed.
    """
    items = [path] if isinstance(path, str | os.PathLike) else path
    given = [Path(item).expanduser() for item in items]
    files = [file for item in given for file in _data_files(item)]
    if compressed := [file for file in files if file.suffix.lower() == ".npz"]:
        if len(files) > 1:
            raise InputError(f"{compressed[0]} is a whole array: give it alone.")
        if noise is not None or convention is not None:
            raise InputError(
                f"{files[0]} is a saved array, whose white noise is already applied or still to be "
                "fitted: --noise and --convention cannot change it."
            )
        with open_archive(files[0]) as arrays:
            return (read_binned if "residuals" in arrays else read_compressed)(arrays, files[0])

    if isinstance(noise, str | os.PathLike):
        noise = dictionaries.read_dictionary(Path(noise).expanduser())
    beside = cache(dictionaries.dictionaries_in)
    entries = []
    for header in sorted(map(feather.read_header, files), key=lambda header: header.name):
        sources = {str(header.path): header.noise} if noise is None else {"noise": noise}
        if noise is None and (header.path.parent in given or not header.noise):
            sources |= beside(header.path.parent)
        read = partial(feather.read_pulsar, header, dictionaries.merge(header.name, sources))
        label = describe(header.name, str(header.path))
        entries.append(Entry(header.name, header.position, header.toas, label, read))
    return PulsarArray(tuple(entries), convention)


def _data_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_dir():
        files = dictionaries.files_in(path, ".feather") or dictionaries.files_in(path, ".npz")
    else:
        files = [path] if path.suffix.lower() in (".feather", ".npz") else []
    if not files:
        raise InputError(
            f"{path} {'holds no' if path.is_dir() else 'is not a'} .feather or .npz file. "
            "For par and tim files, save each pulsar with enterprise's Pulsar.to_feather; "
            "a noise dictionary goes after --noise."
        )
    return files
