"""The GPU path, as far as any machine can check it."""

import jax
import numpy as np
import pytest

import jaxpta
from jaxpta import devices
from jaxpta.inference import chains, evidence, gibbs, ratios, whitening
from jaxpta.inference.hamiltonian import nuts
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.shared import Tuning
from jaxpta.inference.target import Target
from jaxpta.inference.tempering import blocks
from jaxpta.likelihood.modes import Template
from jaxpta.significance import pooled, simulated
from jaxpta.significance.families import KINDS, Family, random_keys
from jaxpta.significance.sweep import chunk_size


def assert_lowers(function, *arguments, **options):
    text = jax.export.export(function, platforms=["cuda"])(*arguments, **options).mlir_module()
    assert "lapack" not in text and "callback" not in text


def stacked(kernel):
    """A `rowwise` kernel on two copies of its row."""

    def call(row, *shared):
        rows = jax.tree.map(lambda leaf: jax.numpy.stack([leaf, leaf]), row)
        return jax.vmap(lambda row: kernel.__wrapped__(row, *shared))(rows)

    return jax.jit(call)


@pytest.mark.slow
@pytest.mark.parametrize("simulate", [jaxpta.simulate_array, jaxpta.simulate_binned])
def test_likelihoods_and_sweeps_lower_for_cuda(simulate):
    model = jaxpta.Model(simulate(4).array, [jaxpta.Process("hd")])
    theta, skies = model.sample_prior(jax.random.key(0)), Template(model.cross[0][None])

    def sweep(theta):
        draw, first = whitening.whiten(model, theta, 14), np.zeros(2, int)
        gains = ratios._gains(draw, skies, 0.01, not model.binned)
        return gains(first), ratios._log_dets(draw, skies, 1.0, 8, not model.binned)(first)

    assert_lowers(jax.jit(jax.value_and_grad(model.log_likelihood)), theta)
    assert_lowers(jax.jit(sweep), theta)


@pytest.mark.slow
@pytest.mark.parametrize(
    "spectrum", [jaxpta.PowerLaw(), jaxpta.FreeSpectrum(14), jaxpta.astro.BinarySpectrum()]
)
def test_samplers_and_evidences_lower_for_cuda(spectrum):
    model = jaxpta.Model(jaxpta.simulate_array(4).array, [jaxpta.Process("hd", 14, spectrum)])
    plain = Target.uncorrelated(model)
    local, shared = (np.zeros(part.shape) for part in plain.free)
    proposals = gibbs.Proposals(Mixture.prior(*local.shape), Mixture.prior(*shared.shape))
    tuning = Tuning(np.eye(shared.shape[1]), np.array(0.0), np.array(0.8))
    start = chains._Position(local, shared, 0.1, 0)
    for target in (plain, Target.correlated(model, np.asarray(model.cross[0]))):
        assert_lowers(stacked(chains._draws), start, target, proposals, tuning)
    assert_lowers(stacked(chains._jump), start, plain, proposals)
    assert_lowers(stacked(evidence._log_weights), 0, 1, plain, proposals)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_nulls_lower_for_cuda(kind):
    array, injection = jaxpta.simulate_array(4)
    model, keys = jaxpta.Model(array, [jaxpta.Process("hd")]), np.zeros((3, 2), np.uint32)
    whiten, theta = whitening.Whitener(model), np.asarray(model.parameters(injection))
    family, draw = Family.of(model, array.positions, kind), whiten(theta)
    assert_lowers(jax.jit(pooled._snr(pooled.pool(whiten, theta[None]), family)), keys)
    assert_lowers(jax.jit(simulated._statistics(draw, model.cross[0], 0.01)), keys)
    skies = family.templates(keys)[0]
    assert_lowers(jax.jit(ratios._gains(draw, skies, 0.01, True)), np.arange(3))
    for modes in (8, None):
        assert_lowers(jax.jit(ratios._log_dets(draw, skies, 1.0, modes, True)), np.arange(3))


