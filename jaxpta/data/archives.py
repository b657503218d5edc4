"""The `.npz` files that hold a whole array, compressed or evenly sampled."""

import zipfile
import zlib
from collections.abc import Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.errors import InputError
from jaxpta.files import PathLike, atomic

FORMAT_VERSION = 2


def write_archive(path: PathLike, overwrite: bool, **arrays: Any) -> None:
    path = Path(path).expanduser()
    if path.suffix.lower() != ".npz":
        raise InputError(f"The name of a saved array must end in .npz: {path}")
    with atomic([path], overwrite) as (draft,), draft.open("wb") as file:
        np.savez_compressed(file, format_version=FORMAT_VERSION, **arrays)


@contextmanager
def open_archive(path: Path) -> Generator[Mapping[str, np.ndarray]]:
    """The file's arrays. Whatever goes wrong while they are read is blamed on the file."""
    try:
        with path.open("rb") as file, np.load(file) as archive:
            if archive.get("format_version", 0) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer jaxpta. Upgrade to read it.")
            yield archive
    except InputError:
        raise
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {path} as a saved array; it may be cut off or damaged: {error}"
        ) from error
