"""Gaussian processes drawn on the Fourier basis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from jaxpta.data import CompressedArray, PulsarArray, compress
from jaxpta.likelihood import Model, Process


def draw_coefficients(
    rng: np.random.Generator, variances: np.ndarray, correlation: np.ndarray
) -> np.ndarray:
    """One row for each pulsar, with each column's `variances`, correlated between the rows."""
    scores = rng.multivariate_normal(
        np.zeros(len(correlation)), correlation, variances.shape[-1], method="eigh"
    )
    return np.sqrt(variances) * scores.T


def simulate_like(
    array: PulsarArray | CompressedArray,
    parameters: Mapping[str, float],
    common: Sequence[Process] = (),
    red_bins: int = 30,
    seed: int = 0,
) -> CompressedArray:
    """New data for the same observations, drawn from `Model(array, common, red_bins)`.

    The TOAs, white noise and timing models stay those of `array`; its residuals are not used.
    """
    small = compress(array, max(1, red_bins, *(process.bins for process in common)))
    small = replace(small, misfits=("",) * len(small))
    model, rng = Model(small, common, red_bins), np.random.default_rng(seed)
    values = model.space.complete(model.parameters(parameters))
    red = np.asarray(model.variances(values, share=0.0))
    coefficients = draw_coefficients(rng, red, np.eye(len(small)))
    for process, variances in zip(common, model.common_variances(values), strict=True):
        drawn = draw_coefficients(rng, np.asarray(variances), process.matrix(small.positions))
        coefficients[:, : len(variances)] += drawn
    signal = np.einsum("pij,pj->pi", small.basis, coefficients)
    return replace(small, data=signal + rng.normal(size=signal.shape))
