"""A whole simulated array: pulsars, their TOAs and noise, and a background."""

from typing import NamedTuple

import jax
import numpy as np

from jaxpta.data import BinnedArray, Pulsar, PulsarArray
from jaxpta.data.names import MAX_PULSARS
from jaxpta.data.processes import fourier_columns
from jaxpta.errors import InputError, require_count, require_seed
from jaxpta.likelihood import Process
from jaxpta.simulate.signals import draw_coefficients
from jaxpta.sky import random_positions
from jaxpta.spectra import DAY, YEAR, power_law

_BINS = 30
_CADENCE = 14 * DAY
START = 55000 * DAY


class Simulation(NamedTuple):
    """An array, and the values that made it under their parameter names."""

    array: PulsarArray | BinnedArray
    injection: dict[str, float]


def simulated_names(count: int) -> list[str]:
    return [f"SIM{index:0{len(str(count))}d}" for index in range(count)]


def simulated_pulsar(
    name: str,
    position: np.ndarray,
    toas: np.ndarray,
    delays: np.ndarray,
    error: float,
    design: np.ndarray,
) -> Pulsar:
    """With one backend and one TOA error, and the timing model fitted to its `delays`."""
    residuals = delays - design @ np.linalg.lstsq(design, delays)[0]
    errors, backends = np.full(len(toas), error), np.full(len(toas), "sim")
    noise = {f"{name}_sim_efac": 1.0}
    return Pulsar(name, position, toas, residuals, errors, backends, design, noise)


def simulate_array(
    pulsars: int = 30,
    years: float = 15.0,
    log10_A: float = -14.6,
    gamma: float = 13 / 3,
    correlation: str = "hd",
    seed: int = 0,
) -> Simulation:
    """Pulsars all over the sky, timed about fortnightly, with a power-law background.

    TOA errors are 100 ns to 1 us. One pulsar in three has red noise of its own, and the timing
    model fits spin, spin-down and position. The red processes fill 30 frequency bins.
    """
    require_count("pulsars", pulsars, 1, MAX_PULSARS)
    require_seed(seed)
    if not 1 <= years <= 200:
        raise InputError(f"years must be from 1 to 200, not {years}.")
    rng, span = np.random.default_rng(seed), years * YEAR
    positions = np.asarray(random_positions(jax.random.key(rng.integers(2**32)), pulsars))
    frequencies = np.arange(1, _BINS + 1) / span

    def variances(log10_A: float, gamma: float) -> np.ndarray:
        return np.repeat(power_law(frequencies, log10_A, gamma) / span, 2)

    pattern = Process(correlation).matrix(positions)
    background = draw_coefficients(rng, variances(log10_A, gamma), pattern)
    injection, members = {"gw_log10_A": log10_A, "gw_gamma": gamma}, []
    for index, (name, position) in enumerate(zip(simulated_names(pulsars), positions, strict=True)):
        red = rng.uniform(-14.8, -13.5) if index % 3 == 0 else -19.0, rng.uniform(1.5, 4.0)
        injection |= {f"{name}_red_noise_log10_A": red[0], f"{name}_red_noise_gamma": red[1]}
        coefficients = background[index] + draw_coefficients(rng, variances(*red), np.eye(1))[0]
        elapsed = np.linspace(0, span, round(span / _CADENCE) + 1)
        elapsed[1:-1] += rng.uniform(-0.3, 0.3, len(elapsed) - 2) * _CADENCE
        toas, error = START + elapsed, 10 ** rng.uniform(-7, -6)
        delays = fourier_columns(toas, 1 / span, _BINS) @ coefficients + rng.normal(
            0, error, len(toas)
        )
        spin, annual = np.vander(elapsed / span, 3), fourier_columns(toas, 1 / YEAR, 1)
        design = np.column_stack([spin, annual])
        members.append(simulated_pulsar(name, position, toas, delays, error, design))
    return Simulation(PulsarArray.from_pulsars(members), injection)
