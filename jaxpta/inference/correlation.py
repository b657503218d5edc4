"""The Bayes factor of a correlation pattern against none, from draws of the uncorrelated model.

It is the mean likelihood ratio over those draws. Where that mean is unreliable, as with a loud
signal, other models bridge the gap.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxpta.inference.bridges import Bridge, Rung
from jaxpta.inference.chains import Chains
from jaxpta.inference.diagnostics import (
    Estimate,
    pareto_k,
    smoothed,
)
from jaxpta.inference.whitening import Whitener
from jaxpta.running import Progress, silent

# Reweighting goes on while it needs at most this many times the draws it has. A bridge costs more.
_MOST_GROWTH, _MOST_GROWTH_BEFORE_TILTS = 4.0, 2.5
# When sparing, log-weights that scatter by more than this go straight to a bridge: so few draws may
# miss the mode that holds their mean.
_WIDE = 1.8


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
    bridge = Bridge(chains, whiten, cross, rng, max_draws, sparing)
    direct, walks = bridge.direct, chains.target.walks
    budget = int((_MOST_GROWTH_BEFORE_TILTS if walks else _MOST_GROWTH) * len(chains))
    rungs, estimate, passed = [direct], direct.estimate, False
    if not (sparing and direct.log_weights[1].std() > _WIDE):
        budget = min(max_draws, budget)
        estimate, passed = _refine(rungs, error, budget, progress, stage, hopeless_ends=True)
    spread = float(direct.log_weights[1].std())
    if not passed and max_draws and math.isfinite(spread):
        for rungs in bridge.attempts(lambda done: progress(stage, 0.7 * done)):
            estimate, passed = _refine(rungs, error, max_draws, progress, stage)
            passed &= bridge.mixed
            if passed or all(rung.reliable for rung in rungs):
                break
    progress(stage, 1.0)
    top, k = rungs[-1], pareto_k(direct.log_weights[1])
    weights = smoothed(top.log_weights[1])
    return CorrelationEvidence(estimate, top.draws, weights, len(rungs) - 1, k, spread, passed)


def _refine(
    rungs: list[Rung],
    error: float,
    max_draws: int,
    progress: Progress,
    stage: str,
    hopeless_ends: bool = False,
) -> tuple[Estimate, bool]:
    """Add draws where they help most, until the sum over the rungs has the wanted error."""
    while True:
        variance = sum(rung.estimate.error**2 + rung.error**2 for rung in rungs)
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
