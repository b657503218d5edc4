"""Sums of very many sinusoids at any times, in memory that does not grow with their number.

Each frequency is a point of an even grid plus a small offset, and the offset's factor is a short
Taylor series in time. The grid then needs only the moments of the offsets that fall in each cell.
"""

import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

# With this many cells to a frequency bin, this many terms are good to 2e-8.
CELLS_PER_BIN, TERMS = 4, 8
_ROW = 32
_NUMBERS = 2**18

Moments = Complex[np.ndarray, "cell term"]


def grid_size(highest: float) -> int:
    """Enough cells for a frequency of `highest` cells. Few sizes occur, since each is compiled."""
    return _ROW * 2 ** max(0, math.ceil(math.log2((highest + 2) / _ROW)))


def add_moments(
    moments: Float[Array, "cell 2 term"], frequencies: Array, real: Array, imaginary: Array
) -> Float[Array, "cell 2 term"]:
    """Add `Re[(real + i imaginary) exp(2 pi i f t)]` for each frequency, given in cells."""
    cells = jnp.round(frequencies)
    offsets, powers = (frequencies - cells)[:, None, None], jnp.stack([real, imaginary], -1)
    powers = powers[..., None]
    for bit in range(TERMS.bit_length() - 1):
        powers *= jnp.where(np.arange(TERMS) >> bit & 1, offsets ** (2**bit), 1.0)
    return moments.at[cells.astype(jnp.int32)].add(powers, mode="promise_in_bounds")


def lines(offsets: Float[np.ndarray, " cell"], amplitudes: np.ndarray) -> np.ndarray:
    """The moments of one sinusoid in each cell."""
    return amplitudes[..., None] * np.vander(offsets, TERMS, increasing=True)


def evaluate(moments: Moments, times: Float[np.ndarray, " time"]) -> Float[np.ndarray, " time"]:
    """The sum, at `times` from -1/2 to 1/2 of the span. It is NumPy, since each pulsar has its own
    number of times."""
    factorials = [math.factorial(order) for order in range(TERMS)]
    table = (moments / factorials).reshape(-1, _ROW, TERMS).swapaxes(0, 1).reshape(_ROW, -1)

    def block(times: np.ndarray) -> np.ndarray:
        phases = 2j * np.pi * times / CELLS_PER_BIN
        # A cell's wave is that of its place in a row, times that of the row.
        within = np.vander(np.exp(phases), _ROW, increasing=True) @ table
        rows = np.vander(np.exp(_ROW * phases), len(moments) // _ROW, increasing=True)
        series = (rows[:, None] @ within.reshape(len(times), -1, TERMS))[:, 0]
        return (series * np.vander(phases, TERMS, increasing=True)).sum(-1).real

    size = max(1, _NUMBERS // table.shape[1])
    return np.concatenate([block(times[at : at + size]) for at in range(0, len(times), size)])
