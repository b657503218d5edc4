"""Which parameters a model has, and their priors unless the user gives others."""

from collections.abc import Sequence
from typing import Any

from jaxpta.errors import InputError
from jaxpta.likelihood.process import Process
from jaxpta.spectra import LOG10_PSD_RANGE, PowerLaw, log10_amplitude

_RED_NOISE = {"log10_A": (-20.0, -11.0), "gamma": (0.0, 7.0)}
# Cornish & Sampson's (2016): a power law's PSD at 1/yr has the range of every other PSD.
_BINNED_POWER_LAW = {"log10_A": tuple(map(log10_amplitude, LOG10_PSD_RANGE)), "gamma": (2.0, 6.0)}


def local_priors(binned: bool, red_noise: bool) -> dict[str, Any]:
    """The parameters that each pulsar has, in order."""
    red = (_BINNED_POWER_LAW if binned else _RED_NOISE) if red_noise else {}
    white = {"white_noise_log10_psd": LOG10_PSD_RANGE} if binned else {}
    return {f"red_noise_{name}": prior for name, prior in red.items()} | white


def default_priors(
    pulsars: Sequence[str], common: Sequence[Process], binned: bool, red_noise: bool
) -> dict[str, tuple[str, Any]]:
    """Each parameter's family and prior: the pulsars' own first, then the common ones."""
    local = local_priors(binned, red_noise).items()
    defaults = {f"{name}_{family}": (family, prior) for name in pulsars for family, prior in local}
    for process in common:
        for parameter, prior in process.spectrum.priors.items():
            if (name := f"{process.name}_{parameter}") in defaults:
                raise InputError(f"Two parameters are named {name!r}: change a process's name=.")
            if binned and isinstance(process.spectrum, PowerLaw) and isinstance(prior, tuple):
                prior = _BINNED_POWER_LAW[parameter]
            # The bins of a free spectrum are one family.
            family, _, number = name.rpartition("_")
            defaults[name] = (family if number.isdigit() else name, prior)
    return defaults
