"""Whether something other than a background explains the correlations, each as a Bayes factor."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxpta.data import CompressedArray, PulsarArray, compress
from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE, Chains
from jaxpta.inference.delays import SharedDelay
from jaxpta.inference.diagnostics import (
    Estimate,
    chain_error,
    is_reliable,
    log_mean,
    tail_error,
)
from jaxpta.inference.evidence import log_evidence
from jaxpta.inference.target import Target
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood import Model, Process
from jaxpta.pipelines import evidences
from jaxpta.pipelines.search import Search
from jaxpta.running import Progress, parallel_map

STAGE = "Other explanations"
# The wanted error of each ln BF. A decisive one may have this share of its size instead.
ERROR, _SHARE = 0.3, 0.1
_FIRST_DRAWS = 128
_MOST_ROUNDS = 4


class _Base(NamedTuple):
    """The evidence of a model without the delay, and its weighted (chain, draw) draws."""

    ln_evidence: Estimate
    draws: np.ndarray
    log_weights: np.ndarray


@dataclass
class _Checks:
    search: Search
    sampled: evidences.Sampled
    found: evidences.Evidences
    rng: np.random.Generator
    max_draws: int

    def _analysed(self, model: Model) -> tuple[evidences.Sampled, evidences.Evidences]:
        sampled = evidences.Sampled.of(model, self.rng, MIN_EFFECTIVE_SIZE, self.max_draws)
        rngs, budget = self.rng.spawn(2), self.max_draws * sampled.convergence.passed
        found = evidences.fast(
            sampled, Whitener(model), rngs, budget, only_to=ERROR / 2, sparing=False
        )
        if sampled.problems or found.problems:
            unknown = {key: Estimate(z.value, math.inf) for key, z in found.ln_evidence.items()}
            found = found._replace(ln_evidence=unknown)
        return sampled, found

    def _base(self, kind: str, model: Model | None = None) -> _Base:
        """Of the search's own model, or of that model on other data."""
        sampled, found = self.sampled, self.found
        if kind == "noise":
            chains, ln_z = sampled.quiet, found.ln_evidence[kind]
            if model is not None:
                chains = Chains(Target.noise_only(model), self.rng, like=chains).tune()
            passed = chains.converge(MIN_EFFECTIVE_SIZE, self.max_draws).passed
            if model is not None:
                ln_z = log_evidence(chains.target, chains.fitted(), self.rng, ERROR / 3)
            ln_z = ln_z if passed else Estimate(ln_z.value, math.inf)
            return _Base(ln_z, chains.values, np.zeros(chains.values.shape[:2]))
        if model is not None:
            sampled, found = self._analysed(model)
        if kind == "hd":
            return _Base(found.ln_evidence[kind], found.draws, found.log_weights)
        draws = sampled.chains.values
        return _Base(found.ln_evidence[kind], draws, np.zeros(draws.shape[:2]))

    def gain(self, delay: SharedDelay, array: CompressedArray, kind: str) -> Estimate:
        """ln BF of the model `kind` with the delay, against that model alone.

        It is the mean likelihood ratio over the latter's draws. A loud delay changes the pulsars'
        noise too much for that, so its mean is then taken off the data, which are sampled again.
        """
        first = base = self._base(kind)
        known, mixed = np.zeros(delay.shapes.shape[1]), math.isfinite(first.ln_evidence.error)
        offset = Estimate(0.0, 0.0 if mixed else math.inf)
        for _ in range(_MOST_ROUNDS):
            ratio, known, reliable = _mean_ratio(delay, kind, base, known)
            total = ratio.plus(offset)
            if reliable and ratio.error <= ERROR / 1.5:
                return total
            if not np.isfinite([*total, *known]).all():
                break
            cleaned = replace(array, data=array.data - delay.signal(known))
            base = self._base(kind, self.search.on(cleaned))
            # Each evidence is relative to white noise alone, for its own data.
            white = Estimate(float((array.data**2 - cleaned.data**2).sum() / 2), 0.0)
            offset = base.ln_evidence.minus(first.ln_evidence).plus(white)
        return total if reliable else Estimate(total.value, math.inf)

    def with_uncorrelated(self) -> Estimate:
        """ln BF of a second, uncorrelated process with the priors of the first."""
        search = self.search
        twin = Process("curn", search.process.bins, search.process.spectrum, "crn")
        own = {name: p for name, p in search.model.priors.items() if name.startswith("gw_")}
        priors = search.model.priors | {f"crn{name[2:]}": prior for name, prior in own.items()}
        model = Model(search.array, [search.process, twin], search.model.red_bins, priors)
        return self._analysed(model)[1].ln_evidence["hd"].minus(self.found.ln_evidence["hd"])


