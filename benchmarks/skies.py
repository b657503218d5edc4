"""Residuals of black-hole skies beside a NumPy sum, and a million binaries' time and memory."""

import resource

import numpy as np

import jaxpta
from benchmarks.harness import ratio, show, side_by_side, timed
from jaxpta import astro, sky
from jaxpta.astro import cosmology
from jaxpta.running import parallel_map
from jaxpta.simulate.binned import WEEK
from jaxpta.simulate.skies import band_of

TIMES = WEEK * (np.arange(512) - 255.5)


def numpy_residuals(population, positions, times):
    """Steady waves, vectorised: one matrix product for all the Earth terms, one sine for each
    pulsar term and time, and a thread for each core. The pulsars are 1 kpc away."""
    p, omega = population, 2 * np.pi * population.frequency
    frames = sky.wave_frames(p.ascension, p.declination, p.polarisation)
    along, first, second = positions @ frames
    plus, cross = p.polarised
    waves = ((first**2 - second**2) / 2 * plus - 1j * first * second * cross) / (1 - along)
    waves *= 1j * np.exp(1j * p.phase) / omega
    lifetime = cosmology.time_to_merger(p.chirp_mass * (1 + p.redshift), p.frequency)
    youth = np.log1p(cosmology.MPC / cosmology.LIGHT / 1000 * (1 - along) / lifetime)
    phases = np.angle(waves) - 8 / 5 * omega * lifetime * np.expm1(5 / 8 * youth)

    def pulsar_term(at):
        angles = np.outer(times, omega * np.exp(-3 / 8 * youth[at])) + phases[at]
        return np.cos(angles, out=angles) @ (np.abs(waves[at]) * np.exp(youth[at] / 8))

    earth = (waves @ np.exp(1j * np.outer(omega, times))).real
    return earth - np.array(parallel_map(pulsar_term, range(len(positions))))


def main():
    positions, band = jaxpta.simulate_binned("ipta").array.positions, band_of(512 * WEEK, WEEK)

    def drawn(count):
        population = jaxpta.draw_population(astro.Parameters(), band, sources=count)
        return population.brightest(len(population))

    def ours(population):
        return jaxpta.sky_residuals(population, positions, [TIMES] * len(positions))

    population = drawn(22_000)
    rows = [["22,000, first call", f"{timed(ours, population)[1]:.2f}", ""]]
    for count in (100_000, 1_000_000):
        seconds = timed(ours, drawn(count))[1]
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        rows.append([f"{count:,}", f"{seconds:.2f}", f"peak memory {peak:.2f} GB"])
    calls = {"ours": lambda _: ours(population)}
    calls["numpy"] = lambda _: numpy_residuals(population, positions, TIMES)
    times = side_by_side(calls, rounds=3)
    speed = ratio("Residuals of 22,000 binaries", "NumPy", times["numpy"] / times["ours"])
    rows.insert(1, ["22,000", f"{times['ours']:.3f}", f"NumPy {times['numpy']:.1f} s: {speed}"])
    show("Residuals of 36 pulsars at 512 times", ["Binaries", "Seconds", ""], rows)


if __name__ == "__main__":
    main()
