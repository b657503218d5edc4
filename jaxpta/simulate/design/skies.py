"""The skies of a study: populations that are drawn, or read from a catalogue."""

from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.astro import Parameters
from jaxpta.errors import (
    InputError,
    require_between,
    require_count,
)
from jaxpta.simulate.catalogue import Catalogue
from jaxpta.simulate.census import SOURCES, draw_population
from jaxpta.simulate.design.settings import digest, filled, path_in
from jaxpta.simulate.population import MAX_SOURCES, Population

_SKY = {"catalogue": None, "parameters": None, "sources": None, "brightest": None}
_SKY_FACTORS = {"thin": 1.0, "noise_factor": 1.0}


def _parameters(values: Any) -> Parameters:
    """The paper's injection, with these of its 18 parameters changed."""
    given = filled(values, Parameters()._asdict())
    parameters = Parameters(**{name: require_between(name, value) for name, value in given.items()})
    parameters.check()
    return parameters


class Sky:
    """Where a population comes from, and which of its binaries are kept."""

    def __init__(self, given: Any, folder: Path):
        settings = filled(given, _SKY | _SKY_FACTORS)
        self._thin = require_between("thin", settings["thin"], 1, 1e9)
        self.noise_factor = require_between("noise_factor", settings["noise_factor"], 1e-4, 1e4)
        self._parameters = _parameters(settings["parameters"] or {})
        for name in ("sources", "brightest"):
            if settings[name] is not None:
                require_count(name, settings[name], 1, MAX_SOURCES)
        self._brightest = settings["brightest"]
        enough = 2 * self._thin * (self._brightest or 0)
        self._sources = settings["sources"] or int(np.clip(enough, SOURCES, MAX_SOURCES))
        self._catalogue, content = None, b""
        if settings["catalogue"] is not None:
            if settings["parameters"] or settings["sources"]:
                raise InputError("a catalogue takes the place of parameters and sources.")
            self._catalogue = Catalogue.read(path_in(folder, settings["catalogue"]))
            self._catalogue.population(0)
            content = digest(*chain(*sorted(self._catalogue.fields.items()))).encode()
        self.digest = digest(self._thin, self._parameters, self._sources, self._brightest, content)

    def population(self, band: tuple[float, float], drawing: int, thinning: int) -> Population:
        if self._catalogue:
            whole = self._catalogue.population(drawing)
        else:
            whole = draw_population(self._parameters, band, drawing, sources=self._sources)
        thinned = whole.thinned(self._thin, thinning)
        return thinned.brightest(self._brightest) if self._brightest else thinned
