"""Which parameters a model has, and their priors unless the user gives others."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxpta.data import BinnedArray, Prepared
from jaxpta.errors import InputError
from jaxpta.likelihood.own import OwnBins
from jaxpta.likelihood.parameters import ABSENT
from jaxpta.likelihood.process import Process
from jaxpta.spectra import LOG10_PSD_RANGE, PowerLaw, log10_amplitude

RED_NOISE = {"log10_A": (-20.0, -11.0), "gamma": (0.0, 7.0)}
# EPTA's range. The same DM noise has an amplitude 43 times larger in TempoNest's units.
TEMPONEST_DM = RED_NOISE | {"log10_A": (-18.0, -10.0)}
# Cornish & Sampson's (2016): a power law's PSD at 1/yr has the range of every other PSD.
_BINNED_POWER_LAW = {"log10_A": tuple(map(log10_amplitude, LOG10_PSD_RANGE)), "gamma": (2.0, 6.0)}


def local_priors(array: Prepared, own: Mapping[str, OwnBins]) -> dict[str, tuple[str, Any]]:
    """The family and prior of each pulsar's own parameters. All pulsars have equally many."""
    defaults: dict[str, tuple[str, Any]] = {}
    for index, pulsar in enumerate(array.names):
        for kind, bins in own.items():
            priors: dict[str, Any] = RED_NOISE
            if isinstance(array, BinnedArray):
                priors = _BINNED_POWER_LAW
            elif kind == "dm_gp" and array.processes[index].temponest:
                priors = TEMPONEST_DM
            for parameter, prior in priors.items():
                name, family = f"{pulsar}_{kind}_{parameter}", f"{kind}_{parameter}"
                if np.any(bins.widths[index % len(bins.widths)]):
                    defaults[name] = family, prior
                else:
                    defaults[ABSENT + name] = ABSENT, prior[0]
        if isinstance(array, BinnedArray):
            defaults[f"{pulsar}_white_noise_log10_psd"] = "white_noise_log10_psd", LOG10_PSD_RANGE
    return defaults


def default_priors(
    local: Mapping[str, tuple[str, Any]], common: Sequence[Process], binned: bool
) -> dict[str, tuple[str, Any]]:
    """Each parameter's family and prior: the pulsars' own first, then the common ones."""
    defaults = dict(local)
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
