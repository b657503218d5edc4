"""`load`: from whatever paths or pulsars a user gives to an array."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from jaxpta.data import dictionaries, feather
from jaxpta.data.archives import open_archive
from jaxpta.data.array import Entry, PulsarArray
from jaxpta.data.binned import BinnedArray, read_binned
from jaxpta.data.compressed import CompressedArray, read_compressed
from jaxpta.data.limits import require_few_toas
from jaxpta.data.names import indices_of
from jaxpta.data.objects import as_pulsar, is_pint_pair
from jaxpta.data.pairs import pair_up, pulsar_of, require_distinct_pars
from jaxpta.data.pulsar import Pulsar, describe
from jaxpta.data.residuals import may_hold_residuals, read_tables
from jaxpta.data.white import parse_convention
from jaxpta.errors import InputError
from jaxpta.files import PathLike

# A folder is read as the first of these kinds that it holds. A saved array comes last, since it may
# have been made from the others before they changed.
_KINDS = {
    "feather": (".feather",),
    "timing": (".par", ".tim"),
    "tables": (".csv", ".tsv", ".txt", ".dat"),
    "saved": (".npz",),
}
_PROSE = re.compile("readme|licen[cs]e|notes|changelog|citation", re.IGNORECASE)


def load(
    path: PathLike | Iterable[Any],
    noise: PathLike | Mapping[str, Any] | None = None,
    convention: str | None = None,
    *,
    par_units: str | None = None,
    ephemeris: PathLike | None = None,
    clocks: PathLike | None = None,
    positions: PathLike | None = None,
    pulsars: Sequence[str] | None = None,
) -> PulsarArray | CompressedArray | BinnedArray:
    """Open feather files, par and tim files, tables of residuals, or a saved array (`.npz`).

    `path` is a folder, a file, or a list of those, of enterprise pulsars or of PINT's
    `(model, toas)`. White-noise values come from `noise` (a JSON file or a mapping) if it is given,
    and otherwise from the data themselves and the JSON files in their folder. `convention`,
    "enterprise" or "temponest", says how EQUAD is meant, whatever its keys say.

    Par and tim files take `par_units` ("tcb" or "tdb"), an `ephemeris` (.bsp) and a folder of
    `clocks`; nothing is downloaded. Tables take a table of `positions`.

    `pulsars` keeps only those of these names. The tim files of the others are not parsed.
    """
    alone = _is_path(path) or is_pint_pair(path) or not isinstance(path, Iterable)
    items: list[Any] = [path] if alone else list(path)
    given = [Path(item).expanduser() for item in items if _is_path(item)]
    folders = {file: item for item in given for file in _data_files(item)}
    files = _by_kind(folders)
    timing = {"par-units": par_units, "ephemeris": ephemeris, "clocks": clocks}
    _require_use(timing, files["timing"], "par and tim files")
    _require_use({"positions": positions}, files["tables"], "tables of residuals")
    if files["saved"]:
        saved = _saved(files["saved"][0], len(items) > 1 or len(folders) > 1, noise, convention)
        return saved if pulsars is None else saved.select(pulsars)

    # Everything that is quick to refuse comes before the TOAs.
    parse_convention(convention)
    if isinstance(noise, str | os.PathLike):
        noise = dictionaries.read_dictionary(noise)
    noise_of = partial(_noise, noise, folders, cache(dictionaries.dictionaries_in))
    headers = [feather.read_header(file) for file in files["feather"]]
    held = [as_pulsar(item) for item in items if not _is_path(item)]
    if files["tables"]:
        held += read_tables(files["tables"], _existing("positions", positions, Path.is_file))
    pairs = {pair: pulsar_of(pair[0]) for pair in pair_up(files["timing"])}
    if pulsars is not None:
        names = [*(h.name for h in headers), *(p.name for p in held), *pairs.values()]
        wanted = {names[index].casefold() for index in indices_of(pulsars, names)}
        headers = [header for header in headers if header.name.casefold() in wanted]
        held = [pulsar for pulsar in held if pulsar.name.casefold() in wanted]
        pairs = {pair: name for pair, name in pairs.items() if name.casefold() in wanted}
    require_distinct_pars({par: name for (par, _), name in pairs.items()})
    entries = []
    for header in headers:
        values = noise_of(header.name, str(header.path), header.noise)
        read = partial(feather.read_pulsar, header, values)
        label = describe(header.name, str(header.path))
        entries.append(Entry(header.name, header.position, header.toas, label, read))
    if pairs:
        held += _timed([*pairs], par_units, ephemeris, clocks)
    for pulsar in held:
        require_few_toas(len(pulsar.toas), pulsar.label)
    held = [replace(p, noise=noise_of(p.name, p.origin, p.noise)) for p in held]
    entries += PulsarArray.from_pulsars(held).entries if held else ()
    return PulsarArray(tuple(sorted(entries, key=lambda entry: entry.name)), convention)


def names_in(paths: Iterable[Path], positions: Path | None) -> list[str]:
    """The pulsars of these feather files, par files and tables, without timing any."""
    files = _by_kind([file for path in paths for file in _data_files(Path(path).expanduser())])
    names = [feather.read_header(file).name for file in files["feather"]]
    if files["tables"]:
        places = _existing("positions", positions, Path.is_file)
        names += [pulsar.name for pulsar in read_tables(files["tables"], places)]
    return names + [pulsar_of(file) for file in files["timing"] if file.suffix.lower() == ".par"]


def _by_kind(files: Collection[Path]) -> dict[str, list[Path]]:
    return {kind: [f for f in files if f.suffix.lower() in ends] for kind, ends in _KINDS.items()}


def _is_path(item: Any) -> bool:
    return isinstance(item, str | os.PathLike)


def _data_files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    for kind, endings in _KINDS.items():
        if not path.is_dir():
            files = [path] if path.suffix.lower() in endings else []
        else:
            files = dictionaries.files_in(path, *endings)
            if kind == "timing" and len({file.suffix.lower() for file in files}) < 2:
                # Releases keep them in par/ and tim/, or in a folder for each pulsar.
                inside = [f for f in sorted(path.iterdir()) if f.is_dir() and f.name[0] != "."]
                files += [file for f in inside for file in dictionaries.files_in(f, *endings)]
            files = [file for file in files if kind != "tables" or not _PROSE.match(file.name)]
            if dictionaries.files_in(path, ".npz") and not _are_data(kind, files):
                continue
        if files:
            return files
    raise InputError(
        f"{path} {'holds no' if path.is_dir() else 'is not a'} .feather, .npz, .par or .tim file, "
        "or table (.csv, .tsv, .txt, .dat). Save a spreadsheet as CSV; a noise dictionary goes "
        "after --noise."
    )


def _are_data(kind: str, files: list[Path]) -> bool:
    """A log, a list of sources or a lone par file does not hide the saved array beside it."""
    if kind == "timing":
        return len({file.suffix.lower() for file in files}) == 2
    return kind != "tables" or any(map(may_hold_residuals, files))


def _require_use(options: Mapping[str, Any], files: list[Path], kind: str) -> None:
    for name, value in options.items():
        if value is not None and not files:
            raise InputError(f"--{name} is for {kind}, and the data hold none.")


def _existing(option: str, given: PathLike | None, test: Callable[[Path], bool]) -> Path | None:
    if given is not None and not test(Path(given).expanduser()):
        kind = "folder" if test is Path.is_dir else "file"
        raise InputError(f"--{option} must name a {kind}, and {given} is none.")
    return None if given is None else Path(given).expanduser()


def _saved(path: Path, more: bool, noise: Any, convention: Any) -> CompressedArray | BinnedArray:
    if more:
        raise InputError(f"{path} is a whole array: give it alone.")
    if noise is not None or convention is not None:
        raise InputError(
            f"{path} is a saved array, whose white noise is already applied or still to be "
            "fitted: --noise and --convention cannot change it."
        )
    with open_archive(path) as arrays:
        return (read_binned if "residuals" in arrays else read_compressed)(arrays, path)


def _timed(
    pairs: list[tuple[Path, Path]],
    units: str | None,
    ephemeris: PathLike | None,
    clocks: PathLike | None,
) -> list[Pulsar]:
    if units is not None and str(units).upper() not in ("TCB", "TDB"):
        raise InputError(f"--par-units must be tcb or tdb, not {units!r}.")
    kernel = _existing("ephemeris", ephemeris, Path.is_file)
    folder = _existing("clocks", clocks, Path.is_dir)
    from jaxpta.data.timing.reading import read_pairs

    return read_pairs(pairs, units and units.upper(), kernel, folder)


def _noise(
    chosen: Mapping[str, Any] | None,
    folders: Mapping[Path, Path],
    beside: Callable[[Path], dict[str, Mapping[str, Any]]],
    name: str,
    origin: str,
    own: Mapping[str, Any],
) -> dict[str, Any]:
    """One pulsar's entries. `folders` has, for each file, the path by which the user gave it."""
    if chosen is not None:
        return dictionaries.merge(name, {"noise": chosen})
    sources = {origin or name: own}
    if (given := folders.get(Path(origin))) and (given.is_dir() or not own):
        sources |= beside(Path(origin).parent) | (beside(given) if given.is_dir() else {})
    return dictionaries.merge(name, sources)
