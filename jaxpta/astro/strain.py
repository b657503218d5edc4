"""The characteristic strain of the background: the sum over chirp mass, and where it ends."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxpta.astro import cosmology
from jaxpta.astro.chirp_grid import chirp_grid, normal_sums
from jaxpta.astro.mergers import DEFAULT_GRID, PAPER, Grid, Pairs
from jaxpta.astro.physics import Parameters, Physics, circular_spectrum
from jaxpta.elementary import elementwise, log, power
from jaxpta.errors import InputError
from jaxpta.spectra import YEAR

# Sums of h_c^2 are taken in this unit, so that their derivatives stay far from overflow.
_UNIT = 1e-15


@elementwise
def _weight_below(x: Array) -> Array:
    """In an integral of the cubic interpolant that ends `x` steps above a point, its weight."""
    a = jnp.minimum(jnp.abs(x), 2.0)
    inner = a * (1 + a * (-1 / 4 + a * (-1 / 3 + a / 8)))
    outer = 1 / 2 + (2 - a) ** 2 * (1 / 12 - (2 - a) ** 2 / 24)
    return 1 / 2 + jnp.where(x < 0, -1, 1) * jnp.where(a < 1, inner, outer)


def _cells_above_cut(density: Float[Array, " point"], number: Array, step: float) -> Array:
    """How many grid cells below the top mass the integral of `density` reaches each `number`."""
    density = density[::-1] + 1e-40
    log_slopes = jnp.clip(log(density[2:] / density[:-2]) / 2, -4, 4)
    density = step * density[1:-1]
    # The trapezoid rule with its end corrections. The first term keeps the logarithm finite.
    cells = (density[1:] + density[:-1]) / 2 - jnp.diff(density * log_slopes) / 12
    totals = density[0] + np.tri(len(density), len(cells), -1) @ cells
    number += density[0]
    cell = jnp.minimum((totals[1:] <= number[:, None]).sum(-1), len(cells) - 1)
    ends = jnp.stack([totals[:-1], cells, density[:-1], density[1:]])
    total, added, before, after = ends[:, cell]
    width = jnp.log1p(added / total) + 1e-14
    # Cubic Hermite interpolation of the mass in ln N, with slopes kept where it is monotonic.
    first, last = (
        jnp.minimum(width * end, 3.0) for end in (total / before, (total + added) / after)
    )
    t = jnp.clip(jnp.log(number / total) / width, 0, 1)
    return cell + t * (first + t * (3 - 2 * first - last + t * (first + last - 2)))


@partial(jax.jit, static_argnames=("physics", "grid"))
def _strain(
    frequencies: Array, p: Parameters, span_yr: Array | None, physics: Physics, grid: Grid
) -> Array:
    shape, frequencies = frequencies.shape, frequencies.ravel()
    pairs, (points, step) = Pairs.of(p, physics, grid), chirp_grid(grid.chirp_masses)
    redshift, mergers = pairs.history(p, physics, grid)
    # Two sums over redshift are all that any frequency needs: for the strain, and for the count.
    factors = [power(1 + redshift, -1 / 3)]
    if span_yr is not None:
        factors.append(cosmology.volume_per_time(redshift) * factors[0] ** 8)
    sums = jnp.stack([(mergers * factor).sum(0) for factor in factors])
    means, shares, width = pairs.chirp_masses(p, physics, grid)
    weights = (sums[:, None] * shares).reshape(len(sums), -1)
    densities = normal_sums(grid.chirp_masses, means.ravel(), width, weights)

    cut = jnp.full(1, len(points) - 2.0)
    if span_yr is not None:
        half = 0.5 / (span_yr * YEAR)
        crossing = (frequencies - half) ** (-8 / 3) - (frequencies + half) ** (-8 / 3)
        # Times this, `crossing` is the time that a circular binary spends in the bin.
        pace = cosmology.time_to_merger(10**points, 1.0)
        cut -= _cells_above_cut(
            densities[1] * pace / 1e-8 ** (8 / 3), 1e-8 ** (-8 / 3) / crossing, step
        )
    index = jnp.arange(len(points))
    rule = step * (_weight_below(cut[:, None] - index) - _weight_below(1.0 - index))
    one = physics.spectrum(p, points, physics.transition_frequency(p, points), frequencies[:, None])
    square = (rule * one) @ (densities[0] / _UNIT**2)
    # Zero is a true result, where the root has no derivative. NaN stays NaN.
    empty = square <= 1e-60
    return jnp.where(empty, 0.0, _UNIT * jnp.sqrt(jnp.where(empty, 1.0, square))).reshape(shape)


def characteristic_strain(
    frequencies_hz: ArrayLike,
    parameters: Parameters,
    drop_span_yr: float | None,
    physics: Physics = PAPER,
    grid: Grid = DEFAULT_GRID,
) -> Array:
    """`h_c` at observed frequencies. It is pure: use it under `jit`, `vmap` and `grad`.

    `drop_span_yr` is the observing span. In each bin of width `1 / span`, the sum ends at the mass
    above which one binary is expected, which steepens the spectrum. None leaves that drop out.
    """
    parameters.check()
    check_frequencies(frequencies_hz, drop_span_yr)
    if isinstance(frequencies_hz, list | tuple):
        frequencies_hz = np.array(frequencies_hz)
    return _strain(frequencies_hz, parameters, drop_span_yr, physics, grid)


def circular_strain(frequencies_hz: ArrayLike, parameters: Parameters) -> Array:
    """The `f^(-2/3)` spectrum of the same mergers on circular orbits, with no stars and no drop."""
    return characteristic_strain(
        frequencies_hz, parameters, None, Physics(spectrum=circular_spectrum)
    )


def check_frequencies(frequencies: ArrayLike, span_yr: float | None) -> None:
    """Refuse plain numbers that lie outside the model. Traced values cannot be checked."""
    if isinstance(span_yr, jax.core.Tracer):
        return
    if span_yr is not None and not 0 < span_yr <= 1000:
        raise InputError(f"drop_span_yr must be None or up to 1,000 years, not {span_yr}.")
    if not isinstance(frequencies, jax.core.Tracer):
        values, lowest = np.asarray(frequencies), 0.5 / (span_yr * YEAR) if span_yr else 1e-11
        if not lowest < values.min() <= values.max() < 1e-3:
            raise InputError(
                f"Frequencies must be in Hz, above {lowest:.3g} (half a bin, with the drop) and "
                f"below 0.001. These run from {values.min():g} to {values.max():g}."
            )
