"""`temper`: run parallel tempering until the posterior and the evidence can be trusted."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from jaxpta.errors import (
    InputError,
    announced,
    require_choice,
    require_count,
    require_float64,
    require_seed,
)
from jaxpta.files import PathLike, require_writable
from jaxpta.inference.diagnostics import MAX_R_HAT, Estimate, r_hat_and_size
from jaxpta.inference.tempering import evidence
from jaxpta.inference.tempering.algorithm import MOVES, Jump, Jumps, LogDensity, Problem
from jaxpta.inference.tempering.ladders import LADDERS
from jaxpta.inference.tempering.run import Record, Run
from jaxpta.running import Progress, silent

_BLOCK_STEPS = 64
_FEWEST_BATCHES, _CHECK_EVERY = 96, 16
_FEWEST_ROUND_TRIPS = 50
_FEWEST_INDEPENDENT = 80
_CHECKPOINT_SECONDS = 30.0


@dataclass(frozen=True, eq=False, repr=False)
class Tempered:
    """Posterior draws and the evidence. Check `converged` first; `problems` says why not.

    `ln_evidence` is by stepping stones, and `ln_evidence_thermodynamic` by thermodynamic
    integration. `acceptance` is of the moves at each of `betas`, and `swap_rates` between them.
    `jump_rates` has each jump's acceptance at the posterior.
    """

    draws: np.ndarray
    ln_evidence: Estimate
    ln_evidence_thermodynamic: Estimate
    betas: np.ndarray
    acceptance: np.ndarray
    swap_rates: np.ndarray
    jump_rates: np.ndarray
    round_trips: int
    steps: int
    problems: tuple[str, ...]

    @property
    def converged(self) -> bool:
        return not self.problems

    def __repr__(self) -> str:
        verdict = (
            ["NOT CONVERGED: do not use these figures.", *self.problems] if self.problems else []
        )
        figures = [
            f"ln Z = {self.ln_evidence}; by integration, {self.ln_evidence_thermodynamic}",
            f"{len(self.betas)} temperatures, {self.steps:,} steps, {self.round_trips:,} round "
            f"trips, swap rates {self.swap_rates.min():.2f} to {self.swap_rates.max():.2f}",
        ]
        return "\n".join(verdict + figures)


def temper(
    log_prior: LogDensity,
    log_likelihood: LogDensity,
    sample_prior: Callable[[PRNGKeyArray], Array],
    seed: int = 0,
    *,
    move: str = "hmc",
    ladder: str = "equalised",
    jumps: Sequence[Jump] | Jump = (),
    error: float = 0.1,
    max_steps: int = 1_000_000,
    checkpoint: PathLike | None = None,
    progress: Progress = silent,
) -> Tempered:
    """Sample a posterior over a vector by parallel tempering, until ln Z has this `error`.

    The three functions must work under `jit` and `vmap`. `move` is "hmc", "mala" or "random_walk",
    which needs no gradient. `ladder` is "equalised" or "cornish-sampson". Each step also tries
    each of `jumps`, which takes a key and a position, and returns a proposal and ln of its Hastings
    ratio. The run is saved to the file `checkpoint` as it goes, and resumes from it with the draws
    of an unbroken run.
    """
    require_float64()
    require_seed(seed)
    require_count("max_steps", max_steps, 1, 10**10)
    require_choice("move", move, MOVES)
    require_choice("ladder", ladder, LADDERS)
    if not error > 0:
        raise InputError(f"error must be positive, not {error}.")
    problem = Problem(*map(Partial, (log_prior, log_likelihood, sample_prior)))
    jumps = [jumps] if callable(jumps) else list(jumps)
    own = Jumps(tuple(map(Partial, jumps)), jnp.arange(len(jumps)) if jumps else None)
    run = Run(problem, MOVES[move], ladder, seed, own, _BLOCK_STEPS)
    path = None if checkpoint is None else Path(checkpoint).expanduser()
    result = finish(run, error, max_steps, path, progress, "Tempering")
    announced(result.problems)
    return result


def finish(
    run: Run, error: float, max_steps: int, path: Path | None, progress: Progress, stage: str
) -> Tempered:
    """Advance `run` until it has converged or used its steps, with a checkpoint at `path`."""
    if path:
        require_writable([path], overwrite=True)
        if path.exists():
            run.restore(path)
    saved, done = time.monotonic(), 0.0
    progress(stage, 0.0)
    while True:
        batches = 0 if run.record is None else len(run.record.draws)
        if run.record is not None and batches >= _FEWEST_BATCHES and batches % _CHECK_EVERY == 0:
            result = _judge(run, run.record, error)
            if result.converged or run.steps >= max_steps:
                break
            done = max(done, min(0.95, done + 0.02, (error / result.ln_evidence.error) ** 2))
        done = max(done, 0.5 * min(1.0, batches / _FEWEST_BATCHES))
        progress(stage, done)
        run.advance()
        if path and time.monotonic() - saved > _CHECKPOINT_SECONDS:
            run.save(path)
            saved = time.monotonic()
    if path:
        run.save(path)
    progress(stage, 1.0)
    return result


def _judge(run: Run, record: Record, error: float) -> Tempered:
    betas, draws = np.asarray(run.tuning.betas), np.concatenate(record.draws)
    edges = [len(betas), 2 * len(betas) - 1, -1]
    acceptance, swap_rates, jump_rates, trips = np.split(record.rates.mean(0), edges)
    round_trips = round(trips.item() * run.steps)
    stones = evidence.stepping_stone(record.batches)
    r_hat = r_hat_and_size(draws.reshape(2, -1, draws.shape[-1]))[0].max()
    independent = evidence.independent_batches(record.batches)
    checks = [
        (stones.error <= error, f"The error of ln Z is {stones.error:.3g}, not {error}."),
        (round_trips >= _FEWEST_ROUND_TRIPS, f"Only {round_trips} round trips reached the prior."),
        (
            independent >= _FEWEST_INDEPENDENT,
            f"ln Z rests on {independent:.0f} independent batches.",
        ),
        (r_hat < MAX_R_HAT, f"R-hat between the run's quarters is {r_hat:.3f}."),
    ]
    return Tempered(
        draws=draws,
        ln_evidence=stones,
        ln_evidence_thermodynamic=evidence.thermodynamic(record.batches, betas),
        betas=betas,
        acceptance=acceptance,
        swap_rates=swap_rates,
        jump_rates=jump_rates,
        round_trips=round_trips,
        steps=run.steps,
        problems=tuple(problem for passed, problem in checks if not passed),
    )
