"""From the rows of a tim file to PINT's TOAs, which hold only one value of each flag."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pint import toa

from jaxpta.data.tim import Row
from jaxpta.data.timing.offline import blamed
from jaxpta.data.timing.solution import backend_of
from jaxpta.errors import InputError

_KEY = re.compile("[a-zA-Z_]")  # how PINT wants a flag to start


def pint_toas(rows: Sequence[Row]) -> Any:
    """In the order of `rows`. The flags that move a TOA are left to the caller."""
    made: list[Any] = []
    seen: dict[tuple, Row] = {}
    for row in rows:
        name, frequency, mjd, error, site, pairs = row.toa
        flags = {key.lower(): value for key, value in pairs if _KEY.match(key)}
        flags = {key: value for key, value in flags.items() if key not in ("padd", "phase")}
        flags |= {"name": name} if name else {}
        with blamed(f"{row.place}: PINT cannot use this TOA"):
            made.append(toa.TOA(mjd, error, site.upper(), frequency, flags=flags))
        first = seen.setdefault((mjd, frequency, made[-1].obs, backend_of(flags)), row)
        if first is not row:
            again = "Its file is included twice" if first.place == row.place else "Keep one"
            raise InputError(
                f"One TOA is given twice: in {first.place} and in {row.place}. {again}."
            )
    with blamed(f"PINT cannot read {rows[0].path}"):
        return toa.TOAs(toalist=made)


def apply_flags(model: Any, toas: Any, rows: Sequence[Row]) -> None:
    """Add the offsets of phase, and let each JUMP or the like find every TOA that has its flag."""
    spin = float(model.F0.value)
    turns = [row.toa.total("padd", "phase") + spin * row.toa.total("radd") for row in rows]
    toas.table["delta_pulse_number"] = turns
    holders: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, row in enumerate(rows):
        for pair in row.toa.flags:
            holders[pair].append(index)
    # tempo2 tells -B from -b. PINT does not, so a par file may spell a flag in another case.
    keys = {key for key, _ in holders}
    flags = toas.table["flags"]
    for name in model.params:
        mask = model[name]
        if getattr(mask, "is_mask", False) and (mask.key or "").startswith("-"):
            key, value = mask.key[1:], mask.key_value[0]
            spellings = [key] if key in keys else [k for k in keys if k.lower() == key.lower()]
            mask.key = f"-selected_by_{name.lower()}"
            for index in (index for k in spellings for index in holders.get((k, value), ())):
                flags[index][mask.key[1:]] = value
