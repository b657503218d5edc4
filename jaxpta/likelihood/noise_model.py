"""The parameters of one pulsar's noise: their names, their priors, and what each acts on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from jaxpta.data import Pulsar, PulsarArray
from jaxpta.data.compression import RANK_TOLERANCE
from jaxpta.data.processes import USUAL_BINS, OwnNoise, fourier_columns, is_process_key
from jaxpta.data.white import WhiteNoise, entries_for
from jaxpta.errors import InputError, nearest
from jaxpta.likelihood.defaults import RED_NOISE, TEMPONEST_DM
from jaxpta.likelihood.parameters import ParameterSpace
from jaxpta.priors import Normal

_AMPLITUDE, _GAMMA = RED_NOISE.values()
FAMILIES: dict[str, tuple[float, float]] = {
    "efac": (0.01, 10.0),
    **dict.fromkeys(["log10_t2equad", "log10_tnequad", "log10_ecorr"], (-10.0, -4.0)),
    **{f"{name}_log10_A": _AMPLITUDE for name in ("red_noise", "dm_gp", "chrom_gp")},
    **{f"{name}_gamma": _GAMMA for name in ("red_noise", "dm_gp", "chrom_gp")},
}
# The share of slow DM variations that neither the timing model nor red noise can mimic.
_DISTINCT_DM = 0.005


class Backend(NamedTuple):
    """The `rows` of its TOAs and of each ECORR epoch, and the places of its parameters."""

    name: str
    rows: np.ndarray
    epochs: list[np.ndarray]
    efac: int
    equad: int
    ecorr: int | None


class Spectral(NamedTuple):
    """A power law on multiples of `1 / span`, and the places of its parameters."""

    bins: int
    span: float
    log10_A: int
    gamma: int

    @property
    def frequencies(self) -> np.ndarray:
        """One for each column."""
        return np.repeat(np.arange(1, self.bins + 1) / self.span, 2)


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """`defaults` has each parameter's family and usual prior, in the order of a vector of values.

    `unused` are the keys of the EFACs of backends whose TOAs all lie outside the selected dates.
    """

    name: str
    own: OwnNoise
    added_dm: bool
    temponest: bool
    backends: tuple[Backend, ...]
    spectra: dict[str, Spectral]
    defaults: dict[str, tuple[str, Any]]
    unused: tuple[str, ...]

    @classmethod
    def of(cls, array: PulsarArray, index: int, red_bins: int, ecorr: bool) -> NoiseModel:
        every, pulsar = np.unique(array.entries[index].read().backends).tolist(), array[index]
        own, added_dm = _processes(array, pulsar)
        temponest = array.convention == "temponest"
        defaults: dict[str, tuple[str, Any]] = {}

        def key(backend: str | None, family: str) -> str:
            middle = "" if backend is None or every == [""] else f"{backend}_"
            return f"{pulsar.name}_{middle}{family}"

        def place(backend: str | None, family: str) -> int:
            wide = own.temponest and family == "dm_gp_log10_A"
            prior = TEMPONEST_DM["log10_A"] if wide else FAMILIES[family]
            defaults[key(backend, family)] = family, prior
            return len(defaults) - 1

        backends, equad = [], "log10_tnequad" if temponest else "log10_t2equad"
        for name in (present := np.unique(pulsar.backends).tolist()):
            mine = pulsar.backends == name
            groups = WhiteNoise._make([np.where(mine & ecorr, 0, -1)] * len(WhiteNoise._fields))
            epochs, places = groups.epochs(pulsar.toas), (place(name, "efac"), place(name, equad))
            last = place(name, "log10_ecorr") if epochs else None
            backends.append(Backend(name, np.flatnonzero(mine), epochs, *places, last))
        kinds = {
            "red_noise": (red_bins if own.red_bins is None else own.red_bins, array.span),
            "dm_gp": (own.dm_bins, own.span),
            "chrom_gp": (own.chromatic_bins, own.span),
        }
        spectra = {
            kind: Spectral(bins, span, place(None, f"{kind}_log10_A"), place(None, f"{kind}_gamma"))
            for kind, (bins, span) in kinds.items()
            if bins
        }
        unused = tuple(key(name, "efac") for name in every if name not in present)
        return cls(
            pulsar.name, own, added_dm, temponest, tuple(backends), spectra, defaults, unused
        )

    def space(self, priors: Mapping[str, Any]) -> ParameterSpace:
        """With those of `priors` that are this pulsar's, by name or family."""
        known = {*self.defaults, *(family for family, _ in self.defaults.values())}
        space = ParameterSpace.of(self.defaults, {k: v for k, v in priors.items() if k in known})
        pairs = zip(self.defaults.items(), space.prior.unstack(), strict=True)
        for (name, (family, _)), prior in pairs:
            if family == "efac" and not prior.low > 0:
                raise InputError(f"The prior of {name} reaches {prior.low:g}: it must be above 0.")
            top = min(prior.high, prior.mean) if isinstance(prior, Normal) else prior.high
            if family.startswith("log10") and not top < 0:
                raise InputError(
                    f"The prior of {name} must be below 0: it is the log10 of seconds, such as -7."
                )
        return space

    def columns(self, pulsar: Pulsar) -> np.ndarray:
        """Those of the `spectra` in order, and then the residuals."""
        red = self.spectra.get("red_noise")
        parts = [fourier_columns(pulsar.toas, 1 / red.span, red.bins)] if red else []
        return np.column_stack([*parts, *self.own.columns(pulsar), self.own.residuals(pulsar)])

    def dictionary(self, values: np.ndarray) -> dict[str, Any]:
        """These values as a noise dictionary, from which the same processes are read back."""
        index = np.format_float_positional(self.own.chromatic_index, trim="0")
        found: dict[str, Any] = {}
        for (name, (family, _)), value in zip(self.defaults.items(), values.tolist(), strict=True):
            key = name.removesuffix(family) + family.replace("chrom_gp", f"cn_{index}_gp")
            found[key] = value
        red = self.spectra["red_noise"].bins if "red_noise" in self.spectra else 0
        own = self.own if red == USUAL_BINS else self.own._replace(red_bins=red)
        return found | dict.fromkeys(self.unused, 1.0) | own.entries(self.name)


