"""Lists of false skies, in the `.npz` files of enterprise_extensions' `sky_scrambles`."""

import warnings
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from jaxpta import sky
from jaxpta.data.archives import open_archive, write_archive
from jaxpta.errors import InputError
from jaxpta.files import PathLike

# The pair correlations of a file fill 4 GB at this many.
_MOST_NUMBERS = 500_000_000


def _correlations(skies: np.ndarray, true: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each sky's pair correlations, and their absolute match with the true sky's."""
    pairs, pattern = np.triu_indices(len(true), 1), sky.hellings_downs(true)

    def one(positions: Array) -> tuple[Array, Array]:
        false = sky.hellings_downs(positions)
        return false[pairs], abs(sky.cross_match(false, pattern))

    return jax.device_get(jax.lax.map(one, skies))


def write_scrambles(path: PathLike, skies: ArrayLike, array: Any, overwrite: bool = False) -> None:
    """Write the (sky, pulsar, 3) unit vectors `skies`, whose pulsars are those of `array`."""
    found = np.asarray(skies, float)
    if found.shape[1:] != (len(array), 3) or not np.allclose((found**2).sum(-1), 1):
        raise InputError(f"skies must be unit vectors of the shape (skies, {len(array)}, 3).")
    if not len(found):
        raise InputError(f"There is no sky to write to {path}.")
    if len(found) * len(array) ** 2 > 2 * _MOST_NUMBERS:
        raise InputError(f"{len(found):,} skies of {len(array)} pulsars are too many for one file.")
    orfs, matches = _correlations(found, array.positions)
    x, y, z = np.moveaxis(found, -1, 0)
    angles = {"thetas": np.arctan2(np.hypot(x, y), z), "phis": np.arctan2(y, x) % (2 * np.pi)}
    write_archive(path, overwrite, matches=matches, orfs=orfs, names=array.names, **angles)


def read_scrambles(path: PathLike, array: Any) -> Float[np.ndarray, "sky pulsar 3"]:
    """The skies of a file, for the pulsars of `array`, in its order."""
    path = Path(path).expanduser()
    with open_archive(path) as file:
        if not {"thetas", "phis"} <= file.keys():
            raise InputError(f"{path} is not a file of scrambles: it needs thetas and phis.")
        thetas, phis = (np.atleast_2d(file[key]).astype(float) for key in ("thetas", "phis"))
        names, matches = file.get("names"), file.get("matches")
    if not thetas.size:
        raise InputError(f"{path} holds no sky.")
    if thetas.shape != phis.shape or thetas.shape[1:] != (len(array),):
        raise InputError(
            f"{path}: thetas and phis need a column for each of the {len(array)} pulsars, but have "
            f"the shapes {thetas.shape} and {phis.shape}."
        )
    if not ((np.abs(thetas - np.pi / 2) < np.pi / 2 + 1e-6) & (np.abs(phis) < 7)).all():
        raise InputError(f"{path}: thetas must be polar angles from 0 to pi, and phis in radians.")
    skies = sky.unit_vectors(phis, np.pi / 2 - thetas)
    for key, extra, length in [("names", names, len(array)), ("matches", matches, len(skies))]:
        if extra is not None and extra.size != length:
            raise InputError(f"{path}: {key} must have {length} entries, not {extra.size}.")
    if names is not None:
        if missing := set(array.names) - set(listed := names.tolist()):
            raise InputError(f"{path} is for other pulsars: it lacks {min(missing)}.")
        return skies[:, list(map(listed.index, array.names))]
    if matches is not None:
        ours = _correlations(skies[:8], array.positions)[1]
        if not np.allclose(np.abs(np.ravel(matches)[:8]), ours, atol=1e-3):
            warnings.warn(
                f"{path}: its matches are not those of these pulsars, in this order: "
                f"{', '.join(array.names[:3])}... Its skies may match the true one.",
                stacklevel=2,
            )
    return skies
