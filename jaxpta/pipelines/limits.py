"""An upper limit on the background's amplitude."""

import math

import numpy as np

from jaxpta.inference.correlation import correlation_evidence
from jaxpta.inference.diagnostics import chain_error
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood import Model
from jaxpta.pipelines.evidences import Sampled
from jaxpta.pipelines.search import Search
from jaxpta.priors import Fixed, LinearExp
from jaxpta.results.detection import AmplitudeLimit
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress
from jaxpta.spectra import PowerLaw

STAGE = "Upper limit"
_LEVEL, _EFFECTIVE_SIZE, _ERROR = 0.95, 1500, 0.05


def amplitude_limit(
    search: Search, rng: np.random.Generator, max_draws: int, progress: Progress
) -> tuple[AmplitudeLimit, list[str]]:
    """At 95%, under Hellings-Downs correlations and a prior that is uniform in the amplitude.

    With a free slope the limit would be set by the prior's flattest spectra, so that is 13/3 unless
    the search fixed another.
    """
    priors = search.model.priors
    amplitude, slope = priors["gw_log10_A"], priors["gw_gamma"]
    edges = amplitude.low, amplitude.high
    gamma = slope.value if isinstance(slope, Fixed) else 13 / 3
    edges = edges if np.isfinite(edges).all() else PowerLaw().priors["log10_A"]
    priors |= {"gw_log10_A": LinearExp(*edges), "gw_gamma": Fixed(gamma)}
    model = Model(search.array, [search.process], search.model.red_bins, priors)
    sampled = Sampled.of(model, rng, _EFFECTIVE_SIZE, max_draws, progress, STAGE)
    budget, cross = max_draws * sampled.convergence.passed, np.asarray(model.cross[0])
    hd = correlation_evidence(sampled.chains, Whitener(model), cross, rng, _ERROR, budget)
    posterior = Posterior(model.space.names, hd.draws, hd.log_weights)
    (top,) = posterior.quantiles("gw_log10_A", [_LEVEL])
    above = posterior.column("gw_log10_A") > top
    spread = chain_error(posterior.weights * (above - (1 - _LEVEL)))
    levels = np.clip([_LEVEL - spread, _LEVEL + spread], 0, 1)
    low, high = 10 ** np.array(posterior.quantiles("gw_log10_A", levels))
    problems = [f"{STAGE}: {problem}" for problem in sampled.problems]
    if not hd.passed and not problems:
        problems.append(f"{STAGE}: the weights of the Hellings-Downs model are not reliable.")
    by_prior = top > edges[1] - math.log10(2)
    return AmplitudeLimit(10**top, float(high - low) / 2, gamma, by_prior), problems
