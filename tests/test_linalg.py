import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxpta.iterative import conjugate_gradients
from jaxpta.linalg import inverse_factor, product, quadratic_and_log_det, with_spare


def problem(*shape):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(*shape, shape[-1])) / np.sqrt(shape[-1])
    return root @ root.mT, rng.normal(size=shape)


@pytest.mark.parametrize("shape", [(1,), (7,), (3, 45), (3, 2, 45), (4, 3), (300,)])
def test_factorisations_equal_numpy(shape):
    excess, vector = problem(*shape)
    matrix = excess + np.eye(shape[-1])
    quadratic, log_det = jax.jit(quadratic_and_log_det)(with_spare(excess, 2), vector)
    solved = np.linalg.solve(matrix, vector[..., None])[..., 0]
    np.testing.assert_allclose(quadratic, (vector * solved).sum(-1))
    np.testing.assert_allclose(log_det, np.linalg.slogdet(matrix)[1])
    expected = np.linalg.inv(np.linalg.cholesky(matrix))
    np.testing.assert_allclose(jax.jit(inverse_factor)(matrix), expected, atol=1e-12)


def test_closed_form_derivatives_match_finite_differences_to_second_order():
    @jax.jit
    def everything(root, vector):
        excess = root @ root.mT
        inverse = inverse_factor(excess + jnp.eye(4))
        return quadratic_and_log_det(with_spare(excess, 2), vector), inverse

    check_grads(everything, problem(2, 4), order=2)


def test_the_gradient_of_a_large_determinant_is_the_inverse():
    excess, vector = problem(301)
    slopes = jax.jit(jax.grad(lambda excess: quadratic_and_log_det(excess, vector)[1]))
    expected = np.linalg.inv(excess + np.eye(301))
    np.testing.assert_allclose(slopes(with_spare(excess, 2))[:-1, :-1], expected, atol=1e-12)


def test_a_failure_spoils_none_of_the_matrices_that_are_factorised_beside_it():
    excess, vector = problem(6, 9)
    expected = np.linalg.slogdet(excess + np.eye(9))[1]
    excess[1, 4, 4], expected[1] = -2.0, np.nan
    log_dets = jax.jit(quadratic_and_log_det)(with_spare(excess, 2), vector)[1]
    np.testing.assert_allclose(log_dets, expected)


@pytest.mark.parametrize(("rows", "columns"), [(28, 28), (67, 28), (24, 40), (5, 28)])
def test_padded_products_equal_plain_ones(rows, columns):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(rows, 9)), rng.normal(size=(3, 9, columns))
    np.testing.assert_allclose(jax.jit(product)(left, right), left @ right, atol=1e-12)


@pytest.mark.parametrize("inner", [1, 12, 13, 67])
def test_products_term_by_term_equal_plain_ones(inner):
    rng = np.random.default_rng(0)
    left, right = rng.normal(size=(3, 5, inner)), rng.normal(size=(inner, 32))
    found = jax.jit(product)(left.astype("f4"), right.astype("f4"))
    np.testing.assert_allclose(found, left @ right, atol=2e-5)


def test_a_matrix_that_is_not_positive_definite_gives_nan():
    assert np.isnan(quadratic_and_log_det(with_spare(-2 * jnp.eye(3), 2), jnp.ones(3))[1])


def test_concurrent_batches_finish():
    # With batched LAPACK calls in place of our loop, jaxlib can hang here on a two-core machine.
    program = """
import jax, jax.numpy as jnp
from jaxpta.linalg import inverse_factor
f = jax.jit(lambda a: sum(jax.vmap(inverse_factor)(a * k).sum() for k in range(1, 9)))
for _ in range(50):
    f(jnp.tile(jnp.eye(60), (40, 1, 1))).block_until_ready()
"""
    assert subprocess.run([sys.executable, "-c", program], timeout=200).returncode == 0


def test_conjugate_gradients_equal_a_direct_solve_with_a_singular_weight():
    rng = np.random.default_rng(1)
    root, g = rng.normal(size=(12, 7)) / 6, rng.normal(size=(12, 12)) / 12
    w, g, vectors = root @ root.T, g + g.T, rng.normal(size=(3, 12, 2))
    vectors[1] = 0
    solution, quadratic = conjugate_gradients(lambda v: g @ v, lambda v: w @ v, vectors, 1e-18)
    expected = np.linalg.solve(np.eye(12) + g @ w, vectors)
    np.testing.assert_allclose(w @ solution, w @ expected, atol=1e-8)
    np.testing.assert_allclose(quadratic, (vectors * (w @ expected)).sum((1, 2)), atol=1e-10)


def test_conjugate_gradients_flag_a_system_that_does_not_converge():
    scales = np.geomspace(1, 1e14, 2000)[:, None]
    assert np.isnan(conjugate_gradients(lambda v: scales * v, lambda v: v, scales**0, 1e-9)[1])
