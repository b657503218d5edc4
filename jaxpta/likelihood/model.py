"""`Model`: red noise in each pulsar and any common processes, over an array's data."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.data import CompressedArray, PulsarArray, compress
from jaxpta.data.compression import MAX_BINS
from jaxpta.errors import InputError, require_count, require_float64
from jaxpta.likelihood.layout import build_kernel
from jaxpta.likelihood.modes import Modes, log_likelihood_ratio
from jaxpta.likelihood.parameters import ParameterSpace
from jaxpta.likelihood.process import Process
from jaxpta.priors import Prior
from jaxpta.sky import off_diagonal
from jaxpta.spectra import Spectrum, power_law

RED_NOISE_PRIORS = {"red_noise_log10_A": (-20.0, -11.0), "red_noise_gamma": (0.0, 7.0)}

Theta = Float[Array, " free"]
Values = Float[Array, " parameter"]


class _Term(NamedTuple):
    """What compiled code needs to know of a process."""

    spectrum: Spectrum
    bins: int


@jax.tree_util.register_pytree_node_class
class Model:
    """Power-law red noise on `red_bins` frequencies in each pulsar, plus the `common` processes.

    White noise is fixed and the timing model marginalised. `priors` maps a parameter's name, or
    `red_noise_log10_A` or `red_noise_gamma` for all pulsars, to a pair `(low, high)`, a number
    (which fixes it) or a prior from `jaxpta.priors`.

    A model is a pytree, and its methods of `theta`, the vector of the free parameters `names`, are
    pure: use them under `jit`, `vmap` and `grad`.
    """

    _ARRAYS = ("kernel", "space", "span", "cross")
    _STATIC = ("pulsars", "red_bins", "terms")

    def __init__(
        self,
        array: PulsarArray | CompressedArray,
        common: Sequence[Process] | Process = (),
        red_bins: int = 30,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        require_float64()
        require_count("red_bins", red_bins, 0, MAX_BINS)
        common = [common] if isinstance(common, Process) else list(common)
        if not all(isinstance(process, Process) for process in common):
            raise InputError(f"common must be a list like [Process('hd')], not {common!r}.")
        self.red_bins = int(red_bins)
        self.terms = tuple(_Term(process.spectrum, process.bins) for process in common)
        small = compress(array, max(red_bins, self.common_bins, 1))
        for misfit in small.noise_problems:
            warnings.warn(misfit, stacklevel=2)
        self.pulsars = small.names
        self.span = jnp.asarray(small.span)
        self.kernel = build_kernel(small, self.common_bins)
        self.space = ParameterSpace.of(self._default_priors(common), priors or {})
        crosses = [off_diagonal(process.matrix(small.positions)) for process in common]
        self.cross = tuple(cross if np.any(cross) else None for cross in crosses)

    def _default_priors(self, common: Sequence[Process]) -> dict[str, tuple[str, Any]]:
        defaults = {
            f"{pulsar}_{family}": (family, prior)
            for pulsar in self.pulsars
            for family, prior in self._local_priors.items()
        }
        for process in common:
            for parameter, prior in process.spectrum.priors.items():
                if (name := f"{process.name}_{parameter}") in defaults:
                    raise InputError(f"Two processes are named {process.name!r}: set name= on one.")
                defaults[name] = (name, prior)
        return defaults

    @property
    def _local_priors(self) -> dict[str, Any]:
        return RED_NOISE_PRIORS if self.red_bins else {}

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters, in the order of `theta`."""
        return self.space.free_names

    @property
    def priors(self) -> dict[str, Prior]:
        """The prior of every parameter, the fixed ones included."""
        return dict(zip(self.space.names, self.space.prior.unstack(), strict=True))

    @property
    def common_bins(self) -> int:
        return max((term.bins for term in self.terms), default=0)

    @property
    def local_shape(self) -> tuple[int, int]:
        """The parameters start with this many pulsars' own, this many each; the rest are common."""
        return len(self.pulsars), len(self._local_priors)

    def parameters(self, values: Mapping[str, Any]) -> Theta:
        """`theta` from values under enterprise's names. Keys of other models are ignored."""
        require_float64()
        return self.space.vector(values)

    def named(self, theta: Float[Array, "*batch free"]) -> dict[str, Array]:
        """The inverse of `parameters`. It names gradients and batches of draws too."""
        return {name: theta[..., index] for index, name in enumerate(self.names)}

    @jax.jit
    def log_likelihood(self, theta: Theta) -> Float[Array, ""]:
        """ln L, relative to white noise alone."""
        values = self.space.complete(theta)
        if all(cross is None for cross in self.cross):
            return self.pulsar_log_likelihoods(values).sum()
        log_likelihoods, modes = self.whiten(values)
        live = self.kernel.live
        couplings = [
            modes.scaled(variances).coupling(cross, live)
            for variances, cross in zip(self.common_variances(values), self.cross, strict=True)
            if cross is not None
        ]
        ratio = log_likelihood_ratio(sum(couplings[1:], couplings[0]), modes.data.ravel()[live])
        return log_likelihoods.sum() + ratio

    @jax.jit
    def log_prior(self, theta: Theta) -> Float[Array, ""]:
        """The normalised log prior density."""
        require_float64()
        return self.space.prior.log_density(self.space.complete(theta))

    @jax.jit
    def sample_prior(self, key: PRNGKeyArray) -> Theta:
        """One draw from the prior."""
        require_float64()
        scores = jax.random.normal(key, (len(self.space.names),))
        return self.space.restrict(self.space.prior.from_normal(scores))

    # Samplers and sweeps use the methods below, whose `values` include the fixed parameters.

    def common_variances(self, values: Values) -> list[Float[Array, " column"]]:
        """For each common process, the variance of its sine and cosine coefficients in s^2."""
        variances, start = [], int(np.prod(self.local_shape))
        for spectrum, bins in self.terms:
            arguments = values[start : start + len(spectrum.priors)]
            variances.append(
                jnp.repeat(spectrum(self._frequencies(bins), *arguments) / self.span, 2)
            )
            start += len(arguments)
        return variances

    def variances(self, values: Values, share: Any = 1.0) -> Float[Array, "pulsar column"]:
        """The variance of each coefficient: red noise, plus `share` of the common processes."""
        require_float64()
        parts = [share * variances for variances in self.common_variances(values)]
        if self.red_bins:
            log10_A, gamma = values[: 2 * len(self.pulsars)].reshape(-1, 2).T[..., None]
            red = power_law(self._frequencies(self.red_bins), log10_A, gamma) / self.span
            parts.append(jnp.repeat(red, 2, axis=-1))
        total = jnp.zeros((len(self.pulsars), 2 * max(self.red_bins, self.common_bins, 1)))
        for part in parts:
            total += jnp.pad(jnp.atleast_2d(part), ((0, 0), (0, total.shape[1] - part.shape[-1])))
        return total

    def pulsar_log_likelihoods(
        self, values: Values, share: Any = 1.0, mean: Array | None = None
    ) -> Float[Array, " pulsar"]:
        """Each pulsar's ln L without cross terms, with `mean` added to the common coefficients."""
        return self.kernel.log_likelihoods(self.variances(values, share), mean)

    def whiten(self, values: Values, share: Any = 1.0) -> tuple[Float[Array, " pulsar"], Modes]:
        """Each pulsar's ln L, and the common modes, not yet scaled by any process's variances."""
        return self.kernel.whiten(self.variances(values, share), 2 * self.common_bins)

    def _frequencies(self, bins: int) -> Float[Array, " bin"]:
        return np.arange(1.0, bins + 1) / self.span

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        fields = vars(self)
        return [fields[name] for name in self._ARRAYS], tuple(fields[name] for name in self._STATIC)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], arrays: Sequence[Any]) -> "Model":
        model = object.__new__(cls)
        vars(model).update(zip(cls._ARRAYS + cls._STATIC, (*arrays, *static), strict=True))
        return model

    def __repr__(self) -> str:
        return (
            f"<Model: {len(self.pulsars)} pulsars, {len(self.terms)} common processes, "
            f"{len(self.names)} free parameters>"
        )
