"""From a PINT model and its TOAs to a pulsar: residuals, design matrix and backends."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpta.data.pulsar import Pulsar, describe
from jaxpta.data.timing.offline import blamed, offline
from jaxpta.errors import InputError
from jaxpta.spectra import DAY

# In turns. Phases at random scatter by 0.29, and the noisiest millisecond pulsars by a few 0.01.
_MOST_SCATTER = 0.15


def from_pint(model: Any, toas: Any) -> Pulsar:
    """A model, and TOAs that PINT has already corrected and referred to the barycentre."""
    with offline(), blamed(f"PINT cannot time {model.PSR.value}"):
        turns = phase_residuals(model, toas)
        if fault := lost_connection(turns, toas):
            raise InputError(f"{model.PSR.value}: the timing model does not fit its TOAs: {fault}.")
        return fitted_pulsar(model, toas, turns, "")


def phase_residuals(model: Any, toas: Any) -> np.ndarray:
    """Turns from the nearest pulse, about their circular mean, so no reference TOA is needed."""
    turns = np.asarray(model.phase(toas, abs_phase=False).frac, float)
    if "delta_pulse_number" in toas.table.colnames:
        turns = turns + np.asarray(toas.table["delta_pulse_number"], float)
    phasors = np.exp(2j * np.pi * turns)
    return np.angle(phasors * phasors.mean().conj()) / (2 * np.pi)


def lost_connection(turns: np.ndarray, toas: Any) -> str:
    """Why these residuals do not count the pulsar's turns, if they do not."""
    if not (scatter := turns.std()) < _MOST_SCATTER:
        return f"the residuals scatter by {scatter:.2f} of a turn, so phase connection is lost"
    order = np.argsort(mjds := toas.get_mjds().value)
    ordered = turns[order]
    if (wraps := abs(np.diff(ordered)) > 0.5).any():
        return f"the residuals wrap at MJD {mjds[order][wraps.argmax() + 1]:.2f}, losing a turn"
    return ""


def fitted_pulsar(model: Any, toas: Any, turns: np.ndarray, origin: str) -> Pulsar:
    """The pulsar, with the residuals that a weighted linear fit of its timing model leaves."""
    if not (name := model.PSR.value):
        raise InputError(f"{origin or 'A timing model'} does not name its pulsar: add PSRJ.")
    if toas.is_wideband():
        raise InputError(
            f"{describe(name, origin)} has wideband TOAs, whose DM measurements the model lacks. "
            "Use the narrowband files."
        )
    times = np.asarray(model.get_barycentric_toas(toas).value * DAY, float)
    pulsar = Pulsar(
        name=name,
        position=model.ssb_to_psb_xyz_ICRS().value,
        toas=times,
        residuals=turns / float(model.F0.value),
        errors=np.asarray(toas.get_errors().to_value("s"), float),
        backends=np.array([backend_of(flags) for flags in toas.table["flags"]]),
        design=_design(model, toas, times),
        origin=origin,
        radio_frequencies=np.asarray(model.barycentric_radio_freq(toas).to_value("MHz"), float),
    )
    columns = pulsar.design / pulsar.errors[:, None]
    norms = np.linalg.norm(columns, axis=0)
    columns /= np.where(norms > 0, norms, 1)
    fit = columns @ np.linalg.lstsq(columns, pulsar.residuals / pulsar.errors)[0]
    return replace(pulsar, residuals=pulsar.residuals - fit * pulsar.errors)


def _design(model: Any, toas: Any, times: np.ndarray) -> np.ndarray:
    matrix, names, _ = model.designmatrix(toas)
    # Phase, spin and spin-down are known only from these TOAs, whatever the fit flags say.
    spin = [{"Offset", "PHOFF"}, {"F0"}, {"F1"}]
    added = [(times - times.mean()) ** n for n, terms in enumerate(spin) if not terms & {*names}]
    jumps = np.array([flags.get("tim_jump", "") for flags in toas.table["flags"]])
    return np.column_stack([matrix, *added, *(jumps == j for j in np.unique(jumps) if j)])


def backend_of(flags: Mapping[str, str]) -> str:
    """enterprise's rule: the first of -group, -g, -sys, -i and -f, or else -fe and -be together."""
    for flag in ("group", "g", "sys", "i", "f"):
        if flags.get(flag):
            return flags[flag]
    return f"{flags['fe']}_{flags['be']}" if flags.get("fe") and flags.get("be") else ""
