"""A sky whose weights are too heavy for the shared draws gets importance samples of its own.

A `Tilt` is fitted to the weights that it has. The tilted model is still a product over pulsars, so
its evidence is cheap, and each of its samples takes the true cross terms as a small correction.
"""

import math
from collections.abc import Callable
from functools import cached_property, partial

import jax
import numpy as np

from jaxpta.inference.chains import Chains
from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.evidence import log_evidence
from jaxpta.inference.gibbs import Proposals
from jaxpta.inference.surrogate import normal_scores
from jaxpta.inference.tilt import WORST_FIT, Draws, Tilt
from jaxpta.significance.weights import WeightTable

# With a surrogate, one such sky costs about as much as this many more shared draws.
_COST = 250
# The errors of the two evidences whose ratio is the Bayes factor.
_PLAIN_ERROR, _TILTED_ERROR = 0.05, 0.11


def dearest(needs: np.ndarray, count: int) -> np.ndarray:
    """Of skies that need so many shared draws, not `count`: those best sampled on their own."""
    order = np.argsort(-needs)
    costs = np.append(needs[order], [count]) + _COST * np.arange(len(needs) + 1)
    return order[: costs.argmin()]


class HeavySkies:
    """For `chains` on the uncorrelated model, whose target `walks`."""

    def __init__(self, chains: Chains, rng: np.random.Generator):
        self._chains, self._rng = chains, rng

    @cached_property
    def _plain(self) -> tuple[Proposals, Estimate]:
        proposals = self._chains.fitted()
        return proposals, log_evidence(self._chains.target, proposals, self._rng, _PLAIN_ERROR)

    def ln_bf(
        self, draws: Draws, known: np.ndarray, ratios: Callable[[Draws], np.ndarray]
    ) -> Estimate:
        """From the sky's ln L `ratios`, which are `known` at a list of the chains' `draws`.

        The error is infinite if no tilt fits.
        """
        model = self._chains.target.model
        tilt, misfit = Tilt.level(model, draws).fitted(model, draws, known)
        if not misfit < WORST_FIT:
            return Estimate(math.nan, math.inf)
        (local, shared), plain = self._plain
        # Weights move a Gaussian's mean by its covariance with their logarithm.
        scores = normal_scores(model, draws)[:, np.prod(model.local_shape) :]
        shift = (known - known.mean()) @ scores / len(known)
        proposals = Proposals(local, shared.blended(shared._replace(means=shared.means + shift)))
        target = self._chains.target._replace(tilt=jax.device_put(tilt))

        def correction(draws: Draws) -> np.ndarray:
            return ratios(draws) - tilt.total(model, draws)

        return log_evidence(
            target, proposals, self._rng, _TILTED_ERROR, correction=correction
        ).minus(plain)


class Apart:
    """The skies of a `table` that have been `found` on samples of their own, if there is a `heavy`.

    The table's ratios add their `own_error`. A sky whose error then exceeds the `allowed` one stays
    with the shared draws, and is not tried again.
    """

    def __init__(
        self, heavy: HeavySkies | None, table: WeightTable, own_error: float, allowed: float
    ):
        self._heavy, self._table, self._own_error, self._allowed = heavy, table, own_error, allowed
        self._tried: list[int] = []
        self.found: dict[int, Estimate] = {}

    def sample(self, draws: Draws, growth: np.ndarray) -> None:
        """Each sky needs the shared `draws` to grow by a factor. Take those that cost too much."""
        if self._heavy is None:
            return
        table, skies = self._table, np.setdiff1d(np.flatnonzero(growth > 1), self._tried)
        for sky in skies[dearest(len(draws) * growth[skies], len(draws))].tolist():
            self._tried.append(sky)
            value, error = self._heavy.ln_bf(draws, table.row(sky), partial(table.beyond, sky))
            if (error := math.hypot(error, self._own_error)) <= self._allowed:
                self.found[sky] = Estimate(value, error)
