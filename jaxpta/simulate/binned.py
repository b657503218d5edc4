"""Evenly sampled arrays as Cornish & Sampson (2016) simulate them: white noise and a background."""

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxpta.data import BinnedArray, PulsarArray
from jaxpta.data.binned import MAX_SAMPLES
from jaxpta.data.names import MAX_PULSARS
from jaxpta.errors import InputError, require_count, require_seed
from jaxpta.likelihood import Process
from jaxpta.simulate.arrays import START, Simulation, simulated_names, simulated_pulsar
from jaxpta.simulate.signals import draw_coefficients
from jaxpta.sky import random_positions, unit_vectors
from jaxpta.spectra import DAY, power_law

WEEK = 7 * DAY

# The array of the first IPTA Mock Data Challenge (2012), with its TOA errors in microseconds.
_IPTA = """
J0030+0451 0.31  J0218+4232 4.81  J0437-4715 0.03  J0613-0200 0.45  J0621+1002 9.58  J0711-6830 1.32
J0751+1807 0.78  J0900-3144 1.55  J1012+5307 0.32  J1022+1001 0.37  J1024-0719 0.25  J1045-4509 2.68
J1455-3330 1.60  J1600-3053 0.23  J1603-7202 0.70  J1640+2224 0.19  J1643-1224 0.53  J1713+0747 0.04
J1730-2304 0.83  J1732-5049 1.74  J1738+0333 0.24  J1741+1351 0.19  J1744-1134 0.14  J1751-2857 0.90
J1853+1303 0.17  J1857+0943 0.25  J1909-3744 0.04  J1910+1256 0.17  J1918-0642 0.87  J1939+2134 0.02
J1955+2908 0.18  J2019+2425 0.66  J2124-3358 1.52  J2129-5721 0.87  J2145-0750 0.40  J2317+1439 0.25
""".split()  # noqa: SIM905


def simulate_binned(
    pulsars: int | str = 20,
    errors: ArrayLike | None = None,
    log10_A: float = -15.0,
    gamma: float = 13 / 3,
    correlation: str | np.ndarray = "hd",
    samples: int = 512,
    seed: int = 0,
) -> Simulation:
    """Weekly residuals with white noise and a power-law background, and no other red noise.

    `pulsars` is a number of them, all over the sky, or "ipta" for the 36 of the IPTA's mock array.
    `errors` is the white noise of one sample in seconds, for all pulsars or for each. By default it
    is 100 ns, or the mock array's own, `ipta_errors()`.
    """
    require_seed(seed)
    rng = np.random.default_rng(seed)
    names, positions, sd = layout(pulsars, errors, rng)
    white = white_array(names, positions, sd, samples, rng)
    variances = np.repeat(power_law(white.frequencies, log10_A, gamma) / white.span, 2)
    background = draw_coefficients(rng, variances, Process(correlation).matrix(positions))
    injection = {"gw_log10_A": log10_A, "gw_gamma": gamma}
    for name, level in zip(names, np.log10(2 * sd**2 * WEEK).tolist(), strict=True):
        injection |= {f"{name}_red_noise_log10_A": -27.0, f"{name}_red_noise_gamma": 4.0}
        injection[f"{name}_white_noise_log10_psd"] = level
    return Simulation(white.with_coefficients(white.coefficients + background), injection)


def layout(
    pulsars: int | str, errors: ArrayLike | None, rng: np.random.Generator
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, positions and errors that `simulate_binned` takes these arguments to mean."""
    if isinstance(pulsars, str):
        if pulsars.lower() != "ipta":
            raise InputError(f"pulsars must be a number or 'ipta', not {pulsars!r}.")
        names, default = _IPTA[::2], ipta_errors()
        positions = np.array([_named_position(name) for name in names])
    else:
        require_count("pulsars", pulsars, 1, MAX_PULSARS)
        names, default = simulated_names(pulsars), np.array(1e-7)
        positions = np.asarray(random_positions(jax.random.key(rng.integers(2**32)), pulsars))
    sd = default if errors is None else np.asarray(errors, dtype=float)
    if sd.shape not in [(), (len(names),)] or not ((sd > 0) & (sd < 1)).all():
        raise InputError(f"errors must be one or {len(names)} positive times in seconds: {sd}")
    return list(names), positions, np.broadcast_to(sd, len(names))


def white_array(
    names: list[str], positions: np.ndarray, sd: np.ndarray, samples: int, rng: np.random.Generator
) -> BinnedArray:
    """Weekly residuals that are white noise alone."""
    require_count("samples", samples, 8, MAX_SAMPLES)
    return BinnedArray(tuple(names), positions, WEEK, rng.normal(0, sd, (samples, len(sd))).T)


def as_toas(array: BinnedArray, errors: np.ndarray) -> PulsarArray:
    """The same residuals as TOAs with these errors, whose timing model is a parabola."""
    steps = np.arange(array.samples)
    toas, design = START + array.cadence * steps, np.vander(steps / array.samples, 3)
    return PulsarArray.from_pulsars(
        simulated_pulsar(name, position, toas, row, error, design)
        for name, position, row, error in zip(
            array.names, array.positions, array.residuals, errors, strict=True
        )
    )


def ipta_errors() -> np.ndarray:
    """The TOA errors of the IPTA's mock array in seconds, with the pulsars sorted by name."""
    return 1e-6 * np.array(_IPTA[1::2], dtype=float)


def _named_position(name: str) -> np.ndarray:
    """The place that a J name spells, which is right to a quarter of a degree."""
    ascension = np.radians(15 * (int(name[1:3]) + (int(name[3:5]) + 0.5) / 60))
    declination = np.radians(int(name[6:8]) + (int(name[8:]) + 0.5) / 60) * int(name[5] + "1")
    return unit_vectors(ascension, declination)
