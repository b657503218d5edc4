"""The best fit of one pulsar's noise."""

import math
from typing import NamedTuple

import jax
import numpy as np
import scipy.optimize
from jax.tree_util import Partial
from jaxtyping import Array

from jaxpta.data import Pulsar
from jaxpta.errors import InputError
from jaxpta.inference.hamiltonian.density import value_and_gradient
from jaxpta.likelihood.noise import NoiseLikelihood
from jaxpta.likelihood.noise_model import NoiseModel
from jaxpta.priors import JointPrior
from jaxpta.spectra import power_law

# Of red, DM and chromatic noise at each start: either of the first two may be the steep one.
_SLOPES = ((4.0, 2.0, 2.0), (1.5, 4.0, 1.0))
_ROUNDS, _WORTHWHILE = 20, 0.01
# A fit presses on an edge if ln L would gain this much from a factor e, or a slope of 1, beyond it.
_PRESSURE = 3.0
_SPOILED = -1e60


class BestFit(NamedTuple):
    """All values, fixed ones too, and the places of those that the data push out of their prior."""

    values: np.ndarray
    log_likelihood: float
    pressed: list[int]


def _log_posterior(likelihood: NoiseLikelihood, prior: JointPrior, values: Array) -> Array:
    return likelihood(values) + prior.log_density(values)


class Search:
    """The peak of the posterior density, which under flat priors is that of the likelihood.

    A log amplitude has a plateau where it is too small to matter, and no gradient leads off it. So
    climbs start above the plateaus, and each amplitude is then tried at other heights.
    """

    def __init__(
        self, model: NoiseModel, pulsar: Pulsar, likelihood: NoiseLikelihood, prior: JointPrior
    ):
        self._model, self._pulsar, self._prior = model, pulsar, prior
        self._function = Partial(_log_posterior, likelihood, prior)
        self._low, self._high = np.array([(p.low, p.high) for p in prior.unstack()]).T
        weights = pulsar.errors**-2.0
        self._levels = {}
        for backend in model.backends:
            self._levels[backend.equad] = math.log10(np.median(pulsar.errors[backend.rows]))
            if backend.ecorr is not None:
                means = [weights[rows].sum() ** -0.5 for rows in backend.epochs]
                self._levels[backend.ecorr] = math.log10(np.median(means))
        # The variance that white noise gives a coefficient of each power law.
        ends = np.cumsum([2 * spectral.bins for spectral in model.spectra.values()], dtype=int)
        parts = np.split(weights @ model.columns(pulsar) ** 2, ends)[:-1]
        self._floors = [1 / max(part.mean(), 1e-30) for part in parts]

    def at(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density, and its gradient. Where rounding spoils either, it is very low."""
        value, gradient = map(np.asarray, value_and_gradient(self._function, values))
        good = np.isfinite(value) and np.isfinite(gradient).all()
        return (float(value), gradient) if good else (_SPOILED, np.zeros_like(values))

    def _amplitude(self, number: int, gamma: float, bin_: float) -> float:
        """The log10_A at which a power law meets the white noise in this bin."""
        span = list(self._model.spectra.values())[number].span
        return math.log10(self._floors[number] * span / power_law(bin_ / span, 0.0, gamma)) / 2

    def _start(self, slopes: tuple[float, ...]) -> np.ndarray:
        values = np.ones(len(self._low))
        values[list(self._levels)] = np.array(list(self._levels.values())) - 0.3
        for number, spectral in enumerate(self._model.spectra.values()):
            gamma = np.clip(slopes[number], self._low[spectral.gamma], self._high[spectral.gamma])
            values[spectral.gamma] = gamma
            values[spectral.log10_A] = self._amplitude(number, gamma, 10)
        return values

    def _climb(self, start: np.ndarray) -> tuple[float, np.ndarray]:
        # About each parameter's error. `inference.optimise` knows no edges, which matter here.
        steps = np.full(len(start), 0.15)
        for backend in self._model.backends:
            steps[backend.efac] = (2 * len(backend.rows)) ** -0.5
            steps[backend.equad] = min(0.3, 4 * steps[backend.efac])
        steps[[spectral.gamma for spectral in self._model.spectra.values()]] = 0.5
        start = start.clip(self._low, self._high)

        def point(moves: np.ndarray) -> np.ndarray:
            return (start + steps * moves).clip(self._low, self._high)

        def descent(moves: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.at(point(moves))
            return -value, -gradient * steps

        edges = scipy.optimize.Bounds((self._low - start) / steps, (self._high - start) / steps)
        options = {"maxcor": 30, "ftol": 1e-12, "gtol": 2e-3, "maxfun": 600}
        found = scipy.optimize.minimize(
            descent, 0 * start, jac=True, method="L-BFGS-B", bounds=edges, options=options
        )
        best = point(getattr(found, "x", 0 * start))
        return self.at(best)[0], best

    def _moves(self) -> list[dict[int, float]]:
        moves = [{at: level + x} for at, level in self._levels.items() for x in (-1, -0.5, 0)]
        return moves + [
            {spectral.gamma: gamma, spectral.log10_A: self._amplitude(number, gamma, bin_) + x}
            for number, spectral in enumerate(self._model.spectra.values())
            for gamma, bin_, x in [(0.3, 1, -0.4), (0.3, 1, 0), (2, 2, 0), (2, 6, 0)]
            + [(gamma, bin_, 0) for gamma in (4, 6.5) for bin_ in (1.5, 3, 6)]
        ]

    def best(self) -> BestFit:
        climbs = [self._climb(self._start(slopes)) for slopes in _SLOPES]
        height, values = max(climbs, key=lambda climb: climb[0])
        for _ in range(_ROUNDS):
            before = height
            for move in self._moves():
                trial = values.copy()
                trial[list(move)] = list(move.values())
                if (found := self.at(trial := trial.clip(self._low, self._high))[0]) > height:
                    height, values = found, trial
            height, values = self._climb(values)
            if height < before + _WORTHWHILE:
                break
        if height <= _SPOILED:
            raise InputError(
                f"{self._pulsar.label}: the likelihood is not a number for any noise values tried. "
                "Check the units: residuals and errors must be in seconds."
            )
        log_likelihood = height - float(jax.jit(JointPrior.log_density)(self._prior, values))
        return BestFit(values, log_likelihood, self._pressed(values))

    def _pressed(self, values: np.ndarray) -> list[int]:
        families = np.array([family for family, _ in self._model.defaults.values()])
        steps = np.where(np.char.endswith(families, "gamma"), 1.0, 1 / math.log(10))
        gains = self.at(values)[1] * np.where(families == "efac", values, steps)
        edge = np.where(gains > 0, self._high, self._low)
        pressed = (np.abs(gains) > _PRESSURE) & np.isclose(values, edge) & (self._low < self._high)
        return np.flatnonzero(pressed).tolist()
