"""Draws from the posterior of one pulsar's noise."""

from typing import Any

import numpy as np
from jax.tree_util import Partial

from jaxpta.inference.diagnostics import Convergence
from jaxpta.inference.hamiltonian.density import at_each
from jaxpta.inference.hamiltonian.leapfrog import LeapfrogSampler
from jaxpta.inference.hamiltonian.profiles import LogDensityAndGradient
from jaxpta.inference.hamiltonian.transport import fit_transport, pulled_back, values_at
from jaxpta.likelihood.noise_model import NoiseModel
from jaxpta.likelihood.parameters import ParameterSpace
from jaxpta.running import Progress, silent

EFFECTIVE_SIZE, _CHAINS = 400, 4
# Slices through the peak can misjudge the bulk of the posterior. They are then cut again there.
_MAPS, _OFF_CENTRE = 2, 0.7


def sample(
    model: NoiseModel,
    space: ParameterSpace,
    density: LogDensityAndGradient,
    peak: np.ndarray,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress,
) -> tuple[np.ndarray, Convergence, dict[str, Any]]:
    """All values over (chain, draw, parameter), the free ones' convergence, and diagnostics."""
    parents = {backend.efac: backend.equad for backend in model.backends}
    parents |= {spectral.log10_A: spectral.gamma for spectral in model.spectra.values()}
    centre = peak
    for _ in range(_MAPS):
        transport = fit_transport(density, space.prior, centre, parents)
        values = Partial(values_at, space.prior, transport)
        starts = rng.normal(size=(_CHAINS, len(peak)))
        sampler = LeapfrogSampler(pulled_back(density, space.prior, transport), starts, rng)
        sampler.warm_up(silent)
        if np.abs(sampler.middle).max() < _OFF_CENTRE:
            break
        centre = at_each(values, sampler.middle)
    draws, convergence = sampler.converge(
        lambda z: space.restrict(at_each(values, z)), EFFECTIVE_SIZE, max_draws, progress
    )
    return at_each(values, draws.positions), convergence, sampler.diagnostics(draws)