def _mean_ratio(
    delay: SharedDelay, kind: str, base: _Base, known: np.ndarray
) -> tuple[Estimate, np.ndarray, bool]:
    """ln of the mean likelihood ratio, the coefficients' mean, and whether the tail is light."""
    chains, length = base.log_weights.shape
    stride, rows = max(1, chains * length // _FIRST_DRAWS), {}
    while True:
        new = [(chain, at) for chain in range(chains) for at in range(0, length, stride)]
        new = [place for place in new if place not in rows]
        rows |= zip(
            new, parallel_map(lambda at: delay(base.draws[at], kind, known), new), strict=True
        )
        places = sorted(at for at in rows if at[1] % stride == 0)
        ratios, means = map(np.array, zip(*map(rows.__getitem__, places), strict=True))
        below = base.log_weights[:, ::stride]
        above = below + ratios.reshape(below.shape)
        (low, lower), (high, upper) = log_mean(below), log_mean(above)
        # Where the delay matters little, the base's own weights cancel, and so does their tail.
        excess = np.log(np.abs(upper - lower) + 1e-300)
        reliable = bool((upper - lower).var() < 1 or is_reliable(excess))
        error = math.hypot(chain_error(upper - lower), 0.0 if reliable else tail_error(above))
        hopeless = error > ERROR / 1.5 * math.sqrt(2 * stride)
        if stride > 1:
            # So few draws can miss a skewed tail: up to three in as many may exceed their largest.
            error = math.hypot(error, 3 * (upper - lower).max() / upper.size)
        if (reliable and error <= ERROR / 3) or stride == 1 or hopeless:
            return Estimate(high - low, error), upper.ravel() @ means / upper.size, reliable
        stride //= 2


def run_checks(
    search: Search,
    sampled: evidences.Sampled,
    found: evidences.Evidences,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress,
) -> tuple[dict[str, Estimate], list[str]]:
    """Each ln BF under its key in the summary, and those that miss their target error."""
    checks, array, model = (
        _Checks(search, sampled, found, rng, max_draws),
        search.array,
        search.model,
    )
    assert isinstance(array, CompressedArray)
    factors = {}
    loadings = {"monopole": np.ones((len(array), 1)), "dipole": array.positions}
    for done, (name, loading) in enumerate(loadings.items()):
        progress(STAGE, done / 5)
        delay = SharedDelay.power_law(model, array, loading)
        factors[f"hd_{name}"] = found.ln_bf_hd_noise.minus(checks.gain(delay, array, "noise"))
        factors[f"hd_plus_{name}"] = checks.gain(delay, array, "hd")
    progress(STAGE, 0.4)
    factors["hd_plus_curn"] = checks.with_uncorrelated()
    if isinstance(search.source, PulsarArray):
        progress(STAGE, 0.8)
        array = compress(search.source, array.bins, with_ephemeris=True)
        delay = SharedDelay.ephemeris(model, array)
        hd, curn = (checks.gain(delay, array, kind) for kind in ("hd", "curn"))
        factors["hd_plus_ephemeris"] = hd
        factors["hd_curn_with_ephemeris"] = found.ln_bf_hd_curn.plus(hd).minus(curn)
    progress(STAGE, 1.0)
    problems = [
        f"ln_bf_{name} is not reliable to {ERROR}: {factor}."
        for name, factor in factors.items()
        if not factor.error <= max(ERROR, _SHARE * abs(factor.value))
    ]
    return factors, problems
