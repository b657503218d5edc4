import jax
import numpy as np
import pytest

from jaxpta import packed


@pytest.mark.parametrize("size", [1, 2, 4, 7, 10])
def test_inverses_and_products_equal_the_librarys(size):
    rng = np.random.default_rng(size)
    matrices = np.array([np.corrcoef(rng.normal(size=(size, size + 2))) for _ in range(5)])
    matrices, vectors = matrices.reshape(5, size, size), rng.normal(size=(2, size, 5))
    inverses, log_dets = jax.jit(packed.invert)(packed.pack(matrices.T))
    np.testing.assert_allclose(packed.unpack(inverses).T, np.linalg.inv(matrices), rtol=1e-9)
    np.testing.assert_allclose(log_dets, np.linalg.slogdet(matrices)[1], atol=1e-11)
    np.testing.assert_allclose(
        packed.multiply(inverses, vectors).T, np.linalg.solve(matrices, vectors.T), rtol=1e-8
    )
