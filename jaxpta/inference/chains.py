"""Running the factorised sampler: several chains, tuned, then extended until they converge."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jaxpta.devices import map_rows, rowwise
from jaxpta.inference import gibbs
from jaxpta.inference.diagnostics import MAX_R_HAT, MOST_DIVERGENT, Convergence, r_hat_and_size
from jaxpta.inference.hamiltonian.metric import fitted_metric
from jaxpta.inference.mixture import Mixture
from jaxpta.inference.shared import Tuning, hamiltonian, redraw_bins
from jaxpta.inference.surrogate import Surrogate
from jaxpta.inference.target import Target
from jaxpta.running import Progress, sampler_key, silent

CHAINS = 4
SWEEPS_PER_DRAW = 8
# Draws of each chain in one compiled call, and in one block of tuning.
_CALL, _BLOCK = 3, 25
_TUNING_BLOCKS = (1, 1, 1, 2)
# A dense metric, and a mixture in many dimensions, need more.
_GRADIENT_TUNING_BLOCKS = (1, 1, 2, 4)
# NUTS is tuned for the first rate, or for the second if too many of its trajectories diverge.
_ACCEPTANCES = 0.8, 0.95
# Every parameter needs this many effective draws before its R-hat means much.
MIN_EFFECTIVE_SIZE = 400


class _Position(NamedTuple):
    """Of one chain, or with a leading axis of all. Each call takes the next `seed`."""

    local: Any
    shared: Any
    step_size: Any
    seed: Any


@rowwise
def _jump(position: _Position, target: Target, wide: gibbs.Proposals) -> _Position:
    """A program of its own, since it takes as long to compile as `_draws` and few runs need it."""
    local, shared, step_size, seed = position
    moved = gibbs.jump(sampler_key(seed), local, shared, target.log_likelihoods, wide)
    return _Position(*moved, step_size, seed + 1)


@rowwise
def _draws(
    position: _Position, target: Target, proposals: gibbs.Proposals, tuning: Tuning
) -> tuple[_Position, tuple[Array, ...]]:
    def draw(carry: tuple, index: Array) -> tuple[tuple, tuple]:
        (state, step_size), own = carry, keys[index]
        local, shared, _ = state
        latent = target.draw_latent(own[0], local, shared)
        sweeps = partial(gibbs.sweeps, own[1], proposals=proposals, count=SWEEPS_PER_DRAW)
        gradient, divergent = jnp.zeros(0), jnp.array(False)
        if not target.walks:
            of_local = target.given_shared(shared, latent)
            local = sweeps(state, lambda local, _: of_local(local), moves_shared=False).local
            given = own[2], target, local, shared, latent, proposals.shared
            if target.needs_gradients:
                shared, step_size, gradient, divergent = hamiltonian(*given, step_size, tuning)
            else:
                shared = redraw_bins(*given)
            state = gibbs.GibbsState.at(local, shared)
        else:
            both = partial(target.log_likelihoods, latent=latent)
            idle = ~target.share.any() & (target.root is None)
            known, shortcut = (index > 0) & (latent is None), None
            if (fit := target.surrogate) is not None:
                shortcut = gibbs.Shortcut(target.roughly().log_likelihoods, fit.trusted)
            state = sweeps(state, both, known=known, idle=idle, shortcut=shortcut)
        kept = *state[:2], target.values(*state[:2]), gradient, divergent
        return (state, step_size), kept

    keys = jax.random.split(sampler_key(position.seed), (_CALL, 3))
    start = gibbs.GibbsState.at(position.local, position.shared), position.step_size
    (state, step_size), kept = lax.scan(draw, start, jnp.arange(_CALL))
    return _Position(state.local, state.shared, step_size, position.seed + 1), kept


class Chains:
    """Chains on one target. They start from the prior, or from where the chains `like` are.

    With a `rival`, proposals for a second mode, every third draw starts with a `gibbs.jump`. Only
    a target without a latent variable may have one.
    """

    def __init__(self, target: Target, rng: np.random.Generator, like: Chains | None = None):
        self.target, self._rng = target, rng
        if target.walks and target.root is None:
            known = (
                like.target.surrogate
                if like is not None and like.target.model is target.model
                else None
            )
            surrogate = known.inherited() if known else Surrogate.blank(target.model)
            self.target = target._replace(surrogate=surrogate)
        local, shared = (part.shape for part in target.free)
        seeds = rng.integers(2**62, size=CHAINS)
        starts = [rng.normal(size=(CHAINS, *shape)) for shape in (local, shared)]
        self._positions = _Position(starts[0], starts[1], np.full(CHAINS, 0.1), seeds)
        self.proposals = gibbs.Proposals(Mixture.prior(*local), Mixture.prior(*shared))
        self.rival: gibbs.Proposals | None = None
        self._metric: np.ndarray = np.eye(shared[1])
        self._acceptance = _ACCEPTANCES[0]
        if like is not None:
            self._positions, self.proposals = like._positions._replace(seed=seeds), like.proposals
            self._metric, self._acceptance = like._metric, like._acceptance
        self._blocks: list[list[np.ndarray]] = []

    def _stacked(self, field: int) -> np.ndarray:
        return np.concatenate([block[field] for block in self._blocks], axis=1)

    @property
    def values(self) -> np.ndarray:
        """The draws of all parameters so far. Axes: chain, draw, parameter."""
        return self._stacked(2)

    @property
    def divergences(self) -> int:
        return int(self._stacked(4).sum())

    def __len__(self) -> int:
        """The number of draws in each chain."""
        return sum(block[0].shape[1] for block in self._blocks)

    def extend(self, draws: int, gain: float = 0.0) -> None:
        """Add at least `draws` to each chain. A Hamiltonian step adapts at the rate `gain`."""

        def run(position: _Position) -> tuple[_Position, list[np.ndarray]]:
            position, calls = jax.device_put(position), []
            for _ in range(-(-draws // _CALL)):
                if wide is not None:
                    position = _jump(position, self.target, wide)
                position, kept = _draws(position, self.target, self.proposals, tuning)
                calls.append(kept)
            axis, columns = position.seed.ndim, zip(*jax.device_get(calls), strict=True)
            return position, [np.concatenate(column, axis) for column in columns]

        wide = self.rival and gibbs.Proposals(
            self.proposals.local.blended(self.rival.local),
            self.proposals.shared.blended(self.rival.shared),
        )
        tuning = jax.device_put(Tuning(self._metric, np.array(gain), np.array(self._acceptance)))
        self._positions, block = map_rows(run, self._positions, CHAINS)
        self._blocks.append(block)

    def fitted(self, prior_weight: float = 0.05) -> gibbs.Proposals:
        """Mixtures fitted to the draws so far."""
        pooled = (np.concatenate(self._stacked(field)) for field in (0, 1))
        return gibbs.Proposals(
            *map(Mixture.fit, pooled, [prior_weight] * 2, self.target.free, strict=True)
        )

    def refit(self) -> None:
        self.proposals, target = self.fitted(), self.target
        if target.surrogate is not None:
            draws = np.concatenate(self.values.swapaxes(0, 1))
            surrogate = target.surrogate.updated(target.model, draws, target.share, self._rng)
            self.target = target._replace(surrogate=surrogate)

    def tune(self, brief: bool = False) -> Chains:
        """Warm up, refitting the proposals several times. Those draws are dropped.

        Chains that start close to their target may be `brief`.
        """
        rounds = _GRADIENT_TUNING_BLOCKS if self.target.needs_gradients else _TUNING_BLOCKS
        for blocks in rounds[-2:] if brief else rounds:
            self._blocks = []
            self.extend(blocks * _BLOCK, gain=0.6)
            self.refit()
            if self.target.needs_gradients:
                draws, gradients = (np.concatenate(self._stacked(field)) for field in (1, 3))
                self._metric = fitted_metric(draws[:, 0], np.nan_to_num(gradients))
        if self.target.needs_gradients:
            if self.divergences > MOST_DIVERGENT / 2 * CHAINS * len(self):
                self._acceptance = _ACCEPTANCES[1]
            self.extend(2 * _BLOCK, gain=0.2)
        self._blocks = []
        return self

    def converge(
        self, shared_size: int, max_draws: int, progress: Progress = silent, stage: str = "Sampling"
    ) -> Convergence:
        """Extend until all R-hats pass and each shared parameter has `shared_size` effective draws.

        No chain grows much beyond `max_draws`.
        """
        model = self.target.model
        is_shared = np.array(model.space.free) >= np.prod(model.local_shape)
        needed = np.where(is_shared, max(shared_size, MIN_EFFECTIVE_SIZE), MIN_EFFECTIVE_SIZE)
        goal = max(len(self), min(max_draws, 8 * _BLOCK))
        while True:
            while len(self) < goal:
                self.extend(min(goal - len(self), 2 * _BLOCK))
                progress(stage, 0.9 * len(self) / (goal + 4 * _BLOCK))
            r_hat, size = r_hat_and_size(model.space.restrict(self.values))
            shortfall = max((needed / size).max(), (r_hat.max() - 1) / (MAX_R_HAT - 1))
            passed = bool((size >= needed).all() and (r_hat < MAX_R_HAT).all())
            if passed or len(self) >= max_draws:
                progress(stage, 1.0)
                return Convergence(r_hat, size, passed)
            goal = min(max_draws, int(len(self) * np.clip(1.05 * np.nan_to_num(shortfall), 1.2, 2)))
            # Refits grow rarer as the run grows, so adaptation diminishes and the draws stay valid.
            self.refit()
