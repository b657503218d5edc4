"""What can be checked of the GPU path without a GPU: the hot kernels lower for CUDA."""

import jax
import numpy as np
import pytest

import jaxpta
from jaxpta.inference import chains, evidence, gibbs, ratios
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.shared import Tuning
from jaxpta.inference.target import Target
from jaxpta.likelihood.modes import Template

pytestmark = pytest.mark.slow


def assert_lowers(function, *arguments):
    text = jax.export.export(function, platforms=["cuda"])(*arguments).mlir_module()
    assert "lapack" not in text and "callback" not in text


@pytest.mark.parametrize("simulate", [jaxpta.simulate_array, jaxpta.simulate_binned])
def test_likelihoods_and_sweeps(simulate):
    model = jaxpta.Model(simulate(4).array, [jaxpta.Process("hd")])
    theta, skies = model.sample_prior(jax.random.key(0)), Template(model.cross[0][None])

    def sweep(theta):
        draw, first = ratios.whiten(model, theta, 14), np.zeros(1, int)
        gains = ratios._gains(draw, skies, 0.01, True)
        return gains(first), ratios._log_dets(draw, skies, 1.0, 8, True)(first)

    assert_lowers(jax.jit(jax.value_and_grad(model.log_likelihood)), theta)
    assert_lowers(jax.jit(sweep), theta)


@pytest.mark.parametrize(
    "spectrum", [jaxpta.PowerLaw(), jaxpta.FreeSpectrum(14), jaxpta.astro.BinarySpectrum()]
)
def test_samplers_and_evidences(spectrum):
    model = jaxpta.Model(jaxpta.simulate_array(4).array, [jaxpta.Process("hd", 14, spectrum)])
    plain = Target.uncorrelated(model)
    local, shared = (np.zeros(part.shape) for part in plain.free)
    proposals = gibbs.Proposals(Mixture.prior(*local.shape), Mixture.prior(*shared.shape))
    tuning = Tuning(np.eye(shared.shape[1]), np.array(0.0), np.array(0.8))
    start = jax.random.key(0), chains._Position(local, shared, np.array(0.1))
    for target in (plain, Target.correlated(model, np.asarray(model.cross[0]))):
        assert_lowers(chains._run_block, *start, target, proposals, proposals, True, tuning)
    assert_lowers(evidence._log_weights, 0, 1, plain, proposals)
