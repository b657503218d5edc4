"""The design of a study, from its TOML file: arrays x skies x noise levels x realisations."""

import hashlib
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpta.astro import Parameters
from jaxpta.data import BinnedArray, Prepared, PulsarArray, compress, load
from jaxpta.data.names import MAX_PULSARS
from jaxpta.data.tables import read_columns, read_text
from jaxpta.data.white import white_entries
from jaxpta.errors import (
    InputError,
    naming,
    nearest,
    require_between,
    require_count,
    require_max_draws,
    require_seed,
)
from jaxpta.files import PathLike
from jaxpta.simulate.arrays import simulated_names
from jaxpta.simulate.binned import WEEK, layout, white_array
from jaxpta.simulate.census import SOURCES, draw_population
from jaxpta.simulate.population import MAX_SOURCES, Catalogue, Population
from jaxpta.simulate.skies import band_of, inject
from jaxpta.sky import unit_vectors

KINDS = ("population", "isotropic")
MAX_CELLS, MAX_DRAWS = 1_000_000, 10_000

_MOST_WEEKS = 10_000
_STUDY = {"realisations": 10, "seed": 0, "error": 0.3, "max_draws": MAX_DRAWS}
_READING = "noise_file", "convention", "par_units", "ephemeris", "clocks", "positions"
_ARRAY: dict[str, Any] = dict.fromkeys(
    ["pulsars", "table", "data", "error_ns", "samples", *_READING]
)
_SKY = {"catalogue": None, "parameters": None, "sources": None, "brightest": None}
_SKY_FACTORS = {"thin": 1.0, "noise_factor": 1.0}


class Cell(NamedTuple):
    """One data set of a study. `kind` is one of `KINDS`."""

    array: str
    sky: str
    kind: str
    noise: float
    realisation: int


