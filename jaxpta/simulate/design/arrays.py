"""The arrays of a study: weekly samples, or the TOAs of a data release."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.data import BinnedArray, Prepared, PulsarArray, compress, load
from jaxpta.data.names import MAX_PULSARS
from jaxpta.data.tables import read_columns
from jaxpta.data.white import white_entries
from jaxpta.errors import (
    InputError,
    require_between,
    require_count,
)
from jaxpta.simulate.arrays import simulated_names
from jaxpta.simulate.binned import WEEK, layout, white_array
from jaxpta.simulate.design.settings import digest, filled, path_in
from jaxpta.simulate.skies import band_of, inject
from jaxpta.sky import unit_vectors

_MOST_WEEKS = 10_000
_READING = "noise_file", "convention", "par_units", "ephemeris", "clocks", "positions"
_ARRAY: dict[str, Any] = dict.fromkeys(
    ["pulsars", "table", "data", "error_ns", "samples", *_READING]
)


class WeeklyArray:
    """Weekly samples of so many pulsars, placed anew in each realisation, or of a user's table."""

    def __init__(self, given: Mapping[str, Any], folder: Path):
        settings = _ARRAY | dict(given)
        self._samples = 512 if settings["samples"] is None else settings["samples"]
        require_count("samples", self._samples, 8, _MOST_WEEKS)
        self._pulsars, self._error, self._table = settings["pulsars"], None, None
        if settings["error_ns"] is not None:
            self._error = 1e-9 * require_between("error_ns", settings["error_ns"], 0.01, 1e6)
        if settings["table"] is not None:
            self._table = _read_pulsars(path_in(folder, settings["table"]))
        names, positions, errors = self._layout(np.random.default_rng(0))
        require_count("The number of pulsars", len(names), 2, MAX_PULSARS)
        self.band, self.typical = band_of(self._samples * WEEK, WEEK), float(np.median(errors))
        self.digest = digest(self._samples, positions, errors)

    def _layout(self, rng: np.random.Generator) -> tuple[list[str], np.ndarray, np.ndarray]:
        return self._table or layout(self._pulsars, self._error, rng)

    def observe(
        self, noise: float, rng: np.random.Generator, *sky: Any, **options: Any
    ) -> Prepared:
        return inject(self.white(noise, rng)[0], *sky, **options)

    def white(self, noise: float, rng: np.random.Generator) -> tuple[BinnedArray, np.ndarray]:
        """Noise alone, and each pulsar's TOA error."""
        names, positions, errors = self._layout(rng)
        return white_array(names, positions, noise * errors, self._samples, rng), noise * errors


def _read_pulsars(path: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    wanted, needs = ("ra_deg", "dec_deg", "error_ns"), "a header with ra_deg, dec_deg and error_ns"
    columns = read_columns(path, wanted, needs, MAX_PULSARS)
    if len(columns) < len(wanted):
        raise InputError(f"{path} needs {needs}.")
    for name, (low, high) in zip(wanted, [(-360, 360), (-90, 90), (0.01, 1e6)], strict=True):
        for value in columns[name].tolist():
            require_between(f"{path}: {name}", value, low, high)
    ascension, declination, errors = (columns[name] for name in wanted)
    positions = unit_vectors(np.radians(ascension), np.radians(declination))
    return simulated_names(len(errors)), positions, 1e-9 * errors


class RealArray:
    """A data release's TOAs, timing models and white noise, without its residuals."""

    def __init__(self, path: Path, noise_file: Path | None = None, **options: Any):
        if not isinstance(array := load(path, noise_file, **options), PulsarArray):
            raise InputError(f"{path} is a saved array. data must name files of TOAs.")
        require_count("The number of pulsars", len(array), 2, MAX_PULSARS)
        for misfit in compress(array).noise_problems:
            if "--convention" in misfit:
                raise InputError(misfit.replace("--convention", "the key convention ="))
        pulsars = [
            replace(p, residuals=np.zeros(len(p.toas)), noise=white_entries(p)) for p in array
        ]
        self._array = PulsarArray.from_pulsars(pulsars, array.convention)
        self.band = band_of(array.span, WEEK)
        self.typical = float(np.median([np.median(pulsar.errors) for pulsar in pulsars]))
        fields = ((p.position, p.toas, p.errors, p.design, p.backends, p.noise) for p in pulsars)
        self.digest = digest(*(field for row in fields for field in row), array.convention)

    def observe(
        self, noise: float, rng: np.random.Generator, *sky: Any, **options: Any
    ) -> Prepared:
        # Compressed data are whitened, so their noise is standard normal.
        small = compress(inject(self._array, *sky, **options))
        data = small.data / noise + rng.normal(size=small.data.shape)
        return replace(small, basis=small.basis / noise, data=data, misfits=("",) * len(small))


def array_from(given: Any, folder: Path) -> WeeklyArray | RealArray:
    settings = filled(given, _ARRAY)
    used = {key for key, value in settings.items() if value is not None}
    if used - {*_READING} == {"data"}:
        words = {key: settings[key] for key in ("convention", "par_units")}
        files = {key: path_in(folder, settings[key]) for key in used - words.keys()}
        return RealArray(files.pop("data"), **files, **words)
    if used - {"samples"} not in [{"pulsars"}, {"pulsars", "error_ns"}, {"table"}]:
        raise InputError("give pulsars (with error_ns and samples), table (with samples), or data.")
    return WeeklyArray(settings, folder)
