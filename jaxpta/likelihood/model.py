"""`Model`: red noise in each pulsar and any common processes, over an array's data."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.data import AnyArray, BinnedArray, prepare
from jaxpta.errors import InputError, require_float64
from jaxpta.likelihood.binned import BinnedKernel
from jaxpta.likelihood.defaults import default_priors, local_priors
from jaxpta.likelihood.layout import build_kernel, ceilings
from jaxpta.likelihood.modes import Modes
from jaxpta.likelihood.own import OwnBins, own_bins
from jaxpta.likelihood.parameters import ABSENT, ParameterSpace
from jaxpta.likelihood.process import Process, bins_by_label
from jaxpta.priors import Prior
from jaxpta.sky import off_diagonal
from jaxpta.spectra import FreeSpectrum, Spectrum, power_law

Theta = Float[Array, " free"]
Values = Float[Array, " parameter"]


class _Term(NamedTuple):
    """What compiled code needs to know of a process."""

    spectrum: Spectrum
    bins: int


@jax.tree_util.register_pytree_node_class
class Model:
    """Power-law red noise on `red_bins` frequencies in each pulsar, plus the `common` processes.

    Where an array's noise model gives a pulsar other bins, or DM or chromatic noise, it has those.
    The timing model is marginalised. For TOAs, white noise is fixed and `red_bins` defaults to 30.
    For a `BinnedArray`, each pulsar's white noise is a parameter, and the default is all bins.
    `priors` maps a parameter's name, or a family such as `red_noise_gamma` for all pulsars, to a
    pair `(low, high)`, a number (which fixes it) or a prior from `jaxpta.priors`.

    A model is a pytree, and its methods of `theta`, the vector of the free parameters `names`, are
    pure: use them under `jit`, `vmap` and `grad`.
    """

    _ARRAYS = ("kernel", "space", "span", "own", "cross")
    _STATIC = ("pulsars", "red_bins", "bins", "local_shape", "terms")

    def __init__(
        self,
        array: AnyArray,
        common: Sequence[Process] | Process = (),
        red_bins: int | None = None,
        priors: Mapping[str, Any] | None = None,
    ) -> None:
        require_float64()
        common = [common] if isinstance(common, Process) else list(common)
        if not all(isinstance(process, Process) for process in common):
            raise InputError(f"common must be a list like [Process('hd')], not {common!r}.")
        small, self.red_bins, bins = prepare(array, red_bins, bins_by_label(common))
        self.pulsars = small.names
        self.span = jnp.asarray(small.span)
        own = own_bins(small, self.red_bins)
        self.own: tuple[OwnBins, ...] = jax.device_put(tuple(own.values()))
        self.kernel: Any
        if isinstance(small, BinnedArray):
            self.kernel, self.bins = BinnedKernel.of(small), small.bins
        else:
            self.bins, lowest = int(small.starts.max()), max(bins, default=0)
            ceiling = ceilings(small, own, lowest)
            self.kernel = build_kernel(small.basis, small.data, ceiling, lowest)
            for misfit in small.noise_problems:
                warnings.warn(misfit, stacklevel=2)
        local = local_priors(small, own)
        # The parameters start with this many pulsars' own, this many each; the rest are common.
        self.local_shape = len(small), len(local) // len(small)
        self.space = ParameterSpace.of(default_priors(local, common, self.binned), priors or {})
        self.terms = tuple(_Term(p.spectrum, count) for p, count in zip(common, bins, strict=True))
        crosses = [off_diagonal(process.matrix(small.positions)) for process in common]
        self.cross = tuple(cross if np.any(cross) else None for cross in crosses)

    @property
    def binned(self) -> bool:
        """Whether the data are evenly sampled."""
        return isinstance(self.kernel, BinnedKernel)

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters, in the order of `theta`."""
        return self.space.free_names

    @property
    def priors(self) -> dict[str, Prior]:
        """The prior of every parameter, the fixed ones included."""
        pairs = zip(self.space.names, self.space.prior.unstack(), strict=True)
        return {name: prior for name, prior in pairs if not name.startswith(ABSENT)}

    @property
    def common_bins(self) -> int:
        return max((term.bins for term in self.terms), default=0)

    @property
    def working_bytes(self) -> int:
        """About the memory of one evaluation of every pulsar, without cross terms."""
        return 6 * sum(leaf.nbytes for leaf in jax.tree.leaves(self.kernel))

    @property
    def free_spectrum(self) -> bool:
        """Whether the only common process has one parameter for each of its bins."""
        return len(self.terms) == 1 and isinstance(self.terms[0].spectrum, FreeSpectrum)

    def parameters(self, values: Mapping[str, Any]) -> Theta:
        """`theta` from values under enterprise's names. Keys of other models are ignored."""
        require_float64()
        return self.space.vector(values)

    def named(self, theta: Float[Array, "*batch free"]) -> dict[str, Array]:
        """The inverse of `parameters`. It names gradients and batches of draws too."""
        return {name: theta[..., index] for index, name in enumerate(self.names)}

    @jax.jit
    def log_likelihood(self, theta: Theta) -> Float[Array, ""]:
        """ln L. For TOAs it is relative to white noise alone."""
        values = self.space.complete(theta)
        if all(cross is None for cross in self.cross):
            return self.pulsar_log_likelihoods(values).sum()
        return jnp.add(*self.split_log_likelihood(values))

    @jax.jit
    def log_prior(self, theta: Theta) -> Float[Array, ""]:
        """The normalised log prior density."""
        require_float64()
        return self.space.prior.log_density(self.space.complete(theta))

    @jax.jit
    def sample_prior(self, key: PRNGKeyArray) -> Theta:
        """One draw from the prior."""
        return self.from_normal(jax.random.normal(key, (len(self.names),)))

    @jax.jit
    def from_normal(self, scores: Theta) -> Theta:
        """The `theta` that has the prior's distribution if `scores` are standard normal."""
        require_float64()
        every = jnp.zeros(len(self.space.names)).at[np.array(self.space.free, int)].set(scores)
        return self.space.restrict(self.space.prior.from_normal(every))

    # Samplers and sweeps use the methods below, whose `values` include the fixed parameters.

    def _arguments(self, values: Values) -> list[tuple[Array, ...]]:
        ends = np.cumsum(
            [math.prod(self.local_shape), *(len(t.spectrum.priors) for t in self.terms)]
        )
        return [jnp.unstack(values[start:end]) for start, end in itertools.pairwise(ends)]

    def common_bin_variances(self, values: Values) -> list[Float[Array, " bin"]]:
        """For each common process, the variance of a coefficient in each bin, in s^2."""
        return [
            spectrum(jnp.arange(1.0, bins + 1) / self.span, *arguments) / self.span
            for (spectrum, bins), arguments in zip(self.terms, self._arguments(values), strict=True)
        ]

    def common_variances(self, values: Values) -> list[Float[Array, " column"]]:
        """The same for the sine and the cosine of each bin."""
        return [jnp.repeat(variances, 2) for variances in self.common_bin_variances(values)]

    def joint_prior(self, values: Values) -> Any:
        """ln of the factor by which spectra with a `joint_prior` tie their parameters together."""
        pairs = zip(self.terms, self._arguments(values), strict=True)
        return sum(getattr(t.spectrum, "joint_prior", lambda *_: 0.0)(*args) for t, args in pairs)

    def own_variances(self, values: Values) -> Float[Array, "pulsar bin"]:
        """The variance of the pulsars' own noise in each bin."""
        require_float64()
        own = values[: np.prod(self.local_shape)].reshape(self.local_shape).T[..., None]
        total = jnp.zeros((len(self.pulsars), self.bins))
        for index, (frequencies, widths) in enumerate(self.own):
            total += power_law(frequencies, *own[2 * index : 2 * index + 2]) * widths
        return total + 10 ** own[-1] / self.span if self.binned else total

    def summed(self, common: Sequence[Array], share: Any) -> Float[Array, " bin"]:
        """A `share` of the common bins' variances, which may differ between the processes."""
        total = jnp.zeros(self.bins)
        for part, variances in zip(jnp.broadcast_to(share, len(common)), common, strict=True):
            total += jnp.pad(part * variances, (0, self.bins - len(variances)))
        return total

    def variances(self, values: Values, share: Any = 1.0) -> Float[Array, "pulsar bin"]:
        """The variance in each bin: the pulsars' own noise, plus `share` of the common one."""
        return self.own_variances(values) + self.summed(self.common_bin_variances(values), share)

    def pulsar_log_likelihoods(self, values: Values) -> Float[Array, " pulsar"]:
        """Each pulsar's ln L without cross terms."""
        return self.kernel.log_likelihoods(self.variances(values))

    def split_log_likelihood(self, values: Values) -> tuple[Float[Array, ""], Float[Array, ""]]:
        """ln L without cross terms, and what they add."""
        log_likelihoods, modes = self.whiten(values)
        pairs = zip(self.common_variances(values), self.cross, strict=True)
        terms = [(variances, cross) for variances, cross in pairs if cross is not None]
        return log_likelihoods.sum(), self.kernel.log_likelihood_ratio(modes, terms)

    def whiten(self, values: Values, share: Any = 1.0) -> tuple[Float[Array, " pulsar"], Modes]:
        """Each pulsar's ln L, and the common modes, not yet scaled by any process's variances."""
        return self.kernel.whiten(self.variances(values, share), self.common_bins)

    def tree_flatten(self) -> tuple[list[Any], tuple[Any, ...]]:
        fields = vars(self)
        return [fields[name] for name in self._ARRAYS], tuple(fields[name] for name in self._STATIC)

    @classmethod
    def tree_unflatten(cls, static: tuple[Any, ...], arrays: Sequence[Any]) -> Model:
        model = object.__new__(cls)
        vars(model).update(zip(cls._ARRAYS + cls._STATIC, (*arrays, *static), strict=True))
        return model

    def __repr__(self) -> str:
        return (
            f"<Model: {len(self.pulsars)} pulsars, {len(self.terms)} common processes, "
            f"{len(self.names)} free parameters>"
        )
