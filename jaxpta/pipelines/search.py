"""From a user's data and options to the model of a search, checked before anything is sampled."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import jax
import numpy as np

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, Prepared, PulsarArray, prepare
from jaxpta.data.model_file import ModelFile, ModelSource, read_model
from jaxpta.data.preparation import settled_bins, with_model
from jaxpta.data.processes import USUAL_BINS
from jaxpta.data.white import is_white_key, white_entries
from jaxpta.errors import InputError, MissingNoise, require_between
from jaxpta.likelihood import Model, Process
from jaxpta.pipelines.noise import best_noise
from jaxpta.running import Progress
from jaxpta.spectra import (
    LOG10_PSD_RANGE,
    BrokenPowerLaw,
    FreeSpectrum,
    PowerLaw,
    Spectrum,
    named_spectrum,
)

# Each bin's update works on a square matrix of all the bins.
_MOST_FREE_BINS = 100
_SLOPED: dict[type, str] = {PowerLaw: "power-law", BrokenPowerLaw: "broken"}


class Search(NamedTuple):
    """`source` is the data before compression, and `fitted_noise` any dictionary fitted to them."""

    source: AnyArray
    array: Prepared
    process: Process
    model: Model
    settings: dict[str, Any]
    fitted_noise: dict[str, Any]

    @classmethod
    def of(
        cls,
        source: AnyArray,
        progress: Progress,
        *,
        model: ModelSource | ModelFile | None = None,
        common_bins: int | None = None,
        red_bins: int | None = None,
        spectrum: str | Spectrum | None = None,
        gamma: Any = None,
        priors: Mapping[str, Any] | None = None,
        check_noise: bool = True,
        fit_missing_noise: bool = True,
    ) -> Search:
        """What is given here overrules the `model` file, or the one that the array has."""
        given = None if model is None else read_model(model)
        source = with_model(source, given)
        file: ModelFile = given or getattr(source, "model", ModelFile())
        # One file can serve the noise analysis too.
        shared = {name: p for name, p in file.priors.items() if not is_white_key(name)}
        priors = overruled(shared, priors or {})
        spectrum, gamma = _by_name(spectrum, gamma)
        # The file's slope is for a spectrum that has one, and yields to a prior that is given here.
        common = dict(file.common)
        slopeless = spectrum is not None and str(spectrum).lower() not in _SLOPED.values()
        if slopeless or "gw_gamma" in priors.keys() - shared.keys():
            common.pop("gamma", None)
        if gamma is not None and "gw_gamma" in shared:
            del priors["gw_gamma"]
        options = {"bins": common_bins, "spectrum": spectrum, "gamma": gamma}
        common |= {name: value for name, value in options.items() if value is not None}
        spectrum, gamma = common.get("spectrum", "power-law"), _slope(common.get("gamma"), priors)
        if isinstance(spectrum, FreeSpectrum):
            if common_bins not in (None, spectrum.bins):
                raise InputError(f"common_bins is {common_bins}, and the spectrum is {spectrum}.")
            common["bins"], spectrum = spectrum.bins, "free" if spectrum.unit == "rho" else spectrum
        wanted = {"common_bins": common.get("bins")}
        usual, (bins,) = settled_bins(source, red_bins, wanted)
        process = Process("hd", bins, _spectrum(spectrum, bins, gamma))

        fitted: dict[str, Any] = {}
        try:
            array = prepare(source, usual, wanted, progress)[0]
        except MissingNoise:
            assert isinstance(source, PulsarArray)
            # Values for only some pulsars are more likely a mistake than a wish.
            if not fit_missing_noise or any(map(white_entries, source)):
                raise
            source = source.with_dictionary(fitted := best_noise(source, usual, progress))
            array = prepare(source, usual, wanted, progress)[0]
        _require_usable(array, check_noise, red_bins)
        built = Model(array, [process], usual, priors)
        if check_noise and isinstance(array, BinnedArray):
            _require_room_for_white_noise(array, built)
        if not built.names:
            raise InputError("Every parameter is fixed, so there is nothing to sample.")
        name = spectrum.strip().lower() if isinstance(spectrum, str) else "own"
        if name == "own":
            _require_a_spectrum(built)
        settings = {"common_bins": bins, "red_bins": usual, "gamma": gamma, "spectrum": name}
        return cls(source, array, process, built, settings, fitted)

    def on(self, array: Prepared) -> Model:
        """The same model of other data."""
        return Model(array, [self.process], self.model.red_bins, self.model.priors)


def overruled(priors: Mapping[str, Any], by: Mapping[str, Any]) -> dict[str, Any]:
    """A family in `by` also replaces those of its members that `priors` names."""
    families = tuple(f"_{name}" for name in by)
    return {name: prior for name, prior in priors.items() if not name.endswith(families)} | dict(by)


def _by_name(spectrum: Any, gamma: Any) -> tuple[Any, Any]:
    """A power law's name and slope, under which a result can be stored and restored."""
    if type(spectrum) not in _SLOPED:
        return spectrum, gamma
    if None not in (gamma, spectrum.gamma):
        raise InputError("gamma is given twice: as an option, and in the spectrum.")
    return _SLOPED[type(spectrum)], spectrum.gamma if gamma is None else gamma


