"""Running PINT with no network: its settings, the solar-system ephemeris and the clock files."""

import re
import warnings
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy.coordinates import solar_system_ephemeris
from astropy.time import Time
from astropy.utils import data, iers
from loguru import logger
from pint import observatory, solar_system_ephemerides

from jaxpta.errors import InputError

_TT_MINUS_TAI = 32.184  # s
_KERNELS = "https://naif.jpl.nasa.gov/pub/naif/generic_kernels/spk/planets"
_CLOCKS = "https://github.com/ipta/pulsar-clock-corrections"


@contextmanager
def offline() -> Generator[list[str]]:
    """No downloads, and none of PINT's chatter. Notes put in the list become a warning each."""
    notes: list[str] = []
    with (
        _unlogged(),
        data.conf.set_temp("allow_internet", False),
        iers.conf.set_temp("auto_download", False),
        warnings.catch_warnings(action="ignore"),
    ):
        yield notes
    for note in dict.fromkeys(notes):
        warnings.warn(note, stacklevel=6)  # the caller of `load`


@contextmanager
def _unlogged() -> Generator[None]:
    """PINT's logging off, and then as it was. loguru has no public way to ask how it was."""
    switches = list(logger._core.activation_list)  # pyrefly: ignore[missing-attribute]
    logger.disable("pint")
    try:
        yield
    finally:
        logger.enable("pint")
        for prefix, on in sorted(switches):  # a package before its modules
            if not prefix or prefix.startswith("pint."):
                (logger.enable if on else logger.disable)(prefix.rstrip(".") or "pint")


@contextmanager
def blamed(subject: str) -> Generator[None]:
    """PINT answers bad input with exceptions of any type, assertions among them."""
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:400] or type(error).__name__
        raise InputError(f"{subject}: {reason}") from error


@contextmanager
def kernel(file: Path | None, asked: str | None, par: Path, notes: list[str]) -> Generator[str]:
    """Load `file`, or else the cached ephemeris that `par` asks for. Yields PINT's name for it."""
    if file is None and not asked:
        raise InputError(f"{par} has no EPHEM line. Give a .bsp file with --ephemeris.")
    if file and asked and not file.stem.lower().startswith(asked.lower()):
        notes.append(f"{file.name} is used where a par file asks for the ephemeris {asked}.")
    # PINT skips a name that it has loaded before, and then computes with the kernel loaded last.
    loaded, name = solar_system_ephemerides.loaded_ephems, "jaxpta"
    with solar_system_ephemeris.set("builtin"):  # on exit, the caller's own is put back
        if file:
            with blamed(f"Cannot read {file} as a JPL ephemeris (.bsp)"):
                solar_system_ephemeris.set(str(file.absolute()))
        else:
            _load_cached(str(asked).lower(), par)
        loaded[name] = solar_system_ephemeris.get()
        try:
            yield name
        finally:
            del loaded[name]


def _load_cached(name: str, par: Path) -> None:
    try:
        if (found := solar_system_ephemerides.load_kernel(name)) is not True:
            solar_system_ephemeris.set(str(found))
    except OSError, ValueError:
        raise InputError(
            f"{par} asks for the ephemeris {name.upper()}, and jaxpta downloads nothing. Give "
            f"{name}.bsp, or another JPL ephemeris, with --ephemeris (ephemeris= in jaxpta.load). "
            f"JPL keeps them at {_KERNELS}."
        ) from None


class Clocks:
    """The chain of corrections that PINT applies, from a folder or else from PINT's cache.

    PINT's own search wants its index from the network even when it is given a folder.
    """

    def __init__(self, folder: Path | None, notes: list[str]):
        self._folder, self._notes = folder, notes
        self._read: dict[str, Any] = {}

    def corrections(self, toas: Any, clock: str | None, par: Path) -> np.ndarray:
        """Seconds to add to each TOA, to reach the time scale that the line `CLK clock` names."""
        bipm, total = _bipm_version(clock, par), np.zeros(len(toas))
        groups = [(observatory.get_observatory(name), rows) for name, rows in toas.get_obs_groups()]
        links = [(link, rows) for site, rows in groups for link in _chain(site, bipm)]
        if missing := [link["name"] for link, _ in links if self._file(link) is None]:
            where = f"{self._folder} lacks" if self._folder else "jaxpta does not download"
            raise InputError(
                f"{par} and its TOAs need clock files that {where}: "
                f"{', '.join(dict.fromkeys(missing))}. Give a folder that holds them with --clocks "
                f"(clocks= in jaxpta.load), such as a copy of {_CLOCKS}."
            )
        for link, rows in links:
            file, times = self._file(link), Time(toas.get_mjds().value[rows], format="pulsar_mjd")
            total[rows] += file.evaluate(times).to_value("s")
            total[rows] -= _TT_MINUS_TAI * link["name"].startswith("tai2tt")
            first, last = file.time.mjd[[0, -1]] if len(file.time) else (0, 0)
            outside = ((times.mjd < first) | (times.mjd > last)).sum()
            if outside and not link.get("valid_beyond_ends"):
                self._notes.append(
                    f"{link['name']} covers MJD {first:.0f} to {last:.0f}. {outside:,} TOAs of "
                    f"{par.name} lie outside, and get the correction of its nearer end."
                )
        return total

    def _file(self, link: dict[str, Any]) -> Any:
        if (name := link["name"]) not in self._read:
            self._read[name] = self._from_folder(link) if self._folder else _from_cache(link)
        return self._read[name]

    def _from_folder(self, link: dict[str, Any]) -> Any:
        assert self._folder
        paths = sorted(self._folder.absolute().rglob(link["name"]), key=lambda p: (len(p.parts), p))
        if not paths:
            return None
        with blamed(f"Cannot read {paths[0]} as a clock file"):
            file = observatory.find_clock_file(**link, clock_dir=paths[0].parent)
        if not len(file.time) and not link.get("valid_beyond_ends"):
            raise InputError(f"{paths[0]} holds no clock correction.")
        return file


def _from_cache(link: dict[str, Any]) -> Any:
    try:
        return observatory.find_clock_file(**link)
    except OSError, observatory.NoClockCorrections:
        return None


def _chain(site: Any, bipm: str | None) -> list[dict[str, Any]]:
    """The arguments of `find_clock_file` for each step from the site's clock to TT."""
    links = [
        {"format": site.clock_fmt, "bogus_last_correction": site.bogus_last_correction}
        | (file if isinstance(file, dict) else {"name": file})
        for file in getattr(site, "clock_files", [])
    ]
    if site.apply_gps2utc:
        links.append({"name": "gps2utc.clk", "format": "tempo2"})
    if bipm and site.timescale.lower() != "tdb":
        padded = bipm <= "bipm2019"  # tempo2's files end in a made-up row
        name = f"tai2tt_{bipm}.clk"
        links.append({"name": name, "format": "tempo2", "bogus_last_correction": padded})
    return links


def _bipm_version(clock: str | None, par: Path) -> str | None:
    clock = (clock or "TT(BIPM)").upper()
    if clock in ("TT(TAI)", "UNCORR"):
        return None
    if match := re.fullmatch(r"TT\((BIPM(\d*))\)", clock):
        return (match[1] if match[2] else observatory.bipm_default).lower()
    raise InputError(
        f"{par}: PINT cannot correct to CLK {clock}. Use TT(TAI), or a TT(BIPM2019) of any year."
    )
