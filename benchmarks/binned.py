"""The binned model: `python -m benchmarks.binned [kernel] [evidences]`.

The kernel gives what the cross terms add to ln L over 256 bins. With the timing terms integrated
out, that needs every bin's inverse. Its rival is the same function with `vmap` of the library's
Cholesky and triangular solve, differentiated by JAX. The factorisation alone is shown for scale.
"""

import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxpta
from benchmarks.harness import ratio, show, side_by_side, timed
from jaxpta.likelihood.binned_cross import log_likelihood_ratio


def factors(bins, crosses):
    (scales,), (cross,) = bins.scales, crosses
    return jax.vmap(lambda s: jnp.linalg.cholesky(s[:, None] * cross * s + jnp.eye(len(s))))(
        scales.T
    )


def library_ratio(bins, crosses):
    lower, identity = factors(bins, crosses), jnp.eye(crosses.shape[-1])
    root = jax.vmap(lambda f: jax.scipy.linalg.solve_triangular(f, identity, lower=True))(lower)
    change = root.mT @ root - identity
    shifts = jnp.einsum("kab,pbk->pak", change, bins.data)
    total = -jnp.vdot(bins.data, shifts) / 2 - bins.counts @ jnp.log(lower.diagonal(0, 1, 2)).sum(1)
    for q, shift in zip(bins.timing, shifts, strict=True):
        factor = jnp.linalg.cholesky(identity + jnp.einsum("kab,ak,bk->ab", change, q, q))
        pull = jax.scipy.linalg.solve_triangular(factor, (q * shift).sum(-1), lower=True)
        total += pull @ pull / 2 - jnp.log(factor.diagonal()).sum()
    return total


def kernel():
    rows = []
    for pulsars in (20, 36, 67, 100):
        array, injection = jaxpta.simulate_binned(pulsars, log10_A=-14)
        model = jaxpta.Model(array, [jaxpta.Process("hd")])
        values = model.parameters(injection)
        modes = model.whiten(values)[1].scaled(*model.common_variances(values))
        arguments = modes.bins(modes.scales[None]), jnp.stack(model.cross)
        for name, transform in [("value", lambda f: f), ("gradient", jax.value_and_grad)]:
            ours, theirs = (jax.jit(transform(f)) for f in (log_likelihood_ratio, library_ratio))
            found, compilation = timed(ours, *arguments)
            # The last leaf would be the slope along `counts`, which are constants.
            for pair in list(zip(*map(jax.tree.leaves, (found, theirs(*arguments))), strict=True))[
                :4
            ]:
                np.testing.assert_allclose(*pair, atol=1e-8)
            rivals = {"ours": ours, "library": theirs, "bare": jax.jit(factors)}
            times = side_by_side({k: lambda _, f=f, a=arguments: f(*a) for k, f in rivals.items()})
            cells = [f"{time * 1e3:.2f}" for time in times.values()]
            label = f"Binned {name}, {pulsars} pulsars"
            speed = ratio(label, "JAX's Cholesky", times["library"] / times["ours"])
            rows.append([label, *cells, speed, f"{compilation:.1f}"])
    columns = ["Pulsars", "jaxpta", "Library", "Its Cholesky alone", "Ratio", "Compilation (s)"]
    show("Cross terms of 256 bins, in ms", columns, rows)


def evidences():
    rows, jobs = (
        [],
        [(20, -15.0), (20, -17.0), (20, -15.5), (20, -14.5), (5, -15.0), ("ipta", -15.0)],
    )
    for pulsars, log10_A in jobs:
        simulations = [jaxpta.simulate_binned(pulsars, log10_A=log10_A, seed=n) for n in range(6)]
        results = [jaxpta.detect(simulation, scrambles=0) for simulation in simulations]
        assert all(result.converged for result in results)
        first, *others = (result.seconds for result in results)
        seconds = [first, np.median(others), max(others)]
        rows.append([f"{pulsars}, log10_A = {log10_A}", *(f"{value:.1f}" for value in seconds)])
    columns = ["Pulsars", "First data set", "Median of five more", "Slowest"]
    show("All three evidences by the fast method, in seconds", columns, rows)


if __name__ == "__main__":
    for job in sys.argv[1:] or ["kernel", "evidences"]:
        {"kernel": kernel, "evidences": evidences}[job]()
