"""The result of `fit_noise`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxpta.data.names import indices_of
from jaxpta.errors import require_known
from jaxpta.inference.diagnostics import Convergence
from jaxpta.priors import Fixed, Prior
from jaxpta.results.base import DICTIONARY, Result
from jaxpta.results.posterior import Interval, Posterior
from jaxpta.results.text import plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Gaussian noise has one such TOA in 1.7 million.
_OUTLYING = 5.0


class Whitened(NamedTuple):
    """Each TOA's residual from the best fit, in its own standard deviations."""

    mjd: np.ndarray
    residuals: np.ndarray
    backends: np.ndarray

    @property
    def outliers(self) -> int:
        return int((np.abs(self.residuals) > _OUTLYING).sum())


@dataclass(frozen=True, eq=False, repr=False)
class PulsarNoise:
    """One pulsar's fit. The `posterior` includes fixed parameters, and `convergence` does not.

    `dictionary` is the `best_fit` under a noise dictionary's keys, with the processes' bins.
    """

    processes: str
    dictionary: dict[str, Any]
    priors: dict[str, Prior]
    best_fit: dict[str, float]
    posterior: Posterior
    convergence: Convergence
    diagnostics: dict[str, Any]
    whitened: Whitened
    notes: tuple[str, ...]

    @property
    def free(self) -> list[str]:
        return [name for name, prior in self.priors.items() if not isinstance(prior, Fixed)]

    def parameters(self) -> dict[str, dict[str, float]]:
        """The estimates of each free parameter, and how well the chains know them."""
        return {
            name: {"best_fit": self.best_fit[name]}
            | self.posterior.interval(name)._asdict()
            | dict(zip(["mean", "mean_error"], self.posterior.mean(name), strict=True))
            | {"r_hat": float(r_hat), "effective_size": float(size)}
            for name, r_hat, size in zip(self.free, *self.convergence[:2], strict=True)
        }

    def headline(self) -> str:
        backends = len(set(self.whitened.backends))
        parts = [f"{len(self.whitened.mjd):,} TOAs of {backends} backend{'s' * (backends > 1)}"]
        for family, label in ("red_noise", "red"), ("dm_gp", "DM"), ("chrom_gp", "chromatic"):
            names = [name for name in self.priors if name.endswith(f"_{family}_log10_A")]
            parts += [f"{label} log10_A {self.posterior.interval(name)}" for name in names]
        return "; ".join(parts)


@dataclass(frozen=True, eq=False, repr=False)
class NoiseFit(Result):
    """The noise of each of the `pulsars`, by name. Check `converged` first."""

    pulsars: dict[str, PulsarNoise]
    settings: dict[str, Any]
    problems: tuple[str, ...]
    versions: dict[str, str]
    seconds: float

    @property
    def dictionary(self) -> dict[str, Any]:
        """The best fit of all pulsars, for enterprise and for `noise=` of `jaxpta.load`."""
        return {key: x for own in self.pulsars.values() for key, x in own.dictionary.items()}

    def interval(self, name: str) -> Interval:
        """The posterior median and 90% interval of a parameter."""
        owners = {key: own for own in self.pulsars.values() for key in own.priors}
        require_known("parameter", name, owners)
        return owners[name].posterior.interval(name)

    @property
    def notes(self) -> list[str]:
        """What a reader must know to use the figures."""
        notes = [note for own in self.pulsars.values() for note in own.notes]
        return notes + [
            f"{name}: whitened residuals beyond {_OUTLYING:g} standard deviations: {count}. "
            "Outliers inflate EFAC and EQUAD."
            for name, own in self.pulsars.items()
            if (count := own.whitened.outliers)
        ]

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The worst of all pulsars."""
        fits = self.pulsars.values()
        return {
            "largest_r_hat": max(float(own.convergence.r_hat.max()) for own in fits),
            "smallest_effective_size": min(float(own.convergence[1].min()) for own in fits),
            "divergences": sum(own.diagnostics["divergences"] for own in fits),
        }

    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        pulsars = {
            name: {
                "processes": own.processes,
                "parameters": own.parameters(),
                "outliers": own.whitened.outliers,
                "diagnostics": own.diagnostics,
            }
            for name, own in self.pulsars.items()
        }
        fields = "converged", "problems", "notes", "diagnostics", "settings", "seconds"
        return plain({name: getattr(self, name) for name in fields} | {"pulsars": pulsars})

    @property
    def extra_files(self) -> tuple[str, ...]:
        return (DICTIONARY,)

    def documents(self) -> list[Any]:
        # A list is no noise dictionary, so whatever reads the file refuses it.
        refusal = ["Not converged, so this is no noise dictionary.", *self.problems]
        return [self.dictionary if self.converged else refusal, self.summary()]

    def rows(self) -> list[tuple[str, str]]:
        """The headline figures as labels and text, for the terminal and the report."""
        return [(name, own.headline()) for name, own in self.pulsars.items()]

    def plot(self, pulsar: str) -> "Figure":
        """A pulsar's whitened residuals."""
        from jaxpta.results import noise_plots  # matplotlib takes long to import

        names = tuple(self.pulsars)
        return noise_plots.figure(self.pulsars[names[indices_of(pulsar, names)[0]]].whitened)

    @property
    def title(self) -> str:
        return f"The noise of {len(self.pulsars)} pulsar{'s' * (len(self.pulsars) > 1)}"

    @property
    def heading(self) -> str:
        return f"{self.title}, analysed in {self.seconds:.0f} s"
