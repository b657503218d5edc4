"""`fit_astro`: from a spectrum or a limit to the 18 parameters' posterior, and its evidence."""

import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxpta.astro import Case, Observation, Parameters, Physics, Prior, TimingData, case
from jaxpta.astro.mergers import PAPER
from jaxpta.astro.predictions import predict
from jaxpta.astro.prior import NAMES
from jaxpta.data import AnyArray
from jaxpta.errors import InputError, announced, require_max_draws, require_seed
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.inference.hamiltonian.sampler import shortfalls
from jaxpta.pipelines.astro_posterior import EFFECTIVE_SIZE, AstroPosterior, Fitted
from jaxpta.pipelines.astro_timing import fit_timing, free_spectrum, white_noise
from jaxpta.results import AstroFit, Detection, Significance
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, silent
from jaxpta.simulate import Simulation

MAX_DRAWS = 5000
ROUTES, CORRELATIONS = ("timing", "spectrum"), ("hd", "curn")
_ERROR, _PREDICTIONS = 0.05, 1000
_SEARCH = ("model", "common_bins", "red_bins", "priors", "check_noise", "fit_missing_noise")


def fit_astro(
    data: str | Case | Observation | AnyArray | Simulation | Detection | Significance,
    prior: str = "standard",
    seed: int = 0,
    *,
    ranges: Mapping[str, Any] | None = None,
    physics: Physics = PAPER,
    route: str | None = None,
    correlation: str = "hd",
    max_draws: int = MAX_DRAWS,
    progress: Progress = silent,
    **search: Any,
) -> AstroFit:
    """Fit the model of Chen, Sesana & Conselice (2019) to a case, an observation or timing data.

    `prior` and `ranges` are as for `Prior.named`. The chains run until they have converged, or have
    `max_draws` each; an unconverged result says so and raises a warning.

    An array or a detection takes a `route`: "timing" puts `h_c` into the timing likelihood, and
    "spectrum" fits the posterior of a free spectrum. The default is "timing", unless a detection
    has that posterior already. `correlation` is "hd" or "curn", and `search` holds the options of
    `detect` that set the bins and the noise.
    """
    start = time.perf_counter()
    require_seed(seed)
    require_max_draws(max_draws)
    box, rng = Prior.named(prior, ranges), np.random.default_rng(seed)
    data = data.array if isinstance(data, Simulation) else data
    data = data.detection if isinstance(data, Significance) else data
    route, correlation = _route(data, route, correlation, search)
    problems: list[str] = []
    noted: dict[str, str] = {}
    posterior = AstroPosterior(None, box, physics)
    progress("Searching the prior", 0.0)
    scores = posterior.prior_scores(rng)
    observation: Observation | TimingData
    given: Any = case(data) if isinstance(data, str) else data
    if route == "timing":
        progress("Searching the prior", 1.0)
        observation, fitted = fit_timing(
            given, search, correlation, box, physics, rng, max_draws, progress
        )
    else:
        if route == "spectrum":
            # The free spectrum's chains are cheaper, and need more draws.
            given, found = free_spectrum(given, search, correlation, seed, 2 * max_draws, progress)
            problems = [f"The free spectrum: {problem}" for problem in found.problems]
            noted = white_noise(found)
        observation = getattr(given, "observation", given).checked()
        fitted = _fit(AstroPosterior(observation, box, physics), scores, rng, max_draws, progress)
    given = given if isinstance(given, Case) else Case(observation)

    progress("Predictions", 0.0)
    prior_draws, values = posterior.values(scores)[0], posterior.values(fitted.scores)[0]
    (best,) = posterior.values(fitted.best[None])[0]
    flat = values.reshape(-1, len(NAMES))
    chosen = {
        "prior": prior_draws[:_PREDICTIONS],
        "posterior": rng.permutation(flat)[:_PREDICTIONS],
    }
    chosen |= {"best_fit": best[None]}
    chosen |= {} if given.injection is None else {"injection": np.array([given.injection])}
    predictions = {name: predict(part, observation, physics) for name, part in chosen.items()}
    progress("Predictions", 1.0)

    convergence = fitted.convergence
    settings: dict[str, Any] = {
        "case": data.lower() if isinstance(data, str) else None,
        "prior": prior,
    }
    settings |= {"route": route, "correlation": correlation} if route else {}
    edges = np.transpose(box).tolist()
    settings["ranges"] = {name: edges[NAMES.index(name)] for name in ranges or {}}
    changed = [name for name, own in physics._asdict().items() if own is not getattr(PAPER, name)]
    return AstroFit(
        case=Case(observation, *jax.tree.map(lambda x: np.asarray(x).item(), given[1:])),
        settings=settings | {"seed": int(seed), "max_draws": int(max_draws), "replaced": changed},
        prior=box,
        prior_draws=prior_draws,
        posterior=Posterior.unweighted(NAMES, values),
        ln_evidence=fitted.ln_evidence,
        best_fit=Parameters(*best.tolist()),
        predictions=predictions,
        convergence=convergence,
        diagnostics={
            "chains": len(values),
            "draws_per_chain": values.shape[1],
            "largest_r_hat": float(convergence.r_hat.max()),
            "smallest_effective_size": float(convergence.effective_size.min()),
            **fitted.diagnostics,
            **noted,
        },
        problems=announced(problems + fitted.problems),
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def _route(
    data: Any, route: str | None, correlation: str, search: Mapping[str, Any]
) -> tuple[str | None, str]:
    """The route, which is None for an observation, and the correlation, both checked."""
    if unknown := sorted(search.keys() - set(_SEARCH)):
        raise TypeError(f"fit_astro() got an unexpected keyword argument {unknown[0]!r}")
    if (correlation := correlation.lower()) not in CORRELATIONS:
        raise InputError(f"correlation must be hd or curn, not {correlation!r}.")
    if isinstance(data, str | Case | Observation):
        if route or search or correlation != "hd":
            raise InputError("The route, the correlation, bins and noise are for timing data.")
        return None, correlation
    if not isinstance(data, AnyArray | Detection):
        raise InputError(
            "Expected a case's name or an observation, an array or a detection; not "
            f"{type(data).__name__}."
        )
    if route is None:
        route = "spectrum" if isinstance(data, Detection) and data.spectrum == "free" else "timing"
    if route.lower() not in ROUTES:
        raise InputError(f"route must be timing or spectrum, not {route!r}.")
    return route.lower(), correlation


def _fit(
    posterior: AstroPosterior,
    prior_scores: np.ndarray,
    rng: np.random.Generator,
    max_draws: int,
    progress: Progress,
) -> Fitted:
    """To an observation."""
    sampler, free = posterior.sampler(prior_scores, rng), posterior.prior.high > posterior.prior.low
    progress("Searching the prior", 1.0)
    sampler.warm_up(progress)
    draws, convergence = sampler.converge(
        lambda scores: posterior.values(scores)[0][..., free], EFFECTIVE_SIZE, max_draws, progress
    )
    progress("Evidence", 0.0)
    # Chains that have not mixed spoil the evidence, so no time is spent on refining it.
    ln_evidence = sampler.log_evidence(draws, _ERROR if convergence.passed else np.inf)
    progress("Evidence", 0.8)
    fits = draws.log_densities - posterior.values(draws.positions)[1]
    best, height = posterior.best_fit(np.concatenate(draws.positions)[np.argmax(fits)])
    progress("Evidence", 1.0)
    diagnostics = sampler.diagnostics(draws) | {"best_log_likelihood": height}
    problems = _problems(
        np.array(NAMES)[free], convergence, int(draws.divergent.sum()), ln_evidence
    )
    return Fitted(draws.positions, best, ln_evidence, convergence, diagnostics, problems)


def _problems(
    names: np.ndarray, convergence: Convergence, divergences: int, ln_evidence: Estimate
) -> list[str]:
    problems = shortfalls(convergence, names.tolist(), EFFECTIVE_SIZE)
    checks = [
        (not divergences, f"{divergences} trajectories diverged."),
        (ln_evidence.error <= _ERROR, f"ln Z is not reliable to {_ERROR}: {ln_evidence}."),
    ]
    return problems + [problem for passed, problem in checks if not passed]
