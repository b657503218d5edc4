"""Gaussian processes drawn on the Fourier basis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from jaxpta.data import AnyArray, BinnedArray, CompressedArray, Prepared, prepare
from jaxpta.errors import require_seed
from jaxpta.likelihood import Model, Process
from jaxpta.likelihood.process import bins_by_label


def draw_coefficients(
    rng: np.random.Generator, variances: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """One row for each pulsar, with each column's `variances`, correlated between the rows."""
    scores = rng.multivariate_normal(
        np.zeros(len(correlation)), correlation, variances.shape[-1], method="eigh"
    )
    return np.sqrt(variances) * scores.T


def simulate_like(
    array: AnyArray,
    parameters: Mapping[str, float],
    common: Sequence[Process] = (),
    red_bins: int | None = None,
    seed: int = 0,
    priors: Mapping[str, Any] | None = None,
) -> Prepared:
    """New data for the same observations, from `Model(array, common, red_bins, priors)`.

    The times, fixed white noise and timing models stay those of `array`, but not its residuals.
    """
    require_seed(seed)
    small = prepare(array, red_bins, bins_by_label(common))[0]
    if isinstance(small, CompressedArray):
        small = replace(small, misfits=("",) * len(small))
    model, rng = Model(small, common, red_bins, priors), np.random.default_rng(seed)
    values = model.space.complete(model.parameters(parameters))
    own = np.repeat(model.variances(values, share=0.0), 2, axis=-1)
    coefficients = draw_coefficients(rng, np.asarray(own), np.eye(len(small)))
    for process, variances in zip(common, model.common_variances(values), strict=True):
        drawn = draw_coefficients(rng, np.asarray(variances), process.matrix(small.positions))
        coefficients[:, : len(variances)] += drawn
    if isinstance(small, BinnedArray):
        return small.with_coefficients(coefficients)
    signal = np.einsum("pij,pj->pi", small.basis[..., : own.shape[1]], coefficients)
    return replace(small, data=signal + rng.normal(size=signal.shape))
