"""From timing data to the 18 parameters: through the timing likelihood, or a free spectrum."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpta.astro import Physics, Prior, SpectrumPosterior, TimingData
from jaxpta.astro.prior import NAMES
from jaxpta.astro.spectrum import ScoredSpectrum
from jaxpta.data import AnyArray
from jaxpta.data.model_file import read_model
from jaxpta.data.processes import MAX_BINS
from jaxpta.errors import InputError, require_count
from jaxpta.inference.chains import MIN_EFFECTIVE_SIZE
from jaxpta.inference.diagnostics import Convergence, r_hat_and_size
from jaxpta.inference.whitening import Whitener
from jaxpta.pipelines import evidences
from jaxpta.pipelines.astro_posterior import EFFECTIVE_SIZE, Fitted
from jaxpta.pipelines.detection import detect
from jaxpta.pipelines.search import Search, overruled
from jaxpta.priors import Uniform
from jaxpta.results import Detection
from jaxpta.running import Progress
from jaxpta.spectra import YEAR


def restated(data: AnyArray | Detection, search: Mapping[str, Any]) -> tuple[AnyArray, dict]:
    """The array, and the options of a search. A stored result lends the bins and noise priors that
    neither they nor their model file set."""
    options = {name: value for name, value in search.items() if value is not None}
    if not isinstance(data, Detection):
        return data, options
    file = read_model(options.get("model", {}))
    own = {name: p for name, p in data.priors.items() if name not in data.common.values()}
    file = file._replace(
        common={"bins": data.settings["common_bins"], **file.common},
        priors=overruled(own, file.priors),
    )
    stored = {"red_bins": data.settings["red_bins"], "check_noise": False}
    return data.array, stored | options | {"model": file}


def free_spectrum(
    data: AnyArray | Detection,
    search: Mapping[str, Any],
    correlation: str,
    seed: int,
    max_draws: int,
    progress: Progress,
) -> tuple[SpectrumPosterior, Detection]:
    """That of a stored search, if the options ask for nothing else, or of a new one."""
    if (bins := search.get("common_bins")) is not None:
        require_count("common_bins", bins, 1, MAX_BINS)
    stored = len(data.common) if isinstance(data, Detection) and data.spectrum == "free" else 0
    if search.keys() - {"common_bins"} or stored < (bins or 1):
        array, options = restated(data, search)
        options |= {"spectrum": "free", "max_draws": max_draws, "progress": progress}
        fitted = getattr(data, "fitted_noise", {})
        data = detect(array, 0, seed, **options)
        data = replace(data, fitted_noise=data.fitted_noise or fitted)
    assert isinstance(data, Detection)
    names, posterior = list(data.common.values())[:bins], getattr(data, correlation)
    first, *others = {data.priors[name] for name in names}
    if others or not isinstance(first, Uniform):
        raise InputError(
            "A free spectrum can be fitted only if all its bins had one uniform prior."
        )
    frequencies = np.arange(1, len(names) + 1) / data.array.span
    points = np.array([posterior.column(name).ravel() for name in names])
    found = SpectrumPosterior.of(frequencies, points, posterior.weights.ravel(), first)
    return found, data


def white_noise(source: Any) -> dict[str, str]:
    """What a fit's diagnostics say if the white noise of its search or detection was fitted."""
    return {"white_noise": "fitted"} if getattr(source, "fitted_noise", None) else {}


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
    if correlated and budget:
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
    diagnostics |= white_noise(search) | white_noise(data)
    diagnostics["divergences"] = found.diagnostics.get("hd_divergences", chains.divergences)
    span, bins = search.array.span, np.arange(1, model.common_bins + 1)
    return TimingData(bins / span, span / YEAR), Fitted(
        scores,
        np.concatenate(scores)[typical],
        ln_evidence,
        Convergence(r_hat, sizes, not problems),
        diagnostics,
        problems,
    )
