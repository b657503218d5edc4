"""Plain Hamiltonian Monte Carlo, for a density that is close to standard normal.

The loop runs here, around a gradient that is compiled already. Inside `jit`, each shape of data
would compile the density twice more, which takes longer than most pulsars' draws.
"""

import math
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxpta.inference.hamiltonian.density import Points
from jaxpta.inference.hamiltonian.metric import MetricSampler
from jaxpta.inference.hamiltonian.profiles import LogDensityAndGradient
from jaxpta.inference.hamiltonian.sampler import BLOCK, Draws

# A standard normal forgets its start at pi / 2. Longer paths serve directions that are wider.
_DURATIONS = 1.2, 2.6
_MOST_STEPS, _DIVERGENCE = 64, 1000.0


class LeapfrogSampler(MetricSampler):
    acceptances: tuple[float, ...] = (0.8,)
    rounds = (1, 1, 2)

    def __init__(self, function: LogDensityAndGradient, starts: Points, rng: np.random.Generator):
        super().__init__(starts, 0.4, rng)
        self._function = function

    def _start(self, key: PRNGKeyArray, position: np.ndarray) -> tuple:
        return position, *self._function(position)

    def _block(self, key: PRNGKeyArray, chain: tuple, gain: Any) -> tuple[tuple, Draws]:
        rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
        (state, step_size), root, found = chain, np.linalg.cholesky(self._metric), []
        for _ in range(BLOCK):
            # Steps vary, so that a chain in a narrow place gets out on a small one.
            step = step_size * rng.uniform(0.6, 1.2)
            count = int(np.clip(round(rng.uniform(*_DURATIONS) / step), 1, _MOST_STEPS))
            (position, value, gradient), momentum = state, rng.normal(size=len(root))
            energy, steps, error = momentum @ momentum / 2 - value, 0, 0.0
            while steps < count and error < _DIVERGENCE:
                momentum = momentum + step / 2 * gradient @ root
                position = position + step * root @ momentum
                value, gradient = self._function(position)
                momentum = momentum + step / 2 * gradient @ root
                steps, error = steps + 1, momentum @ momentum / 2 - value - energy
            divergent = not error < _DIVERGENCE
            chance = 0.0 if divergent else math.exp(-max(error, 0))
            if rng.random() < chance:
                state = position, value, gradient
            step_size = min(1.2, step_size * math.exp(gain / 2 * (chance - self.acceptances[0])))
            found.append((*state, steps, divergent))
        return (state, step_size), Draws._make(map(np.array, zip(*found, strict=True)))
