"""From timing data to the 18 parameters: through the timing likelihood, or a free spectrum."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpta.astro import Physics, Prior, SpectrumPosterior, TimingData
from jaxpta.astro.prior import NAMES
from jaxpta.astro.spectrum import ScoredSpectrum
from jaxpta.data import AnyArray
from jaxpta.errors import InputError
from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE
from jaxpta.inference.diagnostics import Convergence, r_hat_and_size
from jaxpta.inference.ratios import Whitener
from jaxpta.pipelines import evidences
from jaxpta.pipelines.astro_posterior import EFFECTIVE_SIZE, Fitted
from jaxpta.pipelines.detection import detect
from jaxpta.pipelines.search import Search
from jaxpta.priors import Uniform
from jaxpta.results import Detection
from jaxpta.running import Progress
from jaxpta.spectra import YEAR


def restated(data: AnyArray | Detection, search: Mapping[str, Any]) -> tuple[AnyArray, dict]:
    """The array, and the options of a search. A stored result lends its bins and noise priors."""
    if not isinstance(data, Detection):
        return data, dict(search)
    own = {name: p for name, p in data.priors.items() if name not in data.common.values()}
    stored = {"common_bins": data.settings["common_bins"], "priors": own, "check_noise": False}
    stored["red_bins"] = data.settings["red_bins"]
    return data.array, stored | {key: v for key, v in search.items() if v is not None}


def free_spectrum(
    data: AnyArray | Detection,
    search: Mapping[str, Any],
    correlation: str,
    seed: int,
    progress: Progress,
) -> tuple[SpectrumPosterior, list[str]]:
    """That of a stored search or of a new one, and any reasons why it has not converged."""
    bins = search.get("common_bins")
    if not (isinstance(data, Detection) and data.spectrum == "free") or (bins or 0) > len(
        data.common
    ):
        array, options = restated(data, search)
        data = detect(array, 0, seed, spectrum="free", progress=progress, **options)
    names, posterior = list(data.common.values())[:bins], getattr(data, correlation)
    first, *others = {data.priors[name] for name in names}
    if others or not isinstance(first, Uniform):
        raise InputError(
            "A free spectrum can be fitted only if all its bins had one uniform prior."
        )
    frequencies = np.arange(1, len(names) + 1) / data.array.span
    points = np.array([posterior.column(name).ravel() for name in names])
    found = SpectrumPosterior.of(frequencies, points, posterior.weights.ravel(), first)
    return found, [f"The free spectrum: {problem}" for problem in data.problems]


def fit_timing(
    data: AnyArray | Detection,
    options: Mapping[str, Any],
    correlation: str,
    prior: Prior,
    physics: Physics,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress,
) -> tuple[TimingData, Fitted]:
    """Sample the parameters together with every pulsar's noise. ln Z is against noise alone."""
    array, options = restated(data, options)
    spectrum = ScoredSpectrum(tuple(map(tuple, np.array(prior).tolist())), physics)
    search = Search.of(array, progress, spectrum=spectrum, **options)
    model, correlated = search.model, correlation == "hd"
    size = MIN_EFFECTIVE_SIZE if correlated else EFFECTIVE_SIZE
    sampled = evidences.Sampled.of(model, rng, size, max_draws, progress)
    chains, budget = sampled.chains, max_draws * sampled.convergence.passed
    found = evidences.fast(sampled, Whitener(model), rng.spawn(2), budget, progress)
    draws, ln_evidence = chains.values, found.ln_bf_curn_noise
    if correlated:
        found = evidences.with_own_chains(found, chains, rng, EFFECTIVE_SIZE, budget, progress)
        draws, ln_evidence = found.draws, found.ln_bf_hd_noise
    scores, problems = draws[..., -len(NAMES) :], sampled.problems + found.problems
    r_hat, sizes = r_hat_and_size(scores[..., prior.high > prior.low])
    # With the noise marginalised the likelihood has no closed form, so there is no maximum to find.
    variances = np.log(np.concatenate(evidences.common_variances(model, draws)) + 1e-100)
    typical = (((variances - np.median(variances, 0)) / variances.std(0)) ** 2).sum(1).argmin()
    diagnostics = {"sampler": "nuts within gibbs", "pulsars": len(search.array)}
    diagnostics |= {
        f"ln_bf_hd_curn{k}": v for k, v in zip(("", "_error"), found.ln_bf_hd_curn, strict=True)
    }
    diagnostics["white_noise"] = "fitted" if search.fitted_noise else "given"
    span, bins = search.array.span, np.arange(1, model.common_bins + 1)
    return TimingData(bins / span, span / YEAR), Fitted(
        scores,
        np.concatenate(scores)[typical],
        ln_evidence,
        Convergence(r_hat, sizes, not problems),
        diagnostics,
        problems,
    )