def _slope(gamma: Any, priors: Mapping[str, Any]) -> float | None:
    if gamma is None:
        return None
    if "gw_gamma" in priors:
        raise InputError("gamma is fixed, and also has a prior under 'gw_gamma'. Give only one.")
    try:
        numerator, slash, denominator = str(gamma).partition("/")
        value = float(numerator) / float(denominator if slash else 1)
    except ValueError, ZeroDivisionError:
        raise InputError(
            f"gamma (--gamma) must be a number like 4.33 or 13/3, not {gamma!r}."
        ) from None
    require_between("gamma", value, -10, 15)
    return value


def _spectrum(given: Any, bins: int, gamma: float | None) -> Spectrum:
    if isinstance(given, str):
        spectrum = named_spectrum(given, bins, gamma)
    elif callable(given) and hasattr(given, "priors"):
        spectrum = cast(Spectrum, given)
    else:
        raise InputError(
            "spectrum must be a name, or a spectrum like jaxpta.SpectrumFunction(function, "
            f"log10_A=(-18, -11)); not {given!r}."
        )
    if gamma is not None and spectrum.priors.get("gamma") != gamma:
        raise InputError("gamma fixes the slope of the spectra power-law and broken only.")
    if isinstance(spectrum, FreeSpectrum) and bins > _MOST_FREE_BINS:
        raise InputError(f"A free spectrum has at most {_MOST_FREE_BINS} bins: set common_bins.")
    return spectrum


def _require_a_spectrum(model: Model) -> None:
    """At the prior's median."""
    values = model.space.prior.from_normal(jax.numpy.zeros(len(model.space.names)))
    variances = np.asarray(jax.jit(Model.common_bin_variances)(model, values)[0])
    if variances.shape != (model.common_bins,) or not ((variances >= 0) & (variances < 1)).all():
        raise InputError(
            f"The spectrum must give a PSD in s^2/Hz for each of {model.common_bins} frequencies. "
            f"At the median of its priors it gives {variances * float(model.span)}."
        )


def _require_usable(small: Prepared, check_noise: bool, red_bins: int | None) -> None:
    empty, misfits = [], []
    if isinstance(small, CompressedArray):
        empty = [
            name for name, rows in zip(small.names, small.basis, strict=True) if not rows.any()
        ]
        misfits = small.noise_problems
        if red_bins not in (None, USUAL_BINS) and all(
            own.red_bins is not None for own in small.processes
        ):
            message = "red_bins is not used: the noise model gives each pulsar a number of its own."
            warnings.warn(message, stacklevel=4)
    if len(small) - len(empty) < 2:
        cause = f"the timing model absorbs all the data of {', '.join(empty)}"
        raise InputError(
            "Correlations need at least two pulsars, but "
            f"{cause if empty else f'there is only {small.names[0]}'}."
        )
    if check_noise and misfits:
        advice = "To analyse the data as they are, pass --no-check-noise."
        raise InputError("\n".join([*misfits, advice]))


def _require_room_for_white_noise(array: BinnedArray, model: Model) -> None:
    """White noise above its prior would pass for red noise, or for a background."""
    upper, priors = array.coefficients[:, array.present > 0][:, array.bins :], model.priors
    margin = 0.1 + 2 / np.sqrt(upper.shape[1])  # over three standard errors of the level
    for name, level in zip(array.names, np.log10((upper**2).mean(1) * array.span), strict=True):
        top = max(priors[f"{name}_white_noise_log10_psd"].high, LOG10_PSD_RANGE[1])
        if level > top + margin:
            raise InputError(
                f"{name}: its white noise has a log10 PSD of {level:.1f}, and its prior ends at "
                f"{top:g}. Residuals must be in seconds; if they are, give white_noise_log10_psd "
                "a wider prior."
            )
