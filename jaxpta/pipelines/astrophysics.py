"""`fit_astro`: from a spectrum or a limit to the 18 parameters' posterior, and its evidence."""

import time
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxpta.astro import Case, Observation, Parameters, Physics, Prior, case
from jaxpta.astro.mergers import PAPER
from jaxpta.astro.predictions import predict
from jaxpta.astro.prior import NAMES
from jaxpta.errors import InputError, announced, require_count, require_seed
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.inference.hamiltonian.sampler import shortfalls
from jaxpta.pipelines.astro_posterior import AstroPosterior
from jaxpta.results import AstroFit
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, silent

MAX_DRAWS = 5000
_EFFECTIVE_SIZE, _ERROR, _PREDICTIONS = 1000, 0.05, 1000


def fit_astro(
    data: str | Case | Observation,
    prior: str = "standard",
    seed: int = 0,
    *,
    ranges: Mapping[str, Any] | None = None,
    physics: Physics = PAPER,
    max_draws: int = MAX_DRAWS,
    progress: Progress = silent,
) -> AstroFit:
    """Fit the model of Chen, Sesana & Conselice (2019) to one of its cases, or to an observation.

    `prior` and `ranges` are as for `Prior.named`. The chains run until they have converged, or have
    `max_draws` each; an unconverged result says so and raises a warning.
    """
    start = time.perf_counter()
    require_seed(seed)
    require_count("max_draws", max_draws, 25, 1_000_000)
    box = Prior.named(prior, ranges)
    if not isinstance(data, str | Case | Observation):
        raise InputError(f"Expected a case's name or an observation, not {type(data).__name__}.")
    given = case(data) if isinstance(data, str) else data if isinstance(data, Case) else Case(data)
    observation, rng = given.observation.checked(), np.random.default_rng(seed)
    posterior, free = AstroPosterior(observation, box, physics), box.high > box.low

    progress("Searching the prior", 0.0)
    scores = posterior.prior_scores(rng)
    prior_draws, sampler = posterior.values(scores)[0], posterior.sampler(scores, rng)
    progress("Searching the prior", 1.0)
    sampler.warm_up(progress)
    draws, convergence = sampler.converge(
        lambda scores: posterior.values(scores)[0][..., free], _EFFECTIVE_SIZE, max_draws, progress
    )
    values, log_priors = posterior.values(draws.positions)
    progress("Evidence", 0.0)
    ln_evidence = sampler.log_evidence(draws, _ERROR)
    progress("Evidence", 0.8)
    nearest = np.concatenate(draws.positions)[np.argmax(draws.log_densities - log_priors)]
    best, best_log_likelihood = posterior.best_fit(nearest)
    flat = values.reshape(-1, len(NAMES))
    chosen = {
        "prior": prior_draws[:_PREDICTIONS],
        "posterior": rng.permutation(flat)[:_PREDICTIONS],
    }
    chosen |= {"best_fit": best[None]}
    chosen |= {} if given.injection is None else {"injection": np.array([given.injection])}
    predictions = {name: predict(part, observation, physics) for name, part in chosen.items()}
    progress("Evidence", 1.0)

    divergences = int(draws.divergent.sum())
    settings: dict[str, Any] = {
        "case": data.lower() if isinstance(data, str) else None,
        "prior": prior,
    }
    edges = np.transpose(box).tolist()
    settings["ranges"] = {name: edges[NAMES.index(name)] for name in ranges or {}}
    changed = [name for name, own in physics._asdict().items() if own is not getattr(PAPER, name)]
    return AstroFit(
        case=Case(observation, *jax.tree.map(lambda x: np.asarray(x).item(), given[1:])),
        settings=settings | {"seed": int(seed), "max_draws": int(max_draws), "replaced": changed},
        prior=box,
        prior_draws=prior_draws,
        posterior=Posterior(NAMES, values, np.zeros(values.shape[:2])),
        ln_evidence=ln_evidence,
        best_fit=Parameters(*best.tolist()),
        predictions=predictions,
        convergence=convergence,
        diagnostics={
            "chains": len(values),
            "draws_per_chain": values.shape[1],
            "largest_r_hat": float(convergence.r_hat.max()),
            "smallest_effective_size": float(convergence.effective_size.min()),
            **sampler.diagnostics(draws),
            "best_log_likelihood": best_log_likelihood,
        },
        problems=announced(_problems(np.array(NAMES)[free], convergence, divergences, ln_evidence)),
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def _problems(
    names: np.ndarray, convergence: Convergence, divergences: int, ln_evidence: Estimate
) -> list[str]:
    problems = shortfalls(convergence, names.tolist(), _EFFECTIVE_SIZE)
    checks = [
        (not divergences, f"{divergences} trajectories diverged."),
        (ln_evidence.error <= _ERROR, f"ln Z is not reliable to {_ERROR}: {ln_evidence}."),
    ]
    return problems + [problem for passed, problem in checks if not passed]
