"""Which tim file goes with which par file."""

import re
from collections.abc import Sequence
from pathlib import Path

from jaxpta.errors import InputError

_INCLUDE = re.compile(rb"^[ \t]*INCLUDE[ \t]+(\S+)", re.IGNORECASE | re.MULTILINE)


def leading_name(path: Path) -> str:
    """The pulsar in a file name like `J1909-3744_NANOGrav_9yv1.gls.par`."""
    return re.split("[_.]", path.name)[0]


def pair_up(files: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each (par, tim): by the same stem, or else by the pulsar that both names start with."""
    pars, tims = ([f for f in files if f.suffix.lower() == kind] for kind in (".par", ".tim"))
    if len(pars) == len(tims) == 1:
        return [(pars[0], tims[0])]
    if len(tims) > len(pars):
        parts = {part for tim in tims for part in _included(tim)}
        tims = [tim for tim in tims if tim.resolve() not in parts]
    owners: dict[Path, Path] = {}
    for par in pars:
        found = [tim for tim in tims if tim.stem.casefold() == par.stem.casefold()]
        found = found or [tim for tim in tims if leading_name(tim) == leading_name(par)]
        if not found:
            raise InputError(f"{par} has no tim file: none has a name like {par.stem}.tim.")
        if len(found) > 1:
            raise InputError(f"Both {found[0]} and {found[1]} would go with {par}. Keep one.")
        if found[0] in owners:
            raise InputError(
                f"Both {owners[found[0]]} and {par} would go with {found[0]}. Keep one."
            )
        owners[found[0]] = par
    if left := [tim for tim in tims if tim not in owners]:
        raise InputError(f"{left[0]} has no par file: none has a name like {left[0].stem}.par.")
    return [(par, tim) for tim, par in owners.items()]


def _included(tim: Path) -> set[Path]:
    with tim.open("rb") as lines:
        names = [match[1] for line in lines if (match := _INCLUDE.match(line))]
    return {(tim.parent / name.decode(errors="replace")).resolve() for name in names}
