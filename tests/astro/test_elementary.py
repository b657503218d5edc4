import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm

from jaxpta.astro.chirp_grid import chirp_grid, normal_sums
from jaxpta.elementary import log


def test_the_logarithm_equals_numpys():
    x = np.r_[np.geomspace(1e-300, 1e300, 20_001), np.linspace(0.5, 2, 2001), 1 + 1e-12]
    np.testing.assert_allclose(log(x), np.log(x), rtol=1e-15)
    assert np.isnan(log(np.array([0, -1, np.inf, np.nan]))).all()
    assert jax.grad(jax.grad(log))(2.0) == -0.25


def test_sums_of_normals_and_their_derivatives_equal_the_plain_ones():
    def plain(means, width, weights):
        return weights @ norm.pdf(chirp_grid(96)[0], means[:, None], width)

    rng = np.random.default_rng(0)
    point = rng.uniform(4, 11, 30), jnp.array(0.2), rng.random((2, 30))
    direction = tuple(rng.normal(size=np.shape(part)) for part in point)
    found = jax.jit(lambda: jax.jvp(lambda *x: normal_sums(96, *x), point, direction))()
    np.testing.assert_allclose(found, jax.jvp(plain, point, direction), rtol=1e-8, atol=1e-10)
