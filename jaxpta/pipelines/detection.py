"""`detect`: from an array to Bayes factors, a posterior and a null distribution."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, Prepared, prepare
from jaxpta.errors import InputError, announced, require_count, require_seed
from jaxpta.files import PathLike, require_writable
from jaxpta.inference.ratios import Whitener
from jaxpta.likelihood import Model, Process
from jaxpta.pipelines import evidences
from jaxpta.results import Detection
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, silent
from jaxpta.significance.families import Family, random_keys
from jaxpta.significance.optimal import noise_marginalised
from jaxpta.significance.sweep import sweep
from jaxpta.simulate import Simulation
from jaxpta.spectra import LOG10_PSD_RANGE, PowerLaw

MAX_SCRAMBLES = 10_000_000
MAX_DRAWS = 10_000
METHODS = ("fast", "tempering")
# The wanted effective draws of each common parameter.
_EFFECTIVE_SIZE = 1000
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
    gamma: float | None = None,
    priors: Mapping[str, Any] | None = None,
    max_draws: int = MAX_DRAWS,
    check_noise: bool = True,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
) -> Detection:
    """Search `array` for a power-law background with Hellings-Downs correlations.

    `gamma` fixes its slope, and `priors` is as for `Model`. The same `seed` gives the same result.
    Each chain runs until the result has converged, or has `max_draws` draws; an unconverged result
    says so and raises a warning. Unless `check_noise` is off, white-noise values that do not fit
    their TOAs are refused.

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
    if gamma is not None and "gw_gamma" in (priors or {}):
        raise InputError("gamma is fixed, and also has a prior under 'gw_gamma'. Give only one.")
    if gamma is not None and not -10 <= gamma <= 15:
        raise InputError(f"gamma must be from -10 to 15, not {gamma}.")
    array, injection = array if isinstance(array, Simulation) else (array, {})
    small, red_bins, (common_bins,) = prepare(
        array, red_bins, {"common_bins": common_bins}, progress
    )
    _require_usable(small, check_noise)
    model = Model(small, [Process("hd", common_bins, PowerLaw(gamma))], red_bins, priors)
    if check_noise and isinstance(small, BinnedArray):
        _require_room_for_white_noise(small, model)
    if not model.names:
        raise InputError("Every parameter is fixed, so there is nothing to sample.")

    # Separate streams, so that the scrambled skies depend on the seed alone.
    sampling, integrating, weighting, scrambling, sweeping = np.random.default_rng(seed).spawn(5)
    sampled = evidences.Sampled.of(model, sampling, _EFFECTIVE_SIZE, max_draws, progress)
    chains, convergence, problems = sampled.chains, sampled.convergence, sampled.problems
    whiten = Whitener(model)
    # Chains that have not mixed spoil all that follows, so no more time is spent on them.
    budget = max_draws if convergence.passed else 0
    if method == "tempering" and budget:
        found = evidences.tempered(sampled, integrating, _STEPS_PER_DRAW * budget, folder, progress)
    else:
        found = evidences.fast(sampled, whiten, (integrating, weighting), budget, progress)
        method = "fast"
    snr_draws, snr, correlations = noise_marginalised(whiten, small.positions, chains.values)
    skies = Family.of(model, small.positions, "scrambles"), random_keys(scrambling, scrambles)
    table, order = sweep(chains, whiten, *skies, found.ln_bf_hd_curn, sweeping, budget, progress)

    problems += found.problems
    if not table.passed.all():
        problems.append(f"{(~table.passed).sum():,} scrambles miss their target error.")
    curn = model.space.restrict(chains.values)
    settings = {"common_bins": common_bins, "red_bins": red_bins, "scrambles": scrambles}
    settings |= {"seed": seed, "max_draws": max_draws}
    return Detection(
        array=small,
        settings={name: int(value) for name, value in settings.items()}
        | {"gamma": None if gamma is None else float(gamma), "method": method},
        priors=model.priors,
        ln_evidence=found.ln_evidence,
        ln_bf_hd_curn=found.ln_bf_hd_curn,
        ln_bf_curn_noise=found.ln_bf_curn_noise,
        os_snr=snr,
        os_snr_draws=snr_draws,
        correlations=correlations,
        curn=Posterior(model.names, curn, np.zeros(curn.shape[:2])),
        hd=Posterior(model.names, model.space.restrict(found.draws), found.log_weights),
        scrambles=table,
        draw_order=order,
        convergence=convergence,
        diagnostics={
            "chains": len(curn),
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
    )


def _require_usable(small: Prepared, check_noise: bool) -> None:
    empty, misfits = [], []
    if isinstance(small, CompressedArray):
        empty = [
            name for name, rows in zip(small.names, small.basis, strict=True) if not rows.any()
        ]
        misfits = small.noise_problems
    if len(small) - len(empty) < 2:
        cause = f"the timing model absorbs all the data of {', '.join(empty)}"
        raise InputError(
            "Correlations need at least two pulsars, but "
            f"{cause if empty else f'there is only {small.names[0]}'}."
        )
    if check_noise and misfits:
        advice = "To analyse the data as they are, pass --no-check-noise."
        raise InputError("\n".join([*misfits, advice]))


def _require_room_for_white_noise(array: BinnedArray, model: Model) -> None:
    """White noise above its prior would pass for red noise, or for a background."""
    upper, priors = array.coefficients[:, array.present > 0][:, array.bins :], model.priors
    margin = 0.1 + 2 / np.sqrt(upper.shape[1])  # over three standard errors of the level
    for name, level in zip(array.names, np.log10((upper**2).mean(1) * array.span), strict=True):
        top = max(priors[f"{name}_white_noise_log10_psd"].high, LOG10_PSD_RANGE[1])
        if level > top + margin:
            raise InputError(
                f"{name}: its white noise has a log10 PSD of {level:.1f}, and its prior ends at "
                f"{top:g}. Residuals must be in seconds; if they are, give white_noise_log10_psd "
                "a wider prior."
            )