def chosen_priors(
    models: Sequence[NoiseModel], from_file: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Those of a model file, overruled by the `given` ones. A key that names nothing is refused.

    The file also serves searches for a background, and selections of other pulsars.
    """
    known = {*FAMILIES, *(name for model in models for name in model.defaults)}
    ours = tuple(f"{model.name}_" for model in models)
    priors = {
        key: prior
        for key, prior in from_file.items()
        if key in known
        or key.startswith(ours)
        or not (key.startswith("gw_") or key.endswith(tuple(f"_{name}" for name in FAMILIES)))
    } | dict(given)
    if unknown := [key for key in priors if key not in known]:
        raise InputError(
            f"The noise model has no parameter {unknown[0]!r} to give a prior. "
            f"The nearest is {nearest(unknown[0], known)}."
        )
    return priors


def timing_basis(design: np.ndarray) -> np.ndarray:
    """Orthonormal columns that span those of `design`, whatever their scales and their rank."""
    norms = np.linalg.norm(design, axis=0)
    directions, strengths, _ = scipy.linalg.svd(
        design[:, norms > 0] / norms[norms > 0], full_matrices=False
    )
    return directions[:, strengths > RANK_TOLERANCE]


def _processes(array: PulsarArray, pulsar: Pulsar) -> tuple[OwnNoise, bool]:
    """The pulsar's own, and whether DM noise had to be added to them."""
    own, noise = array.own_noise(pulsar), entries_for(pulsar.name, pulsar.noise)
    keys = [key.strip()[len(pulsar.name) + 1 :].lower() for key in noise]
    stated = any(key.startswith("dm") and is_process_key(key) for key in keys)
    if stated or "dm_bins" in array.model.processes(pulsar.name):
        return own, False
    try:
        noise |= OwnNoise(dm_bins=USUAL_BINS).entries(pulsar.name)
        with_dm = array.own_noise(replace(pulsar, noise=noise))
        slow = with_dm._replace(dm_bins=5, chromatic_bins=0).columns(pulsar)[0]
    except InputError:  # the radio frequencies are not known
        return own, False
    slow /= pulsar.errors[:, None]
    rivals = np.column_stack([pulsar.design, fourier_columns(pulsar.toas, 1 / with_dm.span, 5)])
    basis = timing_basis(rivals / pulsar.errors[:, None])
    distinct = np.sum((slow - basis @ (basis.T @ slow)) ** 2) > _DISTINCT_DM * np.sum(slow**2)
    return (with_dm, True) if distinct else (own, False)
