import numpy as np

from jaxpta.inference.whitening import Whitened
from jaxpta.likelihood.modes import DenseModes
from jaxpta.significance import rough
from tests import oracles


def test_slopes_are_those_of_the_dense_determinant_where_pulsars_see_the_same_modes():
    rng = np.random.default_rng(0)
    positions = rng.normal(size=(9, 3))
    cross = oracles.hellings_downs(positions / np.linalg.norm(positions, axis=1)[:, None])
    cross, modes = cross - np.eye(9), np.linalg.qr(rng.normal(size=(6, 6)))[0][:4]

    def at(strengths):
        response = strengths[:, None, None] * modes
        rows, dense = response.reshape(-1, 6), DenseModes(response, np.zeros((9, 4)))
        coupling = rows @ rows.T * np.kron(cross, np.ones((4, 4)))
        return Whitened(dense, dense.pair_weights()), np.linalg.slogdet(np.eye(36) + coupling)[1]

    strengths, step = rng.uniform(0.3, 1, 9), 1e-5 * rng.normal(size=9)
    (slopes,) = rough.slopes(cross[None], rough.couplings([at(strengths)[0]]))
    (low, low_det), (high, high_det) = at(strengths - step), at(strengths + step)
    change = high.pair_weights - low.pair_weights
    np.testing.assert_allclose(-(slopes * change).sum() / 2, high_det - low_det, rtol=1e-6)
    (weak,) = rough.slopes(cross[None], rough.couplings([at(1e-12 * strengths)[0]]))
    np.testing.assert_allclose(weak, cross**2, atol=1e-12)