@pytest.mark.slow
def test_tempering_and_the_astrophysical_fit_lower_for_cuda(monkeypatch):
    class Lowered(Exception):
        pass

    def lowering(kernel):
        def lower(*arguments, **options):
            assert_lowers(kernel, *arguments, **options)
            raise Lowered

        return lower

    monkeypatch.setattr(nuts, "_run_block", lowering(nuts._run_block))
    monkeypatch.setattr(blocks, "run_block", lowering(blocks.run_block))
    with pytest.raises(Lowered):
        jaxpta.fit_astro("ipta30")
    with pytest.raises(Lowered):
        jaxpta.detect(jaxpta.simulate_binned(3), 0, method="tempering")


def test_sizes_follow_the_memory_of_a_gpu(monkeypatch):
    monkeypatch.setattr(devices, "memory", lambda: None)
    assert (chunk_size(67), chunk_size(200), devices.at_once(16, 10**6, 1024)) == (1024, 125, 16)
    monkeypatch.setattr(devices, "memory", lambda: 8 * 10**9)
    assert (chunk_size(67), chunk_size(200), devices.at_once(16, 10**6, 1024)) == (4096, 781, 250)
    assert devices.at_once(16, 10**12, 1024) == 1


@pytest.mark.parametrize(
    "simulate",
    [jaxpta.simulate_array, pytest.param(jaxpta.simulate_binned, marks=pytest.mark.slow)],
)
def test_a_gpus_batches_give_the_same_ratios(simulate, monkeypatch):
    array, injection = simulate(6, log10_A=-14)
    model = jaxpta.Model(array, [jaxpta.Process("hd")])
    rng = np.random.default_rng(0)
    draws = np.asarray(model.parameters(injection)) + rng.normal(0, 0.1, (7, len(model.names)))
    skies = Family.of(model, array.positions, "scrambles").templates(random_keys(rng, 40))[0]
    # Draws with no sky, with a few, and with more than a block of them.
    shares = np.array([0.1, 0, 1, 0.5, 0.05, 0.9, 0.3])[:, None]
    pairs = [np.array(np.nonzero(rng.uniform(size=(7, 40)) < shares)) for _ in range(2)]

    def table(memory):
        monkeypatch.setattr(devices, "memory", lambda: memory)
        whiten = whitening.Whitener(model)
        whiten.batch = 4
        exact = ratios.Ratios(whiten, 1e-8, model.kernel.dense_modes, 0.0, 0.0)
        return np.concatenate(exact.table(draws, skies, *pairs), axis=1)

    one_by_one = table(None)
    # Of binned data, a stack keeps the bins that single draws leave out.
    np.testing.assert_allclose(
        table(10**8), one_by_one, rtol=0, atol=0.03 if model.binned else 1e-7
    )
    assert one_by_one[0].std() > 0.2


def test_chains_in_one_batch_take_the_steps_of_separate_ones(detection, monkeypatch):
    target = Target.uncorrelated(detection.model())

    def values(memory):
        monkeypatch.setattr(devices, "memory", lambda: memory)
        running = chains.Chains(target, np.random.default_rng(0))
        running.extend(50)
        return running.values

    np.testing.assert_allclose(values(10**9), values(None), rtol=0, atol=1e-6)


def test_likelihoods_and_the_samplers_loop_move_nothing_to_the_device_unasked(detection):
    model, rng = detection.model(), np.random.default_rng(0)
    theta, both = model.sample_prior(jax.random.key(0)), jax.jit(jax.grad(model.log_likelihood))
    running = chains.Chains(Target.uncorrelated(model), rng)
    both(theta), running.extend(1)
    # Through the configuration, since the context manager would not reach the workers' threads.
    jax.config.update("jax_transfer_guard", "disallow")
    try:
        model.log_likelihood(theta), both(theta), running.extend(50)
        with pytest.raises(jax.errors.JaxRuntimeError, match="transfer"):
            model.log_likelihood(np.zeros(theta.shape))
    finally:
        jax.config.update("jax_transfer_guard", "allow")
    assert len(running) == 54
