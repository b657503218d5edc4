"""The cells of a study: arrays x skies x noise levels x realisations."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxpta.data import Prepared
from jaxpta.data.tables import read_text
from jaxpta.errors import (
    InputError,
    naming,
    require_between,
    require_count,
    require_max_draws,
    require_seed,
)
from jaxpta.files import PathLike
from jaxpta.simulate.design.arrays import RealArray, WeeklyArray, array_from
from jaxpta.simulate.design.settings import digest, filled
from jaxpta.simulate.design.skies import Sky
from jaxpta.simulate.population import Population

KINDS = ("population", "isotropic")
MAX_CELLS, MAX_DRAWS = 1_000_000, 10_000

_STUDY = {"realisations": 10, "seed": 0, "error": 0.3, "max_draws": MAX_DRAWS}


class Cell(NamedTuple):
    """One data set of a study. `kind` is one of `KINDS`."""

    array: str
    sky: str
    kind: str
    noise: float
    realisation: int


@dataclass(frozen=True, eq=False)
class Design:
    """Within a realisation, all cells share their random numbers, so differences are paired."""

    given: Mapping[str, Any]
    arrays: dict[str, WeeklyArray | RealArray]
    skies: dict[str, Sky]
    noise: tuple[float, ...]
    realisations: int
    seed: int
    error: float
    max_draws: int

    @classmethod
    def of(cls, config: PathLike | Mapping[str, Any]) -> Design:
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
    def _checked(cls, given: Mapping[str, Any], folder: Path) -> Design:
        top = filled(given, _STUDY | {"noise": [1.0], "arrays": {}, "skies": {}})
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
        for group, build in [("arrays", array_from), ("skies", Sky)]:
            if not isinstance(tables := top[group], Mapping) or not tables:
                raise InputError(f"a study needs at least one table like [{group}.NAME].")
            top[group] = {}
            for name, table in tables.items():
                with naming(f"[{group}.{name}]"):
                    top[group][str(name)] = build(table, folder)
        design = cls(given, **top)
        require_count("The number of cells", int(np.prod(design.shape)), 1, MAX_CELLS)
        return design

    @property
    def axes(self) -> dict[str, list]:
        """The values of each field of `Cell`."""
        values = self.arrays, self.skies, KINDS, self.noise, range(self.realisations)
        return dict(zip(Cell._fields, map(list, values), strict=True))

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
        return digest(*parts)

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
