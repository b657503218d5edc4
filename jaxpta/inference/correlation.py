"""The Bayes factor of a correlation pattern against none, from draws of the uncorrelated model.

It is the mean likelihood ratio over those draws. Where that mean is unreliable, as with a loud
signal, the models `I + lambda G` bridge the gap: each rung is sampled, and reweighted half a step
up and half a step down.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE, Chains
from jaxpta.inference.diagnostics import (
    Estimate,
    chain_error,
    log_mean,
    pareto_k,
    smoothed,
    tail_error,
)
from jaxpta.inference.ratios import PROBES, Ratios
from jaxpta.inference.target import Target
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood.modes import Template
from jaxpta.running import Progress, silent

# Reweighting goes on while it needs at most this many times the draws it has. A bridge costs more.
_MOST_GROWTH = 4.0
_MOST_STEPS = 32
# Half a step of a bridge has log-weights that scatter by about this, judged from so many draws.
_SCATTER, _PILOTS = 1.0, 64
# When sparing, a rung starts with this many draws of each chain. Log-weights that scatter by more
# than `_WIDE` then go straight to a bridge: so few draws may miss the mode that holds their mean.
_FEWEST, _WIDE = 80, 1.8


class CorrelationEvidence(NamedTuple):
    """ln BF, and the correlated model's posterior as weighted draws (chain, draw, parameter).

    `steps` is the number of steps of the bridge, or 0. `pareto_k` and `log_weight_sd` describe the
    direct weights, whichever method gave the result.
    """

    ln_bf: Estimate
    draws: np.ndarray
    log_weights: np.ndarray
    steps: int
    pareto_k: float
    log_weight_sd: float
    passed: bool


class _Rung:
    """Chains at one strength of the cross terms, with their log-weights to two other strengths.

    A `sparing` rung starts with every few draws, and takes the others as they are needed.
    """

    def __init__(
        self, chains: Chains, ratios: Ratios, cross: np.ndarray, strengths: tuple, sparing: bool
    ):
        self.chains, self.ratios, self.cross, self.sparing = chains, ratios, cross, sparing
        self.strengths = strengths  # below, own, above
        self.take_every(max(1, len(chains) // _FEWEST) if sparing else 1)

    def take_every(self, stride: int) -> None:
        self.stride, self.log_weights = stride, np.empty((2, len(self.chains.values), 0))
        self.update()

    @property
    def draws(self) -> np.ndarray:
        return self.chains.values[:, :: self.stride]

    def update(self) -> None:
        draws = self.draws[:, self.log_weights.shape[-1] :]
        distinct = sorted(set(self.strengths) - {0.0})
        values = self.ratios(draws, Template(np.multiply.outer(distinct, self.cross)))
        ratio = dict(zip(distinct, np.moveaxis(values, -1, 0), strict=True))
        below, own, above = (ratio.get(at, np.zeros(draws.shape[:2])) for at in self.strengths)
        self.log_weights = np.concatenate([self.log_weights, [below - own, above - own]], axis=-1)
        (down, lower), (up, upper) = map(log_mean, self.log_weights)
        tails = list(map(tail_error, self.log_weights))
        self.estimate = Estimate(up - down, math.hypot(chain_error(upper - lower), *tails))
        self.reliable = not any(tails)


def correlation_evidence(
    chains: Chains,
    whiten: Whitener,
    cross: np.ndarray,
    rng: np.random.Generator,
    error: float,
    max_draws: int,
    progress: Progress = silent,
    stage: str = "Bayes factor",
    sparing: bool = False,
) -> CorrelationEvidence:
    """ln BF of the off-diagonal correlations `cross`, refined until its error is `error`.

    `chains` sample the uncorrelated model, and are extended as needed, up to `max_draws` each.
    If that is 0, nothing more is sampled. If `sparing`, a part of their draws may be enough.
    """
    progress(stage, 0.0)
    probes = rng.choice(np.concatenate(chains.values), PROBES)
    ratios = Ratios.calibrate(whiten, probes, Template(np.array([cross] * PROBES)))
    direct = _Rung(chains, ratios, cross, (0.0, 0.0, 1.0), sparing)
    budget = min(max_draws, int(_MOST_GROWTH * len(chains)))
    rungs, steps, estimate, passed = [direct], 0, direct.estimate, False
    if not (sparing and direct.log_weights[1].std() > _WIDE):
        estimate, passed = _refine(rungs, error, budget, progress, stage, hopeless_ends=True)
    spread = float(direct.log_weights[1].std())
    if not passed and max_draws and math.isfinite(spread):
        scatter = _SCATTER
        while True:
            rungs, mixed = _ladder(direct, scatter, rng, max_draws, progress, stage)
            steps = len(rungs) - 1
            estimate, passed = _refine(rungs, error, max_draws, progress, stage)
            passed &= mixed
            if (
                passed
                or all(rung.reliable for rung in rungs)
                or not mixed
                or 2 * steps > _MOST_STEPS
            ):
                break
            scatter = min(scatter, max(rung.log_weights[1].std() for rung in rungs)) / 2
    progress(stage, 1.0)
    top, k = rungs[-1], pareto_k(direct.log_weights[1])
    weights = smoothed(top.log_weights[1])
    return CorrelationEvidence(estimate, top.draws, weights, steps, k, spread, passed)


def _ladder(
    direct: _Rung,
    scatter: float,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress,
    stage: str,
) -> tuple[list[_Rung], bool]:
    """Rungs from strength 0 to 1. Each sets the next: a loud signal needs short steps at first."""
    chains, below, own, mixed = direct.chains, 0.0, 0.0, True
    rungs: list[_Rung] = []
    while True:
        progress(stage, 0.7 * below)
        if own:
            target = Target.correlated(chains.target.model, own * direct.cross)
            chains = Chains(target, rng, like=chains).tune()
            mixed &= chains.converge(MIN_EFFECTIVE_SIZE, max_draws).passed
        draws, left = np.concatenate(chains.values), 1
        if own < 1 and len(rungs) + 1 < _MOST_STEPS:
            left = _steps_left(direct, rng.choice(draws, _PILOTS), own, scatter)
        following = 1 - (1 - own) * (1 - 1 / left)
        above = (own + following) / 2
        # The determinant's approximation is checked again where this rung's draws lie.
        skies = Template(np.array([above * direct.cross] * PROBES))
        ratios = Ratios.calibrate(direct.ratios.whiten, rng.choice(draws, PROBES), skies)
        rungs.append(_Rung(chains, ratios, direct.cross, (below, own, above), direct.sparing))
        if own == 1:
            return rungs, mixed
        below, own = above, following


def _steps_left(direct: _Rung, draws: np.ndarray, own: float, scatter: float) -> int:
    """Into how many steps to cut the way from `own` to 1, for the first to have this `scatter`."""

    def at(strength: float) -> np.ndarray:
        return direct.ratios(draws, Template(strength * direct.cross[None]))

    steps, start = 1, at(own) if own else 0.0
    while steps < _MOST_STEPS**2:
        excess = (at(own + (1 - own) / steps / 2) - start).std() / scatter
        if not excess > 1.1:
            break
        steps = math.ceil(steps * excess)
    return steps


def _refine(
    rungs: list[_Rung],
    error: float,
    max_draws: int,
    progress: Progress,
    stage: str,
    hopeless_ends: bool = False,
) -> tuple[Estimate, bool]:
    """Add draws where they help most, until the sum over the rungs has the wanted error."""
    while True:
        variance = sum(rung.estimate.error**2 + rung.ratios.error**2 for rung in rungs)
        estimate = Estimate(sum(rung.estimate.value for rung in rungs), math.sqrt(variance))
        # A bridge with heavy tails needs more rungs, not more draws.
        curable = hopeless_ends or all(rung.reliable or rung.stride > 2 for rung in rungs)
        if not (estimate.error > error and curable):
            return estimate, estimate.error <= error
        rung = max(rungs, key=lambda rung: rung.estimate.error**2 / len(rung.chains))
        if rung.stride > 1:
            rung.take_every(max(1, rung.stride // 3))
            continue
        length, growth = len(rung.chains), variance / error**2
        if length >= max_draws or (hopeless_ends and growth * length > max_draws):
            return estimate, False
        progress(stage, 0.7 + 0.3 / growth)
        # An error that comes from one large weight falls as fast as 1 / length.
        more = int(length * np.clip(math.sqrt(growth) - 1, 0.1, 1))
        rung.chains.extend(min(max_draws - length, more))
        rung.update()
