"""`fit_noise` and `best_noise`: each pulsar's noise, from its own TOAs."""

import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from jaxpta.data import AnyArray, PulsarArray
from jaxpta.data.processes import MAX_BINS, USUAL_BINS
from jaxpta.errors import (
    InputError,
    announced,
    require_count,
    require_float64,
    require_max_draws,
    require_seed,
)
from jaxpta.inference.diagnostics import MOST_DIVERGENT
from jaxpta.inference.hamiltonian.sampler import shortfalls
from jaxpta.likelihood.noise import noise_likelihood, whitened_residuals
from jaxpta.likelihood.noise_model import NoiseModel, chosen_priors
from jaxpta.likelihood.parameters import ParameterSpace
from jaxpta.pipelines.noise_posterior import EFFECTIVE_SIZE, sample
from jaxpta.pipelines.noise_search import BestFit, Search
from jaxpta.results.noise import NoiseFit, PulsarNoise, Whitened
from jaxpta.results.posterior import Posterior
from jaxpta.running import Progress, package_versions, parallel_map, silent, single_threaded_blas
from jaxpta.spectra import DAY

MAX_DRAWS = 5000


def fit_noise(
    array: AnyArray,
    seed: int = 0,
    *,
    red_bins: int = USUAL_BINS,
    ecorr: bool = True,
    priors: Mapping[str, Any] | None = None,
    max_draws: int = MAX_DRAWS,
    progress: Progress = silent,
) -> NoiseFit:
    """The posterior and the best fit of each pulsar's white, red, DM and chromatic noise.

    `priors` overrule the usual ones, and those of the array's model file, by name or family. The
    chains run until they have converged, or have `max_draws` each; an unconverged result says so
    and raises a warning.
    """
    start = time.perf_counter()
    if not isinstance(array, PulsarArray):
        raise InputError(
            f"Fitting the noise needs the TOAs, which a {type(array).__name__} does not hold."
        )
    require_seed(seed)
    require_max_draws(max_draws)
    models = _models(array, red_bins, ecorr, priors or {})
    for model, space in models:
        if not space.free:
            raise InputError(f"The priors fix every parameter of {model.name}: leave it out.")

    def fit(index: int, progress: Progress) -> tuple[PulsarNoise, list[str]]:
        (model, space), pulsar = models[index], array[index]
        search = Search(model, pulsar, noise_likelihood(model, pulsar), space.prior)
        best, rng = search.best(), np.random.default_rng([seed, *model.name.encode()])
        faults, remarks = _edges(model, space, best, pulsar.label)
        # No number of draws would make such a fit a result.
        limit = 25 if faults else max_draws
        draws, convergence, diagnostics = sample(
            model, space, search.at, best.values, rng, limit, progress
        )
        whitened = whitened_residuals(model, pulsar, best.values)
        found = PulsarNoise(
            processes=model.own.describe(red_bins),
            dictionary=model.dictionary(best.values),
            priors=dict(zip(space.names, space.prior.unstack(), strict=True)),
            best_fit=dict(zip(space.names, best.values.tolist(), strict=True)),
            posterior=Posterior.unweighted(space.names, draws),
            convergence=convergence,
            diagnostics={"chains": len(draws), "draws_per_chain": draws.shape[1]} | diagnostics,
            whitened=Whitened(pulsar.toas / DAY, whitened, pulsar.backends.astype(str)),
            notes=(*_notes(model), *remarks),
        )
        return found, faults or _problems(model.name, found)

    fits, problems = zip(*_each(fit, len(array), progress), strict=True)
    settings = {"seed": int(seed), "red_bins": int(red_bins), "ecorr": bool(ecorr)}
    return NoiseFit(
        pulsars=dict(zip(array.names, fits, strict=True)),
        settings=settings
        | {"convention": array.convention or "enterprise", "max_draws": int(max_draws)}
        | {"span": array.span},
        problems=announced(problem for own in problems for problem in own),
        versions=package_versions(),
        seconds=time.perf_counter() - start,
    )


def best_noise(
    array: PulsarArray, red_bins: int = USUAL_BINS, progress: Progress = silent
) -> dict[str, Any]:
    """Each pulsar's best fit, without its posterior, as a dictionary for `with_dictionary`."""
    models = _models(array, red_bins, True, {})

    def fit(index: int, _: Progress) -> BestFit:
        (model, space), pulsar = models[index], array[index]
        return Search(model, pulsar, noise_likelihood(model, pulsar), space.prior).best()

    dictionary: dict[str, Any] = {}
    for index, best in enumerate(_each(fit, len(array), progress)):
        faults, remarks = _edges(*models[index], best, array.entries[index].label)
        if faults:
            raise InputError(faults[0])
        for remark in remarks:
            warnings.warn(remark, stacklevel=2)
        dictionary |= models[index][0].dictionary(best.values)
    return dictionary


@single_threaded_blas()
def _each[Found](
    fit: Callable[[int, Progress], Found], count: int, progress: Progress
) -> list[Found]:
    """Pulsars side by side, under one bar. One pulsar alone has the cores for its chains."""
    done = np.zeros(count)

    def report(index: int, _: str, fraction: float) -> None:
        done[index] = max(done[index], fraction)
        progress("Fitting the noise", float(done.mean()))

    def run(index: int) -> Found:
        report(index, "", 0.0)
        found = fit(index, partial(report, index))
        report(index, "", 1.0)
        return found

    return [run(0)] if count == 1 else parallel_map(run, range(count))


@single_threaded_blas()
def _models(
    array: PulsarArray, red_bins: int, ecorr: bool, given: Mapping[str, Any]
) -> list[tuple[NoiseModel, ParameterSpace]]:
    """All of them first, so that bad input is refused before any long work."""
    require_float64()
    require_count("red_bins", red_bins, 0, MAX_BINS)
    array.checked_span()
    models = [NoiseModel.of(array, index, int(red_bins), ecorr) for index in range(len(array))]
    priors = chosen_priors(models, array.model.priors, given)
    return [(model, model.space(priors)) for model in models]


def _edges(
    model: NoiseModel, space: ParameterSpace, best: BestFit, label: str
) -> tuple[list[str], list[str]]:
    """Where the fit presses on a prior: faults, and remarks on slopes and on the user's priors."""
    faults, remarks, priors = [], [], space.prior.unstack()
    for place in best.pressed:
        name, value = space.names[place], best.values[place]
        family, usual = model.defaults[name]
        text = f"{label}: the best fit of {name} presses on the edge of its prior, {value:g}."
        if family.endswith("gamma") or tuple(priors[place]) != usual:
            remarks.append(text)
        else:
            faults.append(
                f"{text} Check the timing solution, and that residuals and errors are in seconds; "
                "or widen the prior."
            )
    return faults, remarks


def _notes(model: NoiseModel) -> list[str]:
    notes = [f"{key} is set to 1: its backend has no TOA in these dates." for key in model.unused]
    if model.added_dm:
        notes.append(
            f"{model.name}: DM noise was added, since the radio frequencies can measure it and the "
            "timing model does not absorb it. dm_bins = 0 in a model file leaves it out."
        )
    return notes


def _problems(name: str, found: PulsarNoise) -> list[str]:
    problems = shortfalls(found.convergence, found.free, EFFECTIVE_SIZE)
    divergent, count = found.diagnostics["divergences"], found.posterior.log_weights.size
    if divergent > MOST_DIVERGENT * count:
        problems.append(f"{name}: {divergent} of {count} trajectories diverged.")
    return problems
