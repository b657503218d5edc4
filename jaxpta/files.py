"""Writing files so that a crash loses nothing and an earlier result stays."""

import os
import uuid
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from pathlib import Path

from jaxpta.errors import InputError

PathLike = str | os.PathLike[str]


def require_writable(paths: Sequence[Path], overwrite: bool) -> None:
    """Refuse files that exist, unless `overwrite`, and places where no file can be made."""
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a folder, so no file can be written in its place.")
        if path.exists() and not overwrite:
            raise InputError(
                f"{path} exists. Choose another place, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if not (parent.is_dir() and os.access(parent, os.W_OK)):
            raise InputError(f"Cannot write {path}: {parent} is not a writable folder.")


@contextmanager
def atomic(paths: Sequence[Path], overwrite: bool) -> Generator[list[Path]]:
    """Yield a temporary file for each of `paths`; move them there only once all are written."""
    require_writable(paths, overwrite)
    drafts = [path.with_name(f".{path.name}.{uuid.uuid4().hex}.part") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield drafts
        require_writable(paths, overwrite)  # another run may have finished meanwhile
        for draft, path in zip(drafts, paths, strict=True):
            draft.replace(path)
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)
