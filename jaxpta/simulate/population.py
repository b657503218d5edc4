"""A sky of circular black-hole binaries: its bright sources one by one, and a Gaussian rest."""

from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
import scipy.integrate

from jaxpta.astro import cosmology
from jaxpta.errors import InputError, require_count, require_seed
from jaxpta.files import PathLike, atomic

MAX_SOURCES = 10_000_000
FREQUENCIES = (1e-11, 1e-5)
_REDSHIFTS = (1e-6, 30.0)
_TURN = 2 * np.pi + 1e-3
# Each field's column in a catalogue, and its range. The angles' ranges catch degrees.
COLUMNS = {
    "chirp_mass": ("chirp_mass_msun", 1e3, 1e12),
    "redshift": ("redshift", *_REDSHIFTS),
    "frequency": ("frequency_hz", *FREQUENCIES),
    "ascension": ("ra_rad", -_TURN, _TURN),
    "declination": ("dec_rad", -_TURN / 4, _TURN / 4),
    "inclination": ("inclination_rad", 0, _TURN / 2),
    "polarisation": ("polarisation_rad", -_TURN, _TURN),
    "phase": ("phase_rad", -_TURN, _TURN),
}


@cache
def _distances() -> tuple[np.ndarray, np.ndarray]:
    redshifts = np.geomspace(*_REDSHIFTS, 20_000)
    return np.log(redshifts), np.log(cosmology.comoving_distance(jnp.asarray(redshifts), 24))


def strain_amplitude(chirp_mass: np.ndarray, redshift: np.ndarray, frequency: Any) -> np.ndarray:
    """`h0`: the amplitude of each polarisation, were the binary face on."""
    log_distance = np.interp(np.log(redshift), *_distances())
    seconds = np.exp(log_distance) * cosmology.MPC / cosmology.LIGHT
    mass = cosmology.SOLAR_TIME * chirp_mass
    return 4 * mass ** (5 / 3) * (np.pi * np.multiply(frequency, 1 + redshift)) ** (2 / 3) / seconds


def random_angles(count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """Isotropic places and orientations, and random phases."""
    turns, cosines = rng.uniform(0, 2 * np.pi, (3, count)), rng.uniform(-1, 1, (2, count))
    angles = dict(zip(["ascension", "polarisation", "phase"], turns, strict=True))
    return angles | {"declination": np.arcsin(cosines[0]), "inclination": np.arccos(cosines[1])}


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """One entry for each binary. Masses are in the binary's frame, in solar masses; `frequency` is
    the wave's at the Earth, in Hz; angles are in radians.

    `remainder` is an isotropic Gaussian background: rising frequencies, and its `h_c^2` at each.
    In a drawn population it stands for the binaries whose `amplitude` is below `cut`.
    """

    chirp_mass: np.ndarray
    redshift: np.ndarray
    frequency: np.ndarray
    ascension: np.ndarray
    declination: np.ndarray
    inclination: np.ndarray
    polarisation: np.ndarray
    phase: np.ndarray
    remainder: np.ndarray = field(default_factory=lambda: np.empty((2, 0)))
    cut: float = 0.0

    def __post_init__(self) -> None:
        for name, (column, low, high) in COLUMNS.items():
            vars(self)[name] = values = np.array(getattr(self, name), float, ndmin=1, copy=None)
            if values.shape != (len(self.chirp_mass),):
                raise InputError(f"{name} must have one number for each binary.")
            if len(bad := np.flatnonzero(~((low <= values) & (values <= high)))):
                raise InputError(
                    f"Binary {bad[0] + 1}: {column} must be from {low:.3g} to {high:.3g}, "
                    f"not {values[bad[0]]:g}."
                )
        vars(self)["remainder"] = table = np.asarray(self.remainder, float)
        fits = table.ndim == 2 and len(table) == 2 and np.isfinite(table).all()
        rising = fits and (np.diff([FREQUENCIES[0] / 2, *table[0], 2 * FREQUENCIES[1]]) > 0).all()
        if not rising or (table[1] < 0).any():
            raise InputError("remainder must be two rows: rising frequencies in Hz, and h_c^2.")

    @property
    def amplitude(self) -> np.ndarray:
        """Each binary's strain `h0`."""
        return strain_amplitude(self.chirp_mass, self.redshift, self.frequency)

    @property
    def polarised(self) -> tuple[np.ndarray, np.ndarray]:
        """The amplitudes of `h_+ = a cos(phase)` and of `h_x = b sin(phase)`."""
        amplitude, cosine = self.amplitude, np.cos(self.inclination)
        return amplitude * (1 + cosine**2) / 2, amplitude * cosine

    @property
    def power(self) -> np.ndarray:
        """Each binary's mean `h_+^2 + h_x^2`."""
        plus, cross = self.polarised
        return (plus**2 + cross**2) / 2

    def remainder_power(self, edges: np.ndarray) -> np.ndarray:
        """The remainder's mean `h_+^2 + h_x^2` between each pair of neighbouring frequencies."""
        if not self.remainder.size:
            return np.zeros(len(edges) - 1)
        logs, squares = np.log(self.remainder[0]), self.remainder[1]
        running = scipy.integrate.cumulative_trapezoid(squares, logs, initial=0)
        places = np.log(np.maximum(edges, 1e-30))
        below = np.interp(places, logs, running)
        return np.diff(below)

    def characteristic_strain(self, edges: np.ndarray) -> np.ndarray:
        """`h_c` of the whole sky, between each pair of neighbouring frequencies."""
        power = np.histogram(self.frequency, edges, weights=self.power)[0]
        widths = np.diff(np.log(edges))
        return np.sqrt((power + self.remainder_power(edges)) / widths)

    def _only(self, kept: np.ndarray, remainder: np.ndarray) -> Population:
        fields = {name: getattr(self, name)[kept] for name in COLUMNS}
        return replace(self, **fields, remainder=remainder)

    def thinned(self, factor: float, seed: int = 0) -> Population:
        """One binary in `factor`, at random, and that share of the remainder's power."""
        require_seed(seed)
        if not 1 <= factor < np.inf:
            raise InputError(f"A population is thinned by a factor of at least 1, not {factor}.")
        kept = np.random.default_rng(seed).random(len(self)) * factor < 1
        return self._only(kept, self.remainder / np.array([[1], [factor]]))

    def brightest(self, count: int) -> Population:
        """The binaries of greatest `power`, and no remainder."""
        require_count("brightest", count, 1, MAX_SOURCES)
        return self._only(np.argsort(-self.power)[:count], self.remainder[:, :0])

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the binaries, but not the remainder, as a catalogue for `read_population`."""
        with atomic([Path(path).expanduser()], overwrite) as (draft,):
            header = ",".join(column for column, *_ in COLUMNS.values())
            rows = np.column_stack([getattr(self, name) for name in COLUMNS])
            np.savetxt(draft, rows, "%.17g", ",", header=header, comments="")

    def __len__(self) -> int:
        return len(self.chirp_mass)

    def __repr__(self) -> str:
        if not (rest := self.remainder_power(np.array(FREQUENCIES))[0]):
            return f"<Population: {len(self):,} binaries>"
        return (
            f"<Population: {len(self):,} binaries, and a Gaussian remainder below h0 = "
            f"{self.cut:.2g} with {rest / (rest + self.power.sum()):.1%} of the power>"
        )
