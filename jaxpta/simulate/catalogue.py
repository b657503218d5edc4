"""A user's own binaries, from a text table."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from jaxpta.data.tables import read_columns
from jaxpta.errors import InputError, naming, require_seed
from jaxpta.files import PathLike
from jaxpta.simulate.population import COLUMNS, MAX_SOURCES, Population, random_angles

_NEEDED = ("chirp_mass", "redshift", "frequency")
_OTHER_ANGLES = """ra raj ascension right_ascension dec decj declination theta phi gwtheta gwphi
cos_theta cos_gwtheta inclination inc incl iota cos_inc cos_iota cosi polarisation polarization pol
psi phase phase0 phi0"""


class Catalogue(NamedTuple):
    """The columns of a user's file, under the names of `Population`'s fields."""

    path: Path
    fields: dict[str, np.ndarray]

    @classmethod
    def read(cls, path: Path) -> Catalogue:
        names = {row[0]: name for name, row in COLUMNS.items()}
        layout = "a header with chirp_mass_msun, redshift and frequency_hz"
        # An angle under another name would be drawn at random, and so be lost without a word.
        units = "", "_deg", "_degrees", "_rad", "_radians", "_hours"
        others = {stem + unit for stem in _OTHER_ANGLES.split() for unit in units} - names.keys()
        columns = read_columns(path, {*names, *others}, layout, MAX_SOURCES)
        fields = {names[column]: values for column, values in columns.items() if column in names}
        unknown = sorted(others & columns.keys())
        if unknown and len(fields) < len(names):
            angles = ", ".join(column for column in names if column.endswith("_rad"))
            raise InputError(f"{path} has a column {unknown[0]}. Give angles in radians: {angles}.")
        if not fields.keys() >= {*_NEEDED} or not len(fields["redshift"]):
            raise InputError(f"{path} needs {layout}, and a row for each binary.")
        return cls(path, fields)

    def population(self, seed: int) -> Population:
        require_seed(seed)
        # A stream of its own: `thinned` with the same seed must not choose by these angles.
        drawn = random_angles(len(self.fields["redshift"]), np.random.default_rng([seed, 1]))
        with naming(self.path):
            return Population(**drawn | self.fields)  # pyrefly: ignore[bad-argument-type]


def read_population(path: PathLike, seed: int = 0) -> Population:
    """A catalogue of `chirp_mass_msun`, `redshift` and `frequency_hz`.

    It may also give `ra_rad`, `dec_rad`, `inclination_rad`, `polarisation_rad` and `phase_rad`.
    Those that it lacks are drawn at random.
    """
    return Catalogue.read(Path(path).expanduser()).population(seed)
