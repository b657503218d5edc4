"""Which tim file goes with which par file, and which pulsar they time."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from jaxpta.data.names import require_distinct
from jaxpta.data.pulsar import describe
from jaxpta.data.tables import read_text
from jaxpta.data.tim import included
from jaxpta.errors import InputError

_MOST_PAR_BYTES = 10**7


def leading_name(path: Path) -> str:
    """The pulsar in a file name like `J1909-3744_NANOGrav_9yv1.gls.par`."""
    return re.split("[_.]", path.name)[0]


def pair_up(files: Sequence[Path]) -> list[tuple[Path, Path]]:
    """Each (par, tim): by the same stem, or else by the pulsar that both names start with."""
    pars, tims = ([f for f in files if f.suffix.lower() == kind] for kind in (".par", ".tim"))
    if len(pars) == len(tims) == 1:
        return [(pars[0], tims[0])]
    if len(tims) > len(pars):
        parts = {part for tim in tims for part in included(tim)}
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


def par_lines(par: Path) -> list[str]:
    return [line.strip() for line in read_text(par, _MOST_PAR_BYTES).splitlines()]


def pulsar_of(par: Path) -> str:
    for words in map(str.split, par_lines(par)):
        if words[1:] and words[0].upper() in ("PSR", "PSRJ", "PSRB"):
            return words[1]
    raise InputError(f"{par} does not name its pulsar: add PSRJ.")


def require_distinct_pars(names: Mapping[Path, str]) -> None:
    """Refuse a pulsar that is given twice, as far as names show it, before any TOA is read."""
    # Whether a B name and a J name are one pulsar takes positions, so those meet only later.
    for initial in sorted({name[0].upper() for name in names.values()}):
        alike = {par: name for par, name in names.items() if name[0].upper() == initial}
        labels = [describe(name, str(par)) for par, name in alike.items()]
        try:
            require_distinct([*alike.values()], np.ones((len(alike), 3)), labels)
        except InputError as error:
            raise InputError(
                f"{error} --pulsar (pulsars= in jaxpta.load) selects by name."
            ) from None
