"""Observations from files: a table of a spectrum or a limit, or a published free spectrum."""

from pathlib import Path

import numpy as np

from jaxpta.astro.free_spectrum import SpectrumPosterior
from jaxpta.astro.observations import MAX_BINS, MeasuredSpectrum, Observation, UpperLimit
from jaxpta.astro.physics import LN10
from jaxpta.data.archives import open_archive
from jaxpta.data.tables import read_columns
from jaxpta.errors import InputError, naming, require_count
from jaxpta.files import PathLike

_FREQUENCIES = {"frequency_hz": 1.0, "frequency_nhz": 1e-9}
_LAYOUT = "a header with frequency_hz or frequency_nhz, and either h_c and error_dex, or h_c_limit"
_CEFFYL = ("freqs", "log10rhogrid", "density")


def read_observation(path: PathLike, drop_span_yr: float | None = None) -> Observation:
    """A table of `frequency_hz` or `frequency_nhz`, with `h_c` and `error_dex`, or `h_c_limit`.

    A spectrum needs `drop_span_yr`, the span that it was measured over; 0 leaves the drop out.
    """
    path = Path(path).expanduser()
    wanted = *_FREQUENCIES, "h_c", "error_dex", "h_c_limit"
    columns = read_columns(path, wanted, _LAYOUT, MAX_BINS)
    if not (frequency := next((name for name in _FREQUENCIES if name in columns), "")):
        raise InputError(f"{path} needs {_LAYOUT}.")
    frequencies = columns.pop(frequency) * _FREQUENCIES[frequency]
    observation: Observation
    if columns.keys() == {"h_c_limit"}:
        if drop_span_yr:
            raise InputError(
                f"{path} is a limit curve, whose model has no drop: leave out the span."
            )
        observation = UpperLimit(frequencies, columns["h_c_limit"])
    elif columns.keys() == {"h_c", "error_dex"}:
        if drop_span_yr is None:
            raise InputError(
                f"{path} is a spectrum: give the years of data behind it as --span (drop_span_yr "
                "in Python), which sets the high-frequency drop. 0 leaves the drop out."
            )
        errors = LN10 * columns["error_dex"]
        observation = MeasuredSpectrum(frequencies, columns["h_c"], errors, drop_span_yr or None)
    else:
        raise InputError(f"{path} needs {_LAYOUT}. It has {', '.join([frequency, *columns])}.")
    with naming(path):
        return observation.checked()


def is_free_spectrum(path: Path) -> bool:
    """Whether `read_free_spectrum` is the reader of this file or folder."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return (path / "density.npy").is_file()
    with open_archive(path) as arrays:
        return any(key.endswith("_logpdf") for key in arrays)


def read_free_spectrum(
    path: PathLike, bins: int | None = None, correlation: str = "hd"
) -> SpectrumPosterior:
    """The lowest `bins` of a published posterior: 14, or all if it has fewer.

    `path` is a folder in ceffyl's layout, or an `.npz` file with `freqs`, and with
    `<correlation>_log10_rho` and `<correlation>_logpdf`.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        if correlation != "hd":
            raise InputError(f"{path} holds one spectrum: there is no correlation to choose.")
        try:
            frequencies, grid, log_density = (np.load(path / f"{name}.npy") for name in _CEFFYL)
        except (OSError, EOFError, ValueError) as error:
            raise InputError(f"Cannot read {path} as a free spectrum: {error}") from error
        log_density = log_density[0] if log_density.shape[:-2] == (1,) else log_density
    else:
        with open_archive(path) as arrays:
            keys = "freqs", f"{correlation}_log10_rho", f"{correlation}_logpdf"
            if missing := [key for key in keys if key not in arrays]:
                raise InputError(f"{path} is not a free spectrum: it lacks {', '.join(missing)}.")
            frequencies, grid, log_density = (arrays[key] for key in keys)
    if log_density.shape != (*frequencies.shape, *grid.shape) or log_density.ndim != 2:
        raise InputError(f"{path} must hold one density over the grid for each frequency.")
    if not np.allclose(frequencies / frequencies[0], np.arange(len(frequencies)) + 1, rtol=1e-4):
        raise InputError(f"{path}: the frequencies must be 1/T, 2/T, ... in Hz.")
    steps = np.diff(grid)
    if not (-40 < grid[0] < grid[-1] <= 0 and steps.min() > 0 and steps.max() < 0.5):
        raise InputError(
            f"{path}: the grid must be of log10_rho, in seconds, in small rising steps."
        )
    bins = min(14, len(frequencies)) if bins is None else bins
    require_count("common_bins", bins, 1, len(frequencies))
    with np.errstate(over="ignore"):
        density = np.exp(log_density[:bins].astype(float))
    if not np.allclose(np.trapezoid(density, grid), 1, rtol=0.2):
        raise InputError(
            f"{path} must hold the natural logarithm of a density that integrates to 1."
        )
    fine = np.linspace(grid[0], grid[-1], 20_001)
    weights = np.array([np.interp(fine, grid, row) for row in density])
    found = SpectrumPosterior.of(frequencies[:bins], fine, weights, (grid[0], grid[-1]))
    with naming(path):
        return found.checked()
