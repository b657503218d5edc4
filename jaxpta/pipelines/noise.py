"""`best_noise`: each pulsar's noise, from its own TOAs."""

import warnings
from collections.abc import Mapping
from typing import Any

from jaxpta.data import PulsarArray
from jaxpta.data.processes import MAX_BINS, USUAL_BINS
from jaxpta.errors import InputError, require_count, require_float64
from jaxpta.likelihood.noise import noise_likelihood
from jaxpta.likelihood.noise_model import NoiseModel, chosen_priors
from jaxpta.likelihood.parameters import ParameterSpace
from jaxpta.pipelines.noise_search import BestFit, Search
from jaxpta.running import Progress, parallel_map, silent, single_threaded_blas
from jaxpta.spectra import DAY, YEAR


def best_noise(
    array: PulsarArray, red_bins: int = USUAL_BINS, progress: Progress = silent
) -> dict[str, Any]:
    """Each pulsar's best fit, without its posterior, as a dictionary for `with_dictionary`."""
    models, done = _models(array, red_bins, True, {}), []

    def fit(index: int) -> BestFit:
        (model, space), pulsar = models[index], array[index]
        best = Search(model, pulsar, noise_likelihood(model, pulsar), space.prior).best()
        done.append(index)
        progress("Fitting the noise", len(done) / len(array))
        return best

    progress("Fitting the noise", 0.0)
    dictionary: dict[str, Any] = {}
    for index, best in enumerate(parallel_map(fit, range(len(array)))):
        faults, remarks = _edges(*models[index], best, array.entries[index].label)
        if faults:
            raise InputError(faults[0])
        for remark in remarks:
            warnings.warn(remark, stacklevel=2)
        dictionary |= models[index][0].dictionary(best.values)
    return dictionary


@single_threaded_blas()
def _models(
    array: PulsarArray, red_bins: int, ecorr: bool, given: Mapping[str, Any]
) -> list[tuple[NoiseModel, ParameterSpace]]:
    """All of them first, so that bad input is refused before any long work."""
    require_float64()
    require_count("red_bins", red_bins, 0, MAX_BINS)
    if not isinstance(array, PulsarArray):
        raise InputError(
            f"Fitting the noise needs the TOAs, which a {type(array).__name__} does not hold."
        )
    if not DAY <= (span := array.span) <= 1000 * YEAR:
        raise InputError(f"The TOAs span {span:.6g} s. They must be in seconds (MJD x 86400).")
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
