"""`fit_astro`: from a spectrum or a limit to the 18 parameters' posterior, and its evidence."""

import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array
from numpyro.infer.util import log_density

from jaxpta.astro import Case, Observation, Parameters, Physics, Prior, case, numpyro_model
from jaxpta.astro.mergers import PAPER
from jaxpta.astro.predictions import predict
from jaxpta.astro.prior import NAMES
from jaxpta.errors import ConvergenceWarning, InputError, require_count, require_seed
from jaxpta.inference import bridge, nuts
from jaxpta.inference.chains import CHAINS, Convergence
from jaxpta.inference.diagnostics import MAX_R_HAT
from jaxpta.inference.optimise import maximise
from jaxpta.results import AstroFit
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, silent

MAX_DRAWS = 5000
_EFFECTIVE_SIZE, _ERROR = 1000, 0.05
_PRIOR_DRAWS, _PREDICTIONS = 4000, 1000
# Climbs from this many of the best prior draws; chains start on those that end near the highest.
_CLIMBS, _NEAR = 16, 10.0


@dataclass(frozen=True)
class _Posterior:
    physics: Physics

    def __call__(self, observation: Observation, prior: Prior, scores: Array) -> Array:
        arguments = observation, prior, self.physics
        return log_density(numpyro_model, arguments, {}, {"scores": scores})[0]


@jax.jit
def _parameters(prior: Prior, positions: Array) -> tuple[Array, Array]:
    """Their values, and the log prior density of their scores."""
    parameters, log_prior = jax.vmap(prior.from_scores)(positions)
    return jnp.stack(parameters, axis=-1), log_prior


@jax.jit
def _prior_scores(prior: Prior, key: Array) -> Array:
    return lax.map(prior.sample_scores, jax.random.split(key, _PRIOR_DRAWS))


@jax.jit
def _log_prior_and_gradient(prior: Prior, w: Array) -> tuple[Array, Array]:
    return jax.value_and_grad(lambda w: prior.from_scores(w)[1])(w)


def _values(prior: Prior, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`_parameters` in pieces of one size, which compile once."""
    flat = positions.reshape(-1, len(NAMES))
    pieces = np.resize(flat, (-(-len(flat) // 500), 500, len(NAMES)))
    values, log_priors = map(
        np.concatenate, zip(*(_parameters(prior, w) for w in pieces), strict=True)
    )
    return values[: len(flat)].reshape(positions.shape), log_priors[: len(flat)].reshape(
        positions.shape[:-1]
    )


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
    density = Partial(_Posterior(physics), observation, box)

    progress("Searching the prior", 0.0)
    scores = np.asarray(_prior_scores(box, jax.random.key(rng.integers(2**63))))
    prior_draws, log_priors = _values(box, scores)
    log_likelihoods = bridge.log_densities(density, scores) - log_priors
    sampler = nuts.Sampler(density, _starts(density, scores, log_likelihoods, rng), rng)
    progress("Searching the prior", 1.0)
    sampler.warm_up(progress)
    free = box.high > box.low

    def watched(positions: np.ndarray) -> np.ndarray:
        return _values(box, positions)[0][..., free]

    draws, r_hat, sizes = sampler.converge(watched, _EFFECTIVE_SIZE, max_draws, progress)
    values, log_priors = _values(box, draws.positions)
    progress("Evidence", 0.0)
    ln_evidence = bridge.log_evidence(sampler, draws, rng, _ERROR)
    progress("Evidence", 0.8)
    nearest = draws.positions.reshape(-1, len(NAMES))[np.argmax(draws.log_densities - log_priors)]
    best, best_log_likelihood = _best_fit(sampler, box, nearest)
    flat = values.reshape(-1, len(NAMES))
    chosen = {
        "prior": prior_draws[:_PREDICTIONS],
        "posterior": rng.permutation(flat)[:_PREDICTIONS],
    }
    chosen |= {"best_fit": best[None]}
    chosen |= {} if given.injection is None else {"injection": np.array([given.injection])}
    predictions = {name: predict(part, observation, physics) for name, part in chosen.items()}
    progress("Evidence", 1.0)

    names, divergences = tuple(np.array(NAMES)[free].tolist()), int(draws.divergent.sum())
    checks = [
        (r_hat.max() < MAX_R_HAT, f"R-hat is {r_hat.max():.3f} for {names[r_hat.argmax()]}."),
        (
            sizes.min() >= _EFFECTIVE_SIZE,
            f"{names[sizes.argmin()]} has {sizes.min():.0f} effective draws.",
        ),
        (not divergences, f"{divergences} trajectories diverged."),
        (ln_evidence.error <= _ERROR, f"ln Z is not reliable to {_ERROR}: {ln_evidence}."),
    ]
    if problems := tuple(problem for passed, problem in checks if not passed):
        warnings.warn("Not converged. " + " ".join(problems), ConvergenceWarning, stacklevel=2)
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
        convergence=Convergence(r_hat, sizes, bool(checks[0][0] and checks[1][0])),
        diagnostics={
            "chains": len(values),
            "draws_per_chain": values.shape[1],
            "largest_r_hat": float(r_hat.max()),
            "smallest_effective_size": float(sizes.min()),
            "divergences": divergences,
            "gradients_per_draw": float(draws.steps.mean()),
            "target_acceptance": sampler.acceptance,
            "best_log_likelihood": best_log_likelihood,
        },
        problems=problems,
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def _starts(
    density: nuts.LogDensity,
    scores: np.ndarray,
    log_likelihoods: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Prior draws, chosen by their likelihood. Precise data have poor local modes, so where few
    draws fit, the chains start at the ends of the best climbs."""
    lots = np.argsort(-(log_likelihoods + rng.gumbel(size=len(scores))))
    if (log_likelihoods > log_likelihoods.max() - 3).sum() >= 4 * _CLIMBS:
        return scores[lots[:CHAINS]]
    climb = partial(nuts.value_and_gradient, density)
    ends, heights = zip(*(maximise(climb, x, 80) for x in scores[lots[:_CLIMBS]]), strict=True)
    near = np.array(ends)[np.array(heights) > np.nanmax(heights) - _NEAR]
    return np.resize(near, (CHAINS, len(NAMES)))


def _best_fit(sampler: nuts.Sampler, prior: Prior, start: np.ndarray) -> tuple[np.ndarray, float]:
    def terms(w: np.ndarray, prior_share: float) -> tuple[Array, Array]:
        total = jax.device_get(nuts.value_and_gradient(sampler.log_density, w))
        own = jax.device_get(_log_prior_and_gradient(prior, w))
        return total[0] - (1 - prior_share) * own[0], total[1] - (1 - prior_share) * own[1]

    # A trace of the scores' density picks one point of a flat ridge.
    end = maximise(partial(terms, prior_share=1e-3), start, 300)[0]
    return _values(prior, end[None])[0][0], float(terms(end, 0.0)[0])
