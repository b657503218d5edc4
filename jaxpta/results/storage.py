"""A result's folder: `summary.json`, `report.html`, and `result.nc`, from which all is restored."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from jaxpta.errors import InputError
from jaxpta.files import PathLike, atomic
from jaxpta.results import (
    astro_format,
    detection_format,
    noise_format,
    significance_format,
    study_format,
)
from jaxpta.results.astro import AstroFit
from jaxpta.results.base import Result
from jaxpta.results.detection import Detection
from jaxpta.results.noise import NoiseFit
from jaxpta.results.significance import Significance
from jaxpta.results.study import Study

FORMAT_VERSION = 2
# The summary comes last, so that its presence means that the others are there.
FILES = ("result.nc", "report.html", "summary.json")

_FORMATS: dict[str, Any] = {
    "detect": detection_format,
    "significance": significance_format,
    "astro": astro_format,
    "study": study_format,
    "noise": noise_format,
}
_ANALYSES: dict[type, str] = {
    Detection: "detect",
    Significance: "significance",
    AstroFit: "astro",
    Study: "study",
    NoiseFit: "noise",
}


def paths_in(folder: Path, extra_files: Sequence[str] = ()) -> list[Path]:
    """The files that a result is saved as."""
    return [folder / name for name in (*extra_files, *FILES)]


def save(result: Result, folder: Path, overwrite: bool) -> None:
    from jaxpta.results.report import render  # matplotlib takes long to import

    analysis = _ANALYSES[type(result)]
    with atomic(paths_in(folder, result.extra_files), overwrite) as (
        *extra,
        netcdf,
        report,
        summary,
    ):
        tree = _FORMATS[analysis].to_tree(result)
        tree.attrs |= {"format_version": FORMAT_VERSION, "analysis": analysis}
        tree.to_netcdf(netcdf, engine="h5netcdf")
        report.write_text(render(result), encoding="utf-8")
        for path, content in zip([*extra, summary], result.documents(), strict=True):
            path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def open_result(folder: PathLike) -> Detection | Significance | AstroFit | Study | NoiseFit:
    """The result that `save` wrote into `folder`. The path of its `result.nc` works too."""
    path = Path(folder).expanduser()
    path = path / FILES[0] if path.is_dir() else path
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            if tree.attrs["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer jaxpta. Upgrade to read it.")
            return _FORMATS[tree.attrs["analysis"]].from_tree(tree.load())
    except InputError:
        raise
    except (OSError, KeyError, ValueError) as error:
        raise InputError(f"{path} is not a jaxpta result, or is damaged: {error!r}") from error
