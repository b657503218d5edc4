"""`detect`: from an array to Bayes factors, a posterior and a null distribution."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.data import AnyArray, BinnedArray
from jaxpta.data.model_file import ModelFile, ModelSource
from jaxpta.errors import InputError, announced, require_count, require_seed
from jaxpta.files import PathLike, require_writable
from jaxpta.inference.whitening import Whitener
from jaxpta.likelihood import Model
from jaxpta.pipelines import evidences
from jaxpta.pipelines.checks import run_checks
from jaxpta.pipelines.limits import amplitude_limit
from jaxpta.pipelines.search import Search
from jaxpta.priors import Fixed
from jaxpta.results import Detection
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, silent
from jaxpta.significance.families import Family, random_keys
from jaxpta.significance.optimal import noise_marginalised
from jaxpta.significance.sweep import sweep
from jaxpta.simulate import Simulation
from jaxpta.spectra import PowerLaw, Spectrum

MAX_SCRAMBLES = 10_000_000
MAX_DRAWS = 10_000
METHODS = ("fast", "tempering")
# The wanted effective draws of each common parameter of a power law. Other spectra get half.
_EFFECTIVE_SIZE = 1000
# Below this ln BF against noise alone, the amplitude gets an upper limit.
_DETECTED = 3.0
# Tempering has one cold chain, and keeps every step.
_STEPS_PER_DRAW = 10


def detect(
    array: AnyArray | Simulation,
    scrambles: int = 1000,
    seed: int = 0,
    *,
    method: str = "fast",
    common_bins: int | None = None,
    red_bins: int | None = None,
    gamma: float | str | None = None,
    spectrum: str | Spectrum | None = None,
    priors: Mapping[str, Any] | None = None,
    model: ModelSource | ModelFile | None = None,
    checks: bool = False,
    upper_limit: bool | None = None,
    max_draws: int = MAX_DRAWS,
    check_noise: bool = True,
    fit_missing_noise: bool = True,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
) -> Detection:
    """Search `array` for a background with Hellings-Downs correlations.

    Its `spectrum` is "power-law", "broken", "free" or one of your own, `gamma` fixes its slope, and
    `priors` is as for `Model`. `model` is a TOML file that sets these and the pulsars' noise.
    `checks` adds Bayes factors for clock, ephemeris and uncorrelated noise. The `upper_limit` is
    worked out if asked for, or if nothing is detected.

    The same `seed` gives the same result. Each chain runs until the result has converged, or has
    `max_draws` draws; an unconverged result says so and raises a warning. Unless `check_noise` is
    off, white-noise values that do not fit their TOAs are refused. Data with none get their best
    fit, unless `fit_missing_noise` is off.

    With the `method` "tempering", the evidences and the Hellings-Downs posterior come from parallel
    tempering, which is far slower. It saves its state in the folder `checkpoint`, to resume from.
    """
    start = time.perf_counter()
    require_count("scrambles", scrambles, 0, MAX_SCRAMBLES)
    require_count("max_draws", max_draws, 25, 1_000_000)
    require_seed(seed)
    if method not in METHODS:
        raise InputError(f"method must be one of {', '.join(METHODS)}; not {method!r}.")
    folder = None if checkpoint is None else Path(checkpoint).expanduser()
    if folder:
        if method != "tempering":
            raise InputError("Only method='tempering' keeps a checkpoint.")
        require_writable(evidences.checkpoints_in(folder), overwrite=True)
    array, injection = array if isinstance(array, Simulation) else (array, {})
    search = Search.of(
        array,
        progress,
        model=model,
        common_bins=common_bins,
        red_bins=red_bins,
        spectrum=spectrum,
        gamma=gamma,
        priors=priors,
        check_noise=check_noise,
        fit_missing_noise=fit_missing_noise,
    )
    small, analysed = search.array, search.model
    power_law = isinstance(search.process.spectrum, PowerLaw)
    has_amplitude = power_law and not isinstance(analysed.priors["gw_log10_A"], Fixed)
    if (checks or upper_limit) and not has_amplitude:
        raise InputError("checks and upper_limit need a power law whose amplitude is free.")
    if checks and isinstance(small, BinnedArray):
        raise InputError("checks need TOAs or a compressed array, not evenly sampled data.")

    # Separate streams, so that the scrambled skies depend on the seed alone.
    streams = np.random.default_rng(seed).spawn(7)
    sampling, integrating, weighting, scrambling, sweeping, checking, limiting = streams
    size = _EFFECTIVE_SIZE if power_law else _EFFECTIVE_SIZE // 2
    sampled = evidences.Sampled.of(analysed, sampling, size, max_draws, progress)
    chains, convergence, problems = sampled.chains, sampled.convergence, sampled.problems
    whiten = Whitener(analysed)
    # Chains that have not mixed spoil all that follows, so no more time is spent on them.
    budget = max_draws if convergence.passed else 0
    if method == "tempering" and budget:
        found = evidences.tempered(sampled, integrating, _STEPS_PER_DRAW * budget, folder, progress)
    else:
        found = evidences.fast(sampled, whiten, (integrating, weighting), budget, progress)
        method = "fast"
    if budget and not power_law and method == "fast":
        found = evidences.with_own_chains(found, chains, weighting, size, budget, progress)
    snr_draws, snr, correlations = noise_marginalised(whiten, small.positions, chains.values)
    skies = Family.of(analysed, small.positions, "scrambles"), random_keys(scrambling, scrambles)
    table, order = sweep(chains, whiten, *skies, found.ln_bf_hd_curn, sweeping, budget, progress)

    problems += found.problems
    if not table.passed.all():
        problems.append(f"{(~table.passed).sum():,} scrambles miss their target error.")
    factors, limit = {}, None
    if checks and budget:
        factors, failed = run_checks(search, sampled, found, checking, budget, progress)
        problems += failed
    quiet = max(found.ln_bf_curn_noise.value, found.ln_bf_hd_noise.value) < _DETECTED
    if budget and has_amplitude and (quiet if upper_limit is None else upper_limit):
        limit, failed = amplitude_limit(search, limiting, budget, progress)
        problems += failed

    draws = {
        "curn": (chains.values, np.zeros(chains.values.shape[:2])),
        "hd": (found.draws, found.log_weights),
    }
    curn, hd = (Posterior(analysed.names, analysed.space.restrict(d), w) for d, w in draws.values())
    bands = {} if power_law else {name: _bands(analysed, *part) for name, part in draws.items()}
    settings = {"scrambles": int(scrambles), "seed": int(seed), "max_draws": int(max_draws)}
    return Detection(
        array=small,
        settings=search.settings | settings | {"method": method},
        priors=analysed.priors,
        ln_evidence=found.ln_evidence,
        ln_bf_hd_curn=found.ln_bf_hd_curn,
        ln_bf_curn_noise=found.ln_bf_curn_noise,
        os_snr=snr,
        os_snr_draws=snr_draws,
        correlations=correlations,
        curn=curn,
        hd=hd,
        scrambles=table,
        draw_order=order,
        convergence=convergence,
        diagnostics={
            "chains": len(curn.draws),
            "draws_per_chain": len(chains),
            "largest_r_hat": float(convergence.r_hat.max()),
            "smallest_effective_size": float(convergence.effective_size.min()),
            **found.diagnostics,
            "largest_scramble_error": float(table.error.max(initial=0.0)),
            "bridged_scrambles": int((table.draws == 0).sum()),
        },
        problems=announced(problems),
        injection={name: float(value) for name, value in injection.items()},
        versions=package_versions(),
        seconds=time.perf_counter() - start,
        checks=factors,
        upper_limit=limit,
        bands=bands,
        fitted_noise=search.fitted_noise,
        own_spectrum=search.process.spectrum if search.settings["spectrum"] == "own" else None,
    )


def _bands(model: Model, draws: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
    """The median, 5% and 95% of each common bin's variance."""
    variances = evidences.common_variances(model, draws)
    names = tuple(map(str, range(model.common_bins)))
    return np.array(list(map(Posterior(names, variances, log_weights).interval, names))).T
