"""An array reduced to what the likelihood needs of it, and its file format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jaxpta.data.archives import write_archive
from jaxpta.data.names import indices_of, require_distinct
from jaxpta.data.processes import OwnNoise
from jaxpta.data.pulsar import describe, unit_vector
from jaxpta.errors import InputError
from jaxpta.files import PathLike
from jaxpta.spectra import YEAR


@dataclass(frozen=True, eq=False, repr=False)
class CompressedArray:
    """Each pulsar as the linear model `data = basis @ coefficients + unit white noise`.

    The coefficients (s) multiply sin, cos, sin, cos... of `2 pi t k / span`. With `N` the white
    noise and the timing model marginalised, `basis' basis = F' N^-1 F` and `basis' data =
    F' N^-1 r`; this square-root form keeps twice the digits of the inner products. `misfits` has,
    for each pulsar, the reason why its noise values do not fit its TOAs, or an empty string.

    Every pulsar has at least `bins` such frequencies, and more if its `processes` name more for its
    red noise. Its DM and chromatic columns follow, then any of the ephemeris, then zeros.
    """

    names: tuple[str, ...]
    positions: np.ndarray
    span: float
    basis: np.ndarray
    data: np.ndarray
    misfits: tuple[str, ...]
    processes: tuple[OwnNoise, ...] = ()
    bins: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "processes", self.processes or (OwnNoise(),) * len(self))
        object.__setattr__(self, "bins", self.bins or self.basis.shape[-1] // 2)

    @property
    def is_plain(self) -> bool:
        """Whether all pulsars have the same columns, and leave their red noise to the model."""
        return all(own[:3] == OwnNoise()[:3] for own in self.processes)

    @property
    def starts(self) -> np.ndarray:
        """The bins at which each pulsar's DM, chromatic and ephemeris columns start."""
        counts = [(max(self.bins, own.red_bins or 0), *own[1:3]) for own in self.processes]
        return np.cumsum(counts, axis=1)

    @property
    def layout(self) -> str:
        """`bins` and `processes`, as the JSON text that stored files hold."""
        processes = [own._asdict() for own in self.processes]
        return json.dumps({"bins": self.bins, "processes": processes}, default=int)

    def with_layout(self, text: str) -> CompressedArray:
        """The inverse of `layout`."""
        bins, processes = map(json.loads(text).get, ("bins", "processes"))
        array = replace(self, processes=tuple(map(OwnNoise.from_plain, processes)), bins=bins)
        if len(array.processes) != len(self) or 2 * array.starts.max() > self.basis.shape[-1]:
            raise ValueError("its layout does not match its columns")
        return array

    @property
    def frequencies(self) -> np.ndarray:
        """The frequency of each bin in Hz."""
        return np.arange(1, self.bins + 1) / self.span

    @property
    def noise_problems(self) -> list[str]:
        """The distinct `misfits`."""
        return list(dict.fromkeys(filter(None, self.misfits)))

    def select(
        self, pulsars: Sequence[str] | None = None, mjd: tuple[float, float] | None = None
    ) -> CompressedArray:
        """The named pulsars. The span and the frequencies stay those of the whole array."""
        if mjd is not None:
            raise InputError("A compressed array has no TOAs: select by mjd before compressing.")
        if pulsars is None:
            return self
        kept = indices_of(pulsars, self.names)
        return replace(
            self,
            names=tuple(self.names[index] for index in kept),
            positions=self.positions[kept],
            basis=self.basis[kept],
            data=self.data[kept],
            misfits=tuple(self.misfits[index] for index in kept),
            processes=tuple(self.processes[index] for index in kept),
        )

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write an `.npz` file that `jaxpta.load` reads back."""
        arrays: dict = {"basis": self.basis, "data": self.data, "misfits": self.misfits}
        arrays["layout"] = self.layout
        write_archive(
            path, overwrite, names=self.names, pos=self.positions, Tspan=self.span, **arrays
        )

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return (
            f"<CompressedArray: {len(self)} pulsars, {self.bins} bins, {self.span / YEAR:.1f} yr>"
        )


def read_compressed(arrays: Mapping[str, np.ndarray], path: Path) -> CompressedArray:
    """From a file written by `CompressedArray.save`, or one of inner products `FNF` and `FNr`."""
    keys = ("basis", "data") if "format_version" in arrays else ("FNF", "FNr")
    if missing := [key for key in ("names", "pos", "Tspan", *keys) if key not in arrays]:
        raise InputError(f"{path} is not a compressed array: it lacks {', '.join(missing)}.")
    names = tuple(arrays["names"].astype(str).tolist())
    matrices, vectors = (arrays[key].astype(float, casting="equiv") for key in keys)
    span, columns = float(arrays["Tspan"].item()), matrices.shape[-1]
    if (
        columns % 2
        or matrices.shape != (len(names), columns, columns)
        or vectors.shape != (len(names), columns)
        or len(arrays["pos"]) != len(names)
    ):
        raise InputError(f"{path}: the shapes of names, pos, {keys[0]} and {keys[1]} disagree.")
    if not 0 < span < np.inf:
        raise InputError(f"{path}: Tspan must be a positive number of seconds, not {span}.")
    bins = np.arange(1, columns // 2 + 1)
    if "freqs" in arrays and not np.allclose(arrays["freqs"] * span, bins, rtol=1e-6):
        raise InputError(f"{path}: freqs must be 1/Tspan, 2/Tspan, ... in Hz.")

    labels = [describe(name, f"{path}, row {row}") for row, name in enumerate(names)]
    positions = np.array([unit_vector(*item) for item in zip(arrays["pos"], labels, strict=True)])
    require_distinct(names, positions, labels)
    for row, label in enumerate(labels):
        if not (np.isfinite(matrices[row]).all() and np.isfinite(vectors[row]).all()):
            raise InputError(f"{label}: {keys[0]} or {keys[1]} holds a value that is not a number.")
        if keys[0] == "FNF":
            matrices[row], vectors[row] = _square_root(matrices[row], vectors[row], label)
    misfits = tuple(arrays["misfits"].tolist()) if "misfits" in arrays else ("",) * len(names)
    array = CompressedArray(names, positions, span, matrices, vectors, misfits)
    return array.with_layout(arrays["layout"].item()) if "layout" in arrays else array


def _square_root(gram: np.ndarray, inner: np.ndarray, label: str) -> tuple[np.ndarray, np.ndarray]:
    """`basis` and `data` from inner products, without the directions that are only rounding."""
    values, vectors = np.linalg.eigh((gram + gram.T) / 2)
    if max(-values[0], np.abs(gram - gram.T).max()) > 1e-6 * values[-1]:
        raise InputError(f"{label}: FNF must be symmetric and positive semi-definite.")
    # The most negative eigenvalue shows how large the rounding errors are.
    kept = values > max(-2 * values[0], 1e-15 * values[-1])
    root = np.sqrt(np.where(kept, values, 1.0))
    return (vectors * root * kept).T, kept * (inner @ vectors) / root