def _filled(given: Any, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A table's settings, in any letter case, with the defaults of those that it leaves out."""
    if not isinstance(given, Mapping):
        raise InputError(f"expected a table of settings, not {given!r}.")
    found = {str(key).lower().replace("realiz", "realis"): value for key, value in given.items()}
    if len(found) < len(given):
        raise InputError(f"a setting is given twice among {', '.join(given)}.")
    for key in found.keys() - defaults.keys():
        raise InputError(f"there is no setting {key!r}; the nearest is {nearest(key, defaults)}.")
    return {**defaults, **found}


def parameters_from(values: Any) -> Parameters:
    """The paper's injection, with these of its 18 parameters changed."""
    filled = _filled(values, Parameters()._asdict())
    parameters = Parameters(
        **{name: require_between(name, value) for name, value in filled.items()}
    )
    parameters.check()
    return parameters


def _digest(*parts: Any) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hasher.hexdigest()[:20]


def _path(folder: Path, given: Any) -> Path:
    return folder / Path(str(given)).expanduser()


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
            self._table = _read_pulsars(_path(folder, settings["table"]))
        names, positions, errors = self._layout(np.random.default_rng(0))
        require_count("The number of pulsars", len(names), 2, MAX_PULSARS)
        self.band, self.typical = band_of(self._samples * WEEK, WEEK), float(np.median(errors))
        self.digest = _digest(self._samples, positions, errors)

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


class _RealArray:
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
        self.digest = _digest(*(field for row in fields for field in row), array.convention)

    def observe(
        self, noise: float, rng: np.random.Generator, *sky: Any, **options: Any
    ) -> Prepared:
        # Compressed data are whitened, so their noise is standard normal.
        small = compress(inject(self._array, *sky, **options))
        data = small.data / noise + rng.normal(size=small.data.shape)
        return replace(small, basis=small.basis / noise, data=data, misfits=("",) * len(small))


def _array(given: Any, folder: Path) -> WeeklyArray | _RealArray:
    settings = _filled(given, _ARRAY)
    used = {key for key, value in settings.items() if value is not None}
    if used - {*_READING} == {"data"}:
        words = {key: settings[key] for key in ("convention", "par_units")}
        files = {key: _path(folder, settings[key]) for key in used - words.keys()}
        return _RealArray(files.pop("data"), **files, **words)
    if used - {"samples"} not in [{"pulsars"}, {"pulsars", "error_ns"}, {"table"}]:
        raise InputError("give pulsars (with error_ns and samples), table (with samples), or data.")
    return WeeklyArray(settings, folder)


class Sky:
    """Where a population comes from, and which of its binaries are kept."""

    def __init__(self, given: Any, folder: Path):
        settings = _filled(given, _SKY | _SKY_FACTORS)
        self._thin = require_between("thin", settings["thin"], 1, 1e9)
        self.noise_factor = require_between("noise_factor", settings["noise_factor"], 1e-4, 1e4)
        self._parameters = parameters_from(settings["parameters"] or {})
        for name in ("sources", "brightest"):
            if settings[name] is not None:
                require_count(name, settings[name], 1, MAX_SOURCES)
        self._brightest, enough = (
            settings["brightest"],
            2 * self._thin * (settings["brightest"] or 0),
        )
        self._sources = settings["sources"] or int(np.clip(enough, SOURCES, MAX_SOURCES))
        self._catalogue, content = None, b""
        if settings["catalogue"] is not None:
            if settings["parameters"] or settings["sources"]:
                raise InputError("a catalogue takes the place of parameters and sources.")
            self._catalogue = Catalogue.read(_path(folder, settings["catalogue"]))
            self._catalogue.population(0)
            content = _digest(*chain(*sorted(self._catalogue.fields.items()))).encode()
        self.digest = _digest(self._thin, self._parameters, self._sources, self._brightest, content)

    def population(self, band: tuple[float, float], drawing: int, thinning: int) -> Population:
        if self._catalogue:
            whole = self._catalogue.population(drawing)
        else:
            whole = draw_population(self._parameters, band, drawing, sources=self._sources)
        thinned = whole.thinned(self._thin, thinning)
        return thinned.brightest(self._brightest) if self._brightest else thinned


@dataclass(frozen=True, eq=False)
class Design:
    """Within a realisation, all cells share their random numbers, so differences are paired."""

    given: Mapping[str, Any]
    arrays: dict[str, WeeklyArray | _RealArray]
    skies: dict[str, Sky]
    noise: tuple[float, ...]
    realisations: int
    seed: int
    error: float
    max_draws: int

    @classmethod
    def of(cls, config: PathLike | Mapping[str, Any]) -> "Design":
        """From a TOML file, whose paths start at its own folder, or from the same as a mapping."""
        if isinstance(config, Mapping):
            return cls._checked(config, Path())
        path = Path(config).expanduser()
        text = read_text(path, 10**7)
        try:
            return cls._checked(tomllib.loads(text), path.parent)
        except (InputError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"{path}: {error}") from None

    @classmethod
    def _checked(cls, given: Mapping[str, Any], folder: Path) -> "Design":
        top = _filled(given, _STUDY | {"noise": [1.0], "arrays": {}, "skies": {}})
        levels = top["noise"] if isinstance(top["noise"], list | tuple) else [top["noise"]]
        top["noise"] = tuple(
            sorted({require_between("noise", level, 1e-4, 1e4) for level in levels})
        )
        if not levels:
            raise InputError("noise needs at least one level.")
        top["error"] = require_between("error", top["error"], 0.03, 2)
        require_count("realisations", top["realisations"], 1, MAX_CELLS)
        require_max_draws(top["max_draws"])
        require_seed(top["seed"])
        for group, build in [("arrays", _array), ("skies", Sky)]:
            if not isinstance(tables := top[group], Mapping) or not tables:
                raise InputError(f"a study needs at least one table like [{group}.NAME].")
            top[group] = {}
            for name, table in tables.items():
                with naming(f"[{group}.{name}]"):
                    top[group][str(name)] = build(table, folder)  # type: ignore[operator]
        design = cls(given, **top)
        require_count("The number of cells", int(np.prod(design.shape)), 1, MAX_CELLS)
        return design

    @property
    def axes(self) -> dict[str, list]:
        """The values of each field of `Cell`."""
        values = self.arrays, self.skies, KINDS, self.noise, range(self.realisations)
        return dict(zip(Cell._fields, map(list, values), strict=True))  # type: ignore[arg-type]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def cells(self) -> list[Cell]:
        return list(map(Cell._make, product(*self.axes.values())))

    def key(self, cell: Cell) -> str:
        """It changes with whatever changes the cell's result, and with nothing else."""
        array, sky = self.arrays[cell.array], self.skies[cell.sky]
        noise = cell.noise * sky.noise_factor
        parts = array.digest, sky.digest, cell.kind, noise, cell.realisation, self.seed, self.error
        return _digest(*parts)

    def _seeds(self, cell: Cell) -> list[int]:
        return np.random.default_rng([self.seed, cell.realisation]).integers(2**63, size=4).tolist()

    def population(self, cell: Cell) -> Population:
        return self.skies[cell.sky].population(self.arrays[cell.array].band, *self._seeds(cell)[:2])

    def data(self, cell: Cell) -> Prepared:
        """The cell's simulated data, which `detect` takes too."""
        noise, (*_, timing, sky) = cell.noise * self.skies[cell.sky].noise_factor, self._seeds(cell)
        return self.arrays[cell.array].observe(
            noise,
            np.random.default_rng(timing),
            self.population(cell),
            sky,
            isotropic=cell.kind == "isotropic",
        )
