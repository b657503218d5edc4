"""Reading par and tim files as the program that wrote them meant them."""

import io
import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from astropy.time import TimeDelta
from pint import models, observatory

from jaxpta.data.pairs import par_lines
from jaxpta.data.pulsar import Pulsar
from jaxpta.data.tim import read_tim
from jaxpta.data.timing.arrivals import apply_flags, pint_toas
from jaxpta.data.timing.offline import Clocks, blamed, kernel, offline
from jaxpta.data.timing.solution import fitted_pulsar, lost_connection, phase_residuals
from jaxpta.errors import InputError

# What tempo2 applies when a par file is silent, under all the names of each. PINT applies none.
_TEMPO2_DEFAULTS = {
    "NE_SW 4": {"NE_SW", "NE1AU", "SOLARN0"},
    "PLANET_SHAPIRO Y": {"PLANET_SHAPIRO"},
    "CORRECT_TROPOSPHERE Y": {"CORRECT_TROPOSPHERE"},
}
# Lines that PINT does not know and that leave the residuals alone: bookkeeping, and noise values.
# They are named one by one, since TNDMEvent and TNShapeletEvent stand for delays.
_HARMLESS = re.compile(
    r"(EPHVER|NPRNT|DM_SERIES\s+TAYLOR|EOP_FILE|T2E(FAC|QUAD)|RN(AMP|IDX)"
    r"|TN(EF|EQ|SQ|S?ECORR|GLOBALE[FQ]|BANDDM|(BAND|GROUP)NOISE|SUBTRACT(RED|DM|CHROM))"
    r"|TN(RED|DM|CHROM)(AMP|GAM|C|IDX|FLOW|CORNER))\b",
    re.IGNORECASE,
)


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
    lines = par_lines(par)
    given = {w[0]: "".join(w[1:2]) for line in lines if (w := line.upper().split())}
    tempo2 = given.get("EPHVER", "").startswith(("5", "TEMPO2"))
    lines = [line for line in lines if line.upper().split()[:1] != ["UNITS"]]
    if tempo2:
        lines += [line for line, names in _TEMPO2_DEFAULTS.items() if not names & given.keys()]
    scales = _time_scales(par, given.get("UNITS"), units, tempo2)
    model = _model(par, lines, scales[0], notes)
    # Only tempo2 works in TCB.
    program = "tempo2" if tempo2 or scales == ["TCB"] else "PINT" if _by_pint(lines) else None
    toas = pint_toas(rows := read_tim(tim, program, notes))
    with (
        kernel(file, model.EPHEM.value, par, notes) as toas.ephem,
        blamed(f"PINT cannot time {tim} with {par}"),
    ):
        toas.planets = bool(model.PLANET_SHAPIRO.value)
        offsets = np.array([row.toa.total("to", "addsat") for row in rows])
        offsets = offsets + clocks.corrections(toas, model.CLOCK.value, par)
        toas.adjust_TOAs(TimeDelta(offsets, format="sec"))
        if tempo2:
            _troposphere_as_tempo2(model, toas)
        faults: list[str] = []
        for scale in scales:
            model = _model(par, lines, scale, notes) if faults else model
            apply_flags(model, toas, rows)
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


def _by_pint(lines: list[str]) -> bool:
    return any(line.startswith("# PINT_version") for line in lines)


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
