"""An array of pulsars whose TOAs are read only when they are needed."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxpta.data.model_file import ModelFile, ModelSource, read_model
from jaxpta.data.names import indices_of, require_distinct
from jaxpta.data.objects import as_pulsar
from jaxpta.data.processes import OwnNoise, own_noise
from jaxpta.data.pulsar import Pulsar
from jaxpta.data.white import WhiteNoise, entries_for, parse_convention, white_noise
from jaxpta.errors import InputError, naming
from jaxpta.spectra import DAY, YEAR


@dataclass(frozen=True, eq=False)
class Entry:
    """What an array keeps in memory of one pulsar, and how to get the rest."""

    name: str
    position: np.ndarray
    toas: np.ndarray
    label: str
    read: Callable[[], Pulsar]


@dataclass(frozen=True, eq=False, repr=False)
class PulsarArray:
    """Pulsars with their TOAs. Iterate over it, or index it by name, to read them."""

    entries: tuple[Entry, ...]
    convention: str | None = None
    window: tuple[float, float] = (-math.inf, math.inf)
    model: ModelFile = field(default_factory=ModelFile)

    def __post_init__(self) -> None:
        object.__setattr__(self, "convention", parse_convention(self.convention))
        require_distinct(self.names, self.positions, [entry.label for entry in self.entries])

    @classmethod
    def from_pulsars(cls, pulsars: Iterable[Any], convention: str | None = None) -> PulsarArray:
        """An array of pulsars that are already in memory: ours, enterprise's or PINT's."""

        def entry(pulsar: Pulsar) -> Entry:
            return Entry(pulsar.name, pulsar.position, pulsar.toas, pulsar.label, lambda: pulsar)

        return cls(tuple(entry(as_pulsar(pulsar)) for pulsar in pulsars), convention)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.entries)

    @property
    def positions(self) -> np.ndarray:
        """Equatorial unit vectors, one row for each pulsar."""
        return np.array([entry.position for entry in self.entries]).reshape(-1, 3)

    @property
    def span(self) -> float:
        """Seconds from the first TOA of any pulsar to the last."""
        toas = [entry.toas[_inside(entry.toas, self.window)] for entry in self.entries]
        return float(max(times.max() for times in toas) - min(times.min() for times in toas))

    def checked_span(self) -> float:
        """`span`, unless it shows that the TOAs are in other units."""
        if not DAY <= (span := self.span) <= 1000 * YEAR:
            raise InputError(f"The TOAs span {span:.6g} s. They must be in seconds (MJD x 86400).")
        return span

    def select(
        self, pulsars: Sequence[str] | None = None, mjd: tuple[float, float] | None = None
    ) -> PulsarArray:
        """The named pulsars, and the TOAs from `mjd[0]` to `mjd[1]` inclusive.

        Pulsars with no TOA in that range are left out. The span, and with it the frequencies of a
        model, become those of the selection.
        """
        entries, window = self.entries, self.window
        if pulsars is not None:
            entries = tuple(entries[index] for index in indices_of(pulsars, self.names))
        if mjd is not None:
            if len(mjd) != 2 or not mjd[0] < mjd[1]:
                raise InputError(f"mjd must be (start, end) with start before end, not {mjd}.")
            window = max(window[0], mjd[0] * DAY), min(window[1], mjd[1] * DAY)
            entries = tuple(entry for entry in entries if _inside(entry.toas, window).any())
            if not entries:
                raise InputError(f"No pulsar has a TOA in the range mjd={mjd}.")
        return replace(self, entries=entries, window=window)

    def with_model(self, model: ModelSource | ModelFile) -> PulsarArray:
        """With the convention and the pulsars' processes of a TOML file, or of its tables."""
        model = read_model(model)
        if len({model.convention, self.convention} - {None}) > 1:
            raise InputError(
                f"{model.label} names the convention {model.convention}, not {self.convention}."
            )
        with naming(model.label):
            indices_of([*model.pulsars, *self.names], self.names)
        return replace(self, model=model, convention=model.convention or self.convention)

    def with_dictionary(self, noise: Mapping[str, Any]) -> PulsarArray:
        """With this noise dictionary in place of the pulsars' own."""

        def changed(entry: Entry) -> Entry:
            return replace(entry, read=lambda: replace(entry.read(), noise=noise))

        return replace(self, entries=tuple(map(changed, self.entries)))

    def own_noise(self, pulsar: Pulsar) -> OwnNoise:
        """The processes of one of its pulsars: the model's, or else those of its dictionary."""
        entries, given = entries_for(pulsar.name, pulsar.noise), self.model.processes(pulsar.name)
        return own_noise(pulsar, entries, given, self.convention)

    def with_noise(self, index: int) -> tuple[Pulsar, WhiteNoise]:
        """Read one pulsar, and the white noise of each of its selected TOAs."""
        pulsar = self.entries[index].read()
        # Keys are matched before the cut, so that a backend outside the window is still known.
        noise = white_noise(pulsar, self.convention)
        return self._cut(pulsar), noise.select(_inside(pulsar.toas, self.window))

    def _cut(self, pulsar: Pulsar) -> Pulsar:
        rows = _inside(pulsar.toas, self.window)
        return pulsar if rows.all() else pulsar.select(rows)

    def __getitem__(self, key: int | str) -> Pulsar:
        index = indices_of(key, self.names)[0] if isinstance(key, str) else key
        return self._cut(self.entries[index].read())

    def __iter__(self) -> Iterator[Pulsar]:
        return (self[index] for index in range(len(self)))

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        count = sum(_inside(entry.toas, self.window).sum() for entry in self.entries)
        return f"<PulsarArray: {len(self)} pulsars, {count:,} TOAs, {self.span / YEAR:.1f} yr>"


def _inside(toas: np.ndarray, window: tuple[float, float]) -> np.ndarray:
    return (window[0] <= toas) & (toas <= window[1])
