import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpta
from jaxpta import panels
from tests import oracles
from tests.builders import array_of, make_pulsar, typical_values


def in_panels(excess, vector):
    padded = jnp.pad(excess, (0, 1))
    return panels.quadratic_and_log_det_of_blocks(lambda *where: padded[where], vector)


def test_a_large_matrix_gives_numpys_values_and_lowers_for_cuda():
    rng, size = np.random.default_rng(0), 803
    rotation, vector = np.linalg.qr(rng.normal(size=(size, size)))[0], rng.normal(size=size)
    values = np.geomspace(1e-4, 1e2, size)
    excess, call = rotation * (values - 1) @ rotation.T, jax.jit(in_panels)
    expected = (vector @ rotation) ** 2 @ (1 / values), np.log(values).sum()
    np.testing.assert_allclose(call(excess, vector), expected, rtol=1e-10)
    assert np.isnan(call(excess - 0.01 * np.eye(size), vector)).all()
    text = jax.export.export(call, platforms=["cuda"])(excess, vector).mlir_module()
    assert "lapack" not in text


def test_a_likelihood_in_panels_equals_the_dense_gaussian_with_its_slope(monkeypatch):
    monkeypatch.setattr(panels, "_WORTHWHILE", 0)
    monkeypatch.setattr(panels, "_WIDTH", 12)
    pulsars = [make_pulsar(index, years=years) for index, years in enumerate([12, 1.5, 8])]
    array = array_of(*pulsars)
    processes = [jaxpta.Process("hd", 5), jaxpta.Process("monopole", 2, name="clock")]
    model = jaxpta.Model(array, processes, 7)
    common = [("gw", oracles.hellings_downs(array.positions), 5), ("clock", np.ones((3, 3)), 2)]
    points = [typical_values(array.names, seed, ["gw", "clock"]) for seed in range(2)]
    thetas = jnp.stack([model.parameters(point) for point in points])

    def dense(point, step=0.0):
        moved = point | {"gw_log10_A": point["gw_log10_A"] + step}
        return oracles.time_domain_log_likelihood(pulsars, moved, 7, common)

    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(model.log_likelihood)))(thetas)
    for point, value, slope in zip(points, values, model.named(slopes)["gw_log10_A"], strict=True):
        assert value == pytest.approx(dense(point), abs=1e-6)
        assert slope == pytest.approx((dense(point, 1e-3) - dense(point, -1e-3)) / 2e-3, abs=1e-3)
