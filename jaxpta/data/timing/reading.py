"""Reading par and tim files as the program that wrote them meant them."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.time import TimeDelta
from pint import models, observatory, toa

from jaxpta.data.limits import MAX_TOAS
from jaxpta.data.pulsar import Pulsar
from jaxpta.data.tables import read_text
from jaxpta.data.timing.offline import Clocks, blamed, kernel, offline
from jaxpta.data.timing.solution import fitted_pulsar, lost_connection, phase_residuals
from jaxpta.errors import InputError

_MOST_PAR_BYTES, _MOST_TIM_BYTES = 10**7, 10**9
# What tempo2 applies when a par file is silent, under all the names of each. PINT applies none.
_TEMPO2_DEFAULTS = {
    "NE_SW 4": {"NE_SW", "NE1AU", "SOLARN0"},
    "PLANET_SHAPIRO Y": {"PLANET_SHAPIRO"},
    "CORRECT_TROPOSPHERE Y": {"CORRECT_TROPOSPHERE"},
}
# Lines that PINT does not know and that leave the residuals alone: bookkeeping, and noise values.
_HARMLESS = re.compile(r"(EPHVER|NPRNT|TN\w+|T2E\w+|RN\w+|DM_SERIES TAYLOR|EOP_FILE)\b")


def read_pairs(
    pairs: Sequence[tuple[Path, Path]],
    units: str | None,
    ephemeris: Path | None,
    clocks: Path | None,
) -> list[Pulsar]:
    """A pulsar for each (par, tim). `units` is "TCB" or "TDB", for par files that do not say."""
    with offline() as notes:
        chain = Clocks(clocks, notes)
        return [_read(par, tim, units, ephemeris, chain, notes) for par, tim in pairs]


def _read(
    par: Path, tim: Path, units: str | None, file: Path | None, clocks: Clocks, notes: list[str]
) -> Pulsar:
    lines = [line.strip() for line in read_text(par, _MOST_PAR_BYTES).splitlines()]
    given = {w[0]: "".join(w[1:2]) for line in lines if (w := line.upper().split())}
    tempo2 = given.get("EPHVER", "").startswith("5")
    lines = [line for line in lines if line.upper().split()[:1] != ["UNITS"]]
    if tempo2:
        lines += [line for line, names in _TEMPO2_DEFAULTS.items() if not names & given.keys()]
    scales = _time_scales(par, given.get("UNITS"), units, tempo2)
    model, toas = _model(par, lines, scales[0], notes), _toas(tim)
    with (
        kernel(file, model.EPHEM.value, par, notes) as toas.ephem,
        blamed(f"PINT cannot time {tim} with {par}"),
    ):
        toas.planets = bool(model.PLANET_SHAPIRO.value)
        offsets = np.array(toas.get_flag_value("to", 0, float)[0])
        offsets = offsets + clocks.corrections(toas, model.CLOCK.value, par)
        toas.adjust_TOAs(TimeDelta(offsets, format="sec"))
        if tempo2:
            _troposphere_as_tempo2(model, toas)
        faults: list[str] = []
        for scale in scales:
            model = _model(par, lines, scale, notes) if faults else model
            turns = phase_residuals(model, toas)
            if not (fault := lost_connection(turns, toas)):
                return fitted_pulsar(model, toas, turns, str(par))
            faults.append(f"read as {scale}, {fault}")
    raise InputError(
        f"{par} does not fit the TOAs of {tim}: {'; '.join(faults)}. Refit the timing solution"
        + (", or check its UNITS line and --par-units (tcb or tdb)." if len(scales) == 1 else ".")
    )


def _time_scales(par: Path, stated: str | None, option: str | None, tempo2: bool) -> list[str]:
    """What to try. TCB runs faster by half a second a year, so the wrong one loses the phase."""
    stated = "TCB" if stated == "SI" else stated
    if stated not in (None, "TCB", "TDB"):
        raise InputError(f"{par}: UNITS must be TCB or TDB, not {stated!r}.")
    if stated and option and stated != option:
        raise InputError(f"{par} says UNITS {stated}, but --par-units says {option.lower()}.")
    if known := stated or option:
        return [known]
    return ["TCB", "TDB"] if tempo2 else ["TDB", "TCB"]


def _model(par: Path, lines: list[str], scale: str, notes: list[str]) -> Any:
    text = io.StringIO("\n".join([*lines, f"UNITS {scale}"]))
    with (
        blamed(f"PINT cannot read {par}"),
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        model = models.get_model(text, allow_name_mixing=True, allow_tcb=True, allow_T2=True)
    if not any(name.startswith("Astrometry") for name in model.components):
        raise InputError(f"{par} gives no position: it needs RAJ and DECJ, or ELONG and ELAT.")
    for warning in caught:
        unknown = re.match("Unrecognized parfile line '(.*)'", str(warning.message))
        if unknown and not _HARMLESS.match(unknown[1]):
            notes.append(f"{par}: PINT does not know the line {unknown[1]!r}, and leaves it out.")
    return model


def _toas(tim: Path) -> Any:
    text = read_text(tim, _MOST_TIM_BYTES)
    if text.count("\n") > 2 * MAX_TOAS:
        raise InputError(f"{tim} is too long: a pulsar has at most {MAX_TOAS:,} TOAs.")
    try:
        with blamed(f"PINT cannot read {tim}"):
            found, commands = toa.read_toa_file(io.StringIO(text), dir=tim.parent)
    except InputError:
        _blame_a_line(tim, text)
        raise
    # PINT takes a TOA whose name starts like a command, as "sim_1" does, for one, and skips it.
    for words, _ in commands:
        if words[0].upper() not in toa.toa_commands:
            raise InputError(
                f"{tim}: PINT would skip the line that starts with {words[0]!r}, taking it for a "
                "command. If it is a TOA, give it another name."
            )
    if not found:
        raise InputError(f"{tim} holds no TOAs.")
    with blamed(f"PINT cannot read {tim}"):
        return toa.TOAs(toalist=found)


def _blame_a_line(tim: Path, text: str) -> None:
    """PINT's errors name no line, so read them one by one."""
    heading = ""
    for number, line in enumerate(text.splitlines(), 1):
        heading = "FORMAT 1\n" if line.upper().split() == ["FORMAT", "1"] else heading
        with blamed(f"{tim}, line {number}: PINT cannot read {line.strip()[:80]!r}"):
            toa.read_toa_file(io.StringIO(heading + line), dir=tim.parent)


def _troposphere_as_tempo2(model: Any, toas: Any) -> None:
    """tempo2 maps the zenith delay below the horizon too, where simulated TOAs may lie.

    The mapping has a pole 1.4 degrees down, worth microseconds. PINT applies no delay there.
    """
    air = model.components.get("TroposphereDelay")
    if air is None or not air.CORRECT_TROPOSPHERE.value:
        return
    air.troposphere_delay(toas)  # fills the columns that PINT then keeps using
    altitudes, delays = toas.table["alt"].quantity, toas.table["tropo_delay"]
    for name, rows in toas.get_obs_groups():
        if len(rows := rows[altitudes[rows] < 0]):
            place = observatory.get_observatory(name).earth_location_itrf()
            mjds, height = np.asarray(toas.table["tdbld"][rows]), place.height.to("km")
            mapping = air.mapping_function(altitudes[rows], place.lat, height, mjds)
            delays[rows] = (air.zenith_delay(place.lat, height) * mapping).value
