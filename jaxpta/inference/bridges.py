"""Models that lead from the uncorrelated one to one with cross terms.

Each rung is sampled, and reweighted half a step up and half a step down. The rungs are tilted forms
of the uncorrelated model or, where no tilt fits, have the correlations `I + lambda G`.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from jaxpta.inference.chains import CHAINS, MIN_EFFECTIVE_SIZE, Chains
from jaxpta.inference.diagnostics import Estimate, chain_error, log_mean, tail_error
from jaxpta.inference.ratios import PROBES, Ratios
from jaxpta.inference.target import Target
from jaxpta.inference.tilt import WORST_FIT, Draws, Tilt
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template

# A tilt is fitted to at least so many draws.
_FITTED_DRAWS = 400
# A tilted rung may take this many times the draws of the uncorrelated chains to mix.
_SLOWEST = 4
_MOST_STEPS = 32
# Half a step of a bridge has log-weights that scatter by about this, judged from so many draws.
_SCATTER, _PILOTS = 1.0, 64
# When sparing, a rung starts with this many draws of each chain.
_FEWEST = 80


class Rung:
    """Chains, and their log-weights half a step down and half a step up, which `weigh` gives.

    `error` is that of those. A `sparing` rung starts with every few draws, and takes the others as
    they are needed.
    """

    def __init__(self, chains: Chains, weigh: Callable[[Draws], Any], error: float, sparing: bool):
        self.chains, self._weigh, self.error = chains, weigh, error
        self.take_every(max(1, len(chains) // _FEWEST) if sparing else 1)

    def take_every(self, stride: int) -> None:
        self.stride, self.log_weights = stride, np.empty((2, len(self.chains.values), 0))
        self.update()

    @property
    def draws(self) -> np.ndarray:
        return self.chains.values[:, :: self.stride]

    def update(self) -> None:
        new = self._weigh(self.draws[:, self.log_weights.shape[-1] :])
        self.log_weights = np.concatenate([self.log_weights, new], axis=-1)
        (down, lower), (up, upper) = map(log_mean, self.log_weights)
        tails = list(map(tail_error, self.log_weights))
        self.estimate = Estimate(up - down, math.hypot(chain_error(upper - lower), *tails))
        self.reliable = not any(tails)


class Bridge:
    """Builds rungs, from the chains of the uncorrelated model to the model with `cross`."""

    def __init__(
        self,
        chains: Chains,
        whiten: Whitener,
        cross: np.ndarray,
        rng: np.random.Generator,
        max_draws: int,
        sparing: bool,
    ):
        self._model, self._cross, self._rng = chains.target.model, cross, rng
        self._max_draws, self._sparing = max_draws, sparing
        ratios = self._calibrated(whiten, chains, 1.0)
        self.direct = self._at_strengths(chains, ratios, (0.0, 0.0, 1.0))
        self.mixed = True
        # For the rungs' own draws, which would crowd those of the sweep out of memory.
        self._forgetful = ratios._replace(whiten=Whitener(self._model, room=0))

    def _calibrated(self, whiten: Whitener, chains: Chains, strength: float) -> Ratios:
        """The determinant's approximation is checked where each rung's draws lie."""
        probes = self._rng.choice(np.concatenate(chains.values), PROBES)
        skies = Template(np.array([strength * self._cross] * PROBES))
        return Ratios.calibrate(whiten, probes, skies)

    def _ratio(self, ratios: Ratios, draws: Draws, strength: float = 1.0) -> np.ndarray:
        return ratios(draws, Template(strength * self._cross[None]))[..., 0]

    def _tilted_chains(self, tilt: Tilt, like: Chains) -> Chains | None:
        """None if they mix far more slowly than the first did: a tilt can add a false mode."""
        chains = Chains(Target.uncorrelated(self._model, tilt), self._rng, like=like)
        chains.rival = like.rival
        most = min(self._max_draws, _SLOWEST * len(self.direct.chains))
        return chains if chains.tune(brief=True).converge(MIN_EFFECTIVE_SIZE, most).passed else None

    def _at_strengths(self, chains: Chains, ratios: Ratios, strengths: tuple) -> Rung:
        def weigh(draws: Draws) -> list[np.ndarray]:
            distinct = sorted(set(strengths) - {0.0})
            values = ratios(draws, Template(np.multiply.outer(distinct, self._cross)))
            ratio = dict(zip(distinct, np.moveaxis(values, -1, 0), strict=True))
            below, own, above = (ratio.get(at, np.zeros(draws.shape[:2])) for at in strengths)
            return [below - own, above - own]

        return Rung(chains, weigh, ratios.error, self._sparing)

    def _at_tilts(self, chains: Chains, below: Tilt, own: Tilt, above: Tilt | Ratios) -> Rung:
        """With `Ratios` above it, the rung is reweighted to the true model."""
        model, error, sparing = self._model, 0.0, False
        if isinstance(above, Ratios):
            upper, error, sparing = partial(self._ratio, above), above.error, self._sparing
        else:
            upper = partial(above.total, model)

        def weigh(draws: Draws) -> list[np.ndarray]:
            here = own.total(model, draws)
            return [below.total(model, draws) - here, upper(draws) - here]

        return Rung(chains, weigh, error, sparing)

    def _tilted(self, advance: Callable[[float], None]) -> list[Rung] | None:
        """Rungs that need no cross terms but to fit the next tilt; None if they fail."""
        chains = self.direct.chains
        rungs: list[Rung] = []
        draws, ratios = np.concatenate(self.direct.draws), self.direct.log_weights[1].ravel()
        below = own = Tilt.level(self._model, draws)
        while len(rungs) < _MOST_STEPS and np.isfinite(ratios).all():
            fit, misfit = own.fitted(self._model, draws, ratios)
            if not misfit < WORST_FIT:
                break
            gap = (fit.total(self._model, draws) - own.total(self._model, draws)).std()
            following = own.towards(fit, 1 / max(1, round(gap / 2 / _SCATTER)))
            advance(len(rungs) / (len(rungs) + 1 + gap / 2 / _SCATTER))
            rungs.append(self._at_tilts(chains, below, own, above := own.towards(following, 0.5)))
            if (sampled := self._tilted_chains(following, chains)) is None:
                break
            chains, below, own = sampled, above, following
            pilots = self._rng.choice(np.concatenate(chains.values), _PILOTS)
            left = self._ratio(self._forgetful, pilots) - own.total(self._model, pilots)
            if left.std() < _SCATTER:
                checked = self._calibrated(self._forgetful.whiten, chains, 1.0)
                return [*rungs, self._at_tilts(chains, below, own, checked)]
            count = max(_FITTED_DRAWS, 2 * len(own.coefficients))
            draws = np.concatenate(chains.values[:, :: max(1, CHAINS * len(chains) // count)])
            ratios = self._ratio(self._forgetful, draws)
        return None

    def _scaled(self, scatter: float, advance: Callable[[float], None]) -> list[Rung]:
        """Rungs from strength 0 to 1. Each sets the next: a loud signal starts slowly."""
        chains, below, own = self.direct.chains, 0.0, 0.0
        rungs: list[Rung] = []
        while True:
            advance(below)
            if own:
                target = Target.correlated(self._model, own * self._cross)
                chains = Chains(target, self._rng, like=chains).tune()
                self.mixed &= chains.converge(MIN_EFFECTIVE_SIZE, self._max_draws).passed
            left = 1
            if own < 1 and len(rungs) + 1 < _MOST_STEPS:
                pilots = self._rng.choice(np.concatenate(chains.values), _PILOTS)
                left = _steps_left(partial(self._ratio, self._forgetful, pilots), own, scatter)
            following = 1 - (1 - own) * (1 - 1 / left)
            above = (own + following) / 2
            ratios = self._calibrated(self._forgetful.whiten, chains, above)
            rungs.append(self._at_strengths(chains, ratios, (below, own, above)))
            if own == 1:
                return rungs
            below, own = above, following

    def attempts(self, advance: Callable[[float], None]) -> Iterator[list[Rung]]:
        """The cheapest first. Ask for another only if the last had heavy tails."""
        if self.direct.chains.target.walks and (rungs := self._tilted(advance)):
            yield rungs
        scatter = _SCATTER
        while True:
            yield (rungs := self._scaled(scatter, advance))
            if not self.mixed or 2 * (len(rungs) - 1) > _MOST_STEPS:
                return
            scatter = min(scatter, max(rung.log_weights[1].std() for rung in rungs)) / 2


def _steps_left(at: Callable[[float], np.ndarray], own: float, scatter: float) -> int:
    """Into how many steps to cut the way from `own` to 1, for the first to have this `scatter`."""
    steps, start = 1, at(own) if own else 0.0
    while steps < _MOST_STEPS**2:
        excess = (at(own + (1 - own) / steps / 2) - start).std() / scatter
        if not excess > 1.1:
            break
        steps = math.ceil(steps * excess)
    return steps
