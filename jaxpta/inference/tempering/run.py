"""A tempered run as one resumable object: tuning first, then batches of fixed memory."""

import json
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpta.errors import InputError
from jaxpta.files import atomic
from jaxpta.inference.tempering import blocks
from jaxpta.inference.tempering.algorithm import Jumps, Move, Problem, TemperingState, Tuning
from jaxpta.inference.tempering.evidence import Batches
from jaxpta.inference.tempering.ladders import LADDERS

FORMAT_VERSION = 1
_TUNING_BLOCKS = (1, 1, 1, 2, 2, 2, 4, 4, 4)
# On reaching this many batches, neighbours merge in pairs.
_MOST_BATCHES = 256
_DRAWS_PER_BATCH = 64


class Record(NamedTuple):
    """One row for each batch of steps. `rates` are the means of `TemperingInfo`'s fields."""

    batches: Batches
    draws: np.ndarray
    rates: np.ndarray

    @classmethod
    def joined(cls, *records: Record) -> Record:
        return jax.tree.map(lambda *rows: np.concatenate(rows), *records)

    def halved(self) -> Record:
        draws = self.draws.reshape(len(self.draws) // 2, -1, self.draws.shape[-1])
        if draws.shape[1] > _DRAWS_PER_BATCH:
            draws = draws[:, 1::2]
        return Record(self.batches.merged(2), draws, (self.rates[::2] + self.rates[1::2]) / 2)


class Run:
    """`advance` does one more piece of work. What it does depends only on what `save` writes.

    The functions of `problem` and `jumps` must be pytrees, as `jax.tree_util.Partial` makes them.
    One compiled call takes `block_steps`.
    """

    def __init__(
        self, problem: Problem, move: Move, ladder: str, seed: int, jumps: Jumps, block_steps: int
    ):
        self.problem, self.jumps, self._move, self._block_steps = problem, jumps, move, block_steps
        self.settings = {"move": move.name, "ladder": ladder, "seed": int(seed)}
        self.settings |= {"jumps": len(jumps.proposals), "block_steps": block_steps}
        self._key, key = jax.random.split(jax.random.key(seed))
        draws, log_priors = jax.device_get(blocks.prior_draws(key, problem))
        if draws.ndim != 2 or log_priors.ndim != 1 or not np.isfinite(log_priors).all():
            raise InputError(
                "sample_prior must return a vector where log_prior is one finite number."
            )
        values = np.asarray(blocks.start(draws, problem).log_likelihoods)
        if values.ndim != 1 or not (values < np.inf).all() or not np.isfinite(values).any():
            raise InputError(
                "log_likelihood must return one number, never NaN or plus infinity, and be finite "
                "over a fair part of the prior."
            )
        self._prior_draw = draws[0]  # tells one prior from another in a checkpoint
        # The last gap is a stepping stone from the prior, which needs only its better draws.
        best, typical = np.quantile(values[np.isfinite(values)], [1.0, 0.5])
        self._ladder = LADDERS[ladder](floor=min(0.1, 0.3 / max(best - typical, 1.0)))
        betas = self._ladder.first()
        usable = draws[np.resize(np.flatnonzero(np.isfinite(values)), len(betas))]
        scales = np.tile(draws.std(0), (len(betas), 1))
        self.state = blocks.start(usable, problem)
        self.tuning = Tuning(*jax.device_put((betas, np.full(len(betas), 0.1), scales)))
        self.record: Record | None = None
        # Blocks run, tuning rounds done, and blocks in one batch.
        self._counts = {"blocks": 0, "rounds": 0, "batch": 1}

    @property
    def steps(self) -> int:
        """Steps since the tuning ended."""
        return (
            0
            if self.record is None
            else len(self.record.draws) * self._counts["batch"] * self._block_steps
        )

    def advance(self) -> None:
        if self._counts["rounds"] < len(_TUNING_BLOCKS):
            self._tune()
            return
        batch = self._batch(self._counts["batch"])
        self.record = batch if self.record is None else Record.joined(self.record, batch)
        if len(self.record.draws) == _MOST_BATCHES:
            self.record = self.record.halved()
            self._counts["batch"] *= 2

    def _block(self, gain: float) -> blocks.Block:
        key = jax.random.fold_in(self._key, self._counts["blocks"])
        self._counts["blocks"] += 1
        self.state, self.tuning, block = blocks.run_block(
            key,
            self.state,
            self.tuning,
            gain,
            self.problem,
            self.jumps,
            self._move,
            self._block_steps,
        )
        return jax.device_get(block)

    def _tune(self) -> None:
        self._block(gain=0.5)  # settles on the new ladder
        measured = [self._block(gain=0.1) for _ in range(_TUNING_BLOCKS[self._counts["rounds"]])]
        rungs, last = len(self.tuning.betas), self._counts["rounds"] == len(_TUNING_BLOCKS) - 1
        positions, self.tuning = blocks.retuned(self.state, self.tuning, measured, self._ladder)
        self.state = blocks.start(positions, self.problem)
        # The last round is repeated until it adds no rung.
        self._counts["rounds"] += not (last and len(positions) > rungs)
        if self._counts["rounds"] == len(_TUNING_BLOCKS):
            for gain in (0.3, 0.05, 0.02):
                self._block(gain)

    def _batch(self, size: int) -> Record:
        if size > 1:
            return Record.joined(self._batch(size // 2), self._batch(size // 2)).halved()
        block = self._block(gain=0.0)
        rates = np.hstack([block.acceptance, block.swap_rates, block.jump_rates, block.round_trips])
        batches = Batches.of(np.asarray(block.log_likelihoods), np.asarray(self.tuning.betas))
        return Record(batches, np.asarray(block.draws)[None], rates[None])

    def save(self, path: Path) -> None:
        arrays: dict[str, Any] = self.state._asdict() | self.tuning._asdict()
        if self.record is not None:
            arrays |= self.record.batches._asdict() | {
                "draws": self.record.draws,
                "rates": self.record.rates,
            }
        header = {
            "format_version": FORMAT_VERSION,
            "settings": self.settings,
            "counts": self._counts,
        }
        with atomic([path], overwrite=True) as (draft,), draft.open("wb") as file:
            np.savez(file, tempering=json.dumps(header), prior_draw=self._prior_draw, **arrays)

    def restore(self, path: Path) -> None:
        """Go on from a file that `save` wrote for the same problem and settings."""
        try:
            with path.open("rb") as file, np.load(file) as archive:
                arrays = dict(archive)
            header = json.loads(arrays["tempering"].item())
        except (OSError, EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile) as error:
            raise InputError(
                f"{path} exists, and is not a checkpoint of temper: {error!r}"
            ) from error
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer jaxpta. Upgrade to read it.")
        state = TemperingState(*(jnp.asarray(arrays[name]) for name in TemperingState._fields))

        def same_prior() -> bool:
            # Without refreshing, the draws only start the run, and may come from a longer one.
            stored = arrays["prior_draw"]
            return not self._move.refresh or np.allclose(
                stored, self._prior_draw, rtol=1e-9, atol=0
            )

        if (
            header["settings"] != self.settings
            or arrays["prior_draw"].shape != self._prior_draw.shape
            or not same_prior()
            or not np.allclose(
                blocks.start(state.positions, self.problem).log_likelihoods,
                state.log_likelihoods,
                rtol=1e-9,
            )
        ):
            raise InputError(
                f"{path} is from another problem, move, ladder or seed. "
                "Delete it, or choose another place."
            )
        self.state, self._counts = state, header["counts"]
        self.tuning = Tuning(*(jnp.asarray(arrays[name]) for name in Tuning._fields))
        if "draws" in arrays:
            batches = Batches(*(arrays[name] for name in Batches._fields))
            self.record = Record(batches, arrays["draws"], arrays["rates"])
