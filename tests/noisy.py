"""Pulsars with known noise, and the plain formula of their likelihood."""

from dataclasses import replace

import numpy as np
import scipy.linalg

from jaxpta import Pulsar
from jaxpta.spectra import DAY, YEAR
from tests import oracles


def covariance(pulsar, noise, span, bins, dm_scale=1.0):
    """Of all TOAs. `bins` has those of each power law, by its name in the dictionary."""
    total = oracles.white_covariance(replace(pulsar, noise=noise))
    for kind, count in bins.items():
        period = span if kind == "red_noise" else np.ptp(pulsar.toas)
        index = {"red_noise": 0, "dm_gp": 2}.get(kind)
        index = float(kind.split("_")[1]) if index is None else index
        phases = 2 * np.pi * np.outer(pulsar.toas, np.arange(1, count + 1) / period)
        columns = np.dstack([np.sin(phases), np.cos(phases)]).reshape(len(phases), -1)
        if index:
            scale = dm_scale if kind == "dm_gp" else 1.0
            columns *= scale * (1400 / pulsar.radio_frequencies[:, None]) ** index
        values = (noise[f"{pulsar.name}_{kind}_{name}"] for name in ("log10_A", "gamma"))
        total += columns * oracles.variances(*values, count, period) @ columns.T
    return total


def log_likelihood(pulsar, *model):
    keep = scipy.linalg.null_space(pulsar.design.T)
    return oracles.log_normal(keep.T @ pulsar.residuals, keep.T @ covariance(pulsar, *model) @ keep)


def noisy_pulsar(seed=0, backends=("430_ASP", "L-wide"), epochs=60, bins=None, **changes):
    """Eight channels an epoch. Returns the pulsar, with no dictionary, and its true noise."""
    rng, name = np.random.default_rng(seed), changes.pop("name", f"J{seed:02d}00+1000")
    epoch = np.repeat(np.arange(epochs), 8)
    toas = 55000 * DAY + np.sort(rng.uniform(0, 10 * YEAR, epochs))[epoch]
    toas += np.tile(np.arange(8) / 10, epochs)
    time, noise = (toas - toas.mean()) / YEAR, {}
    for number, backend in enumerate(backends):
        values = {"efac": 1.3 - 0.2 * number, "log10_t2equad": -6.4, "log10_ecorr": -6.3}
        noise |= {"_".join(filter(None, [name, backend, k])): v for k, v in values.items()}
    bins = {"red_noise": 5} if bins is None else bins
    for kind in bins:
        noise |= {f"{name}_{kind}_log10_A": -13.0, f"{name}_{kind}_gamma": 3.0}
    fields = {
        "toas": toas,
        "residuals": 0 * toas,
        "errors": 10 ** rng.uniform(-7, -5.7, len(toas)),
        "backends": np.array(backends)[epoch % len(backends)],
        "design": np.column_stack([np.vander(time, 3), np.sin(2 * np.pi * time)]),
        "radio_frequencies": np.full(len(toas), 1400.0),
    }
    position = rng.normal(size=3)
    pulsar = Pulsar(name, position / np.linalg.norm(position), **fields | changes)
    root = np.linalg.cholesky(covariance(pulsar, noise, np.ptp(toas), bins))
    return replace(pulsar, residuals=root @ rng.normal(size=len(toas))), noise
