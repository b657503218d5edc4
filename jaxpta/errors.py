"""The errors that jaxpta raises for input that it cannot analyse, and checks that raise them."""

import difflib
import math
import numbers
import warnings
from collections.abc import Collection, Generator, Iterable
from contextlib import contextmanager
from typing import Any, cast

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


@contextmanager
def naming(subject: object) -> Generator[None]:
    """Start the message of any `InputError` with the file or table that it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject}: {error}") from None


def nearest(word: str, candidates: Iterable[str]) -> str:
    """The candidate that `word` most resembles, quoted, for use in a message."""
    matches = difflib.get_close_matches(word, list(candidates), n=1, cutoff=0.0)
    return repr(matches[0]) if matches else "none"


def require_known(kind: str, name: str, names: Collection[str]) -> None:
    """Refuse a name that is not among many."""
    if name not in names:
        raise InputError(f"No {kind} is named {name!r}; the nearest is {nearest(name, names)}.")


def require_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Refuse a setting that is not one of a few words."""
    if value not in (words := list(choices)):
        raise InputError(f"{name} must be one of {', '.join(words)}; not {value!r}.")


def require_count(name: str, value: int, low: int, high: int) -> None:
    """Refuse a setting that is not a whole number from `low` to `high`."""
    if not isinstance(value, numbers.Integral) or value is True or not low <= value <= high:
        raise InputError(f"{name} must be a whole number from {low:,} to {high:,}, not {value!r}.")


def require_between(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float. A setting that is not a number from `low` to `high` is refused."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and low <= cast(float, value) <= high):
        limits = f" from {low:g} to {high:g}" if low > -math.inf else ""
        raise InputError(f"{name} must be a number{limits}, not {value!r}.")
    return float(value)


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


def require_max_draws(max_draws: int) -> None:
    """Refuse a limit on a chain's length that is below one block of draws, or out of reach."""
    require_count("max_draws", max_draws, 25, 1_000_000)
