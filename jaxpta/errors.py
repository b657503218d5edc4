"""The errors that jaxpta raises for input that it cannot analyse, and checks that raise them."""

import difflib
import numbers
import warnings
from collections.abc import Iterable
from typing import Any

import jax


class InputError(ValueError):
    """A file, pulsar or setting cannot be used. The message names it and says what to do."""


class MissingNoise(InputError):
    """A pulsar has no white-noise values at all."""


class ConvergenceWarning(UserWarning):
    """A run ended before its result could be trusted."""


def announced(problems: Iterable[str]) -> tuple[str, ...]:
    """Why a run has not converged. If there is any reason, our caller's caller is warned."""
    if found := tuple(problems):
        warnings.warn("Not converged. " + " ".join(found), ConvergenceWarning, stacklevel=3)
    return found


def nearest(word: str, candidates: Iterable[str]) -> str:
    """The candidate that `word` most resembles, quoted, for use in a message."""
    matches = difflib.get_close_matches(word, list(candidates), n=1, cutoff=0.0)
    return repr(matches[0]) if matches else "none"


def require_count(name: str, value: int, low: int, high: int) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`."""
    if not isinstance(value, numbers.Integral) or value is True or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def require_between(name: str, value: Any, low: float, high: float) -> None:
    """Refuse a setting that is not a number from `low` to `high`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Real)
        or not low <= float(value) <= high
    ):
        raise InputError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}.")


def require_float64() -> None:
    """Refuse to compute in float32, where variances of 1e-40 s^2 underflow."""
    if jax.dtypes.canonicalize_dtype(float).itemsize < 8:
        raise InputError(
            "jaxpta needs float64, and JAX has been switched to float32. "
            "Call jax.config.update('jax_enable_x64', True)."
        )


def require_seed(seed: int) -> None:
    """Refuse a seed that NumPy, JAX and the stored files would not all take."""
    require_count("seed", seed, 0, 2**63 - 1)
