"""Tempering a model from a fitted, normalised reference in place of its prior.

With `q` the reference, rung `beta` samples `q (prior x likelihood / q)^beta`. The evidence is the
same for any `q`, and one near the posterior needs a few rungs where the prior needs hundreds.
Positions are the factorised sampler's standard normal variables.
"""

import contextlib
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.stats import norm
from jax.tree_util import Partial
from jaxtyping import Array, Float, PRNGKeyArray

from jaxpta.errors import InputError
from jaxpta.inference.gibbs import Proposals
from jaxpta.inference.target import Target
from jaxpta.inference.tempering.algorithm import MOVES, Jump, Jumps, Position, Problem
from jaxpta.inference.tempering.run import Run
from jaxpta.inference.tempering.shift import power_shift

_REDRAWS = 8
# Few steps a block, and few local moves a step: a likelihood call is dear, and redraws do more.
_BLOCK_STEPS = 8
_LOCAL_MOVE = MOVES["random_walk"]._replace(repeats=1)


class Reference(NamedTuple):
    """A mixture for each pulsar's own variables, and one for the shared ones."""

    target: Target
    mixtures: Proposals

    def split(self, position: Position) -> tuple[Array, Array]:
        shape = self.target.model.local_shape
        shared = position[np.prod(shape) :].reshape(self.target.free[1].shape)
        return position[: np.prod(shape)].reshape(shape), shared

    def values(self, position: Position) -> Float[Array, " parameter"]:
        return self.target.model.space.prior.from_normal(position)

    def log_prior_ratio(self, position: Position) -> Array:
        pairs = zip(self.mixtures, self.split(position), strict=True)
        return sum((mixture.log_prior_ratio(part).sum() for mixture, part in pairs), jnp.zeros(()))

    def log_density(self, position: Position) -> Array:
        return norm.logpdf(position).sum() - self.log_prior_ratio(position)

    def sample(self, key: PRNGKeyArray) -> Position:
        pairs = zip(self.mixtures, jax.random.split(key), strict=True)
        return jnp.concatenate([mixture.sample(key, 1).ravel() for mixture, key in pairs])

    def log_weight(self, position: Position) -> Array:
        """ln of the target's prior times likelihood, over the reference."""
        total = self.target.log_likelihoods(*self.split(position)).sum()
        return total + self.log_prior_ratio(position)

    def log_posterior(self, position: Position) -> Array:
        """The target's, not normalised."""
        return self.target.log_likelihoods(*self.split(position)).sum() - position @ position / 2

    def cross_terms(self, position: Position) -> Array:
        """What they add to the target's ln L."""
        ratio = self.target.model.split_log_likelihood(self.values(position))[1]
        return jnp.where(jnp.isnan(ratio), -jnp.inf, ratio)

    def redraw(self, key: PRNGKeyArray, position: Position) -> tuple[Position, Array]:
        """A jump: some pulsars, and perhaps the shared variables, are drawn afresh."""
        pulsars, own = self.target.model.local_shape
        choice_key, draw_key = jax.random.split(key)
        lots = jax.random.uniform(choice_key, (pulsars + 2,))
        chosen = lots[1:] < jnp.append(jnp.full(pulsars, 0.1 + 0.5 * lots[0]), 0.5)
        widths = np.array([own] * pulsars + [len(position) - pulsars * own])
        moved = jnp.where(jnp.repeat(chosen, widths), self.sample(draw_key), position)
        return moved, self.log_density(position) - self.log_density(moved)

    def through_theta(
        self, jump: Jump, key: PRNGKeyArray, position: Position
    ) -> tuple[Position, Array]:
        """A `jump` of the model's `theta`, as one of the standard normal variables."""
        space, values = self.target.model.space, self.values(position)
        theta, log_ratio = jump(key, space.restrict(values))
        proposed = space.complete(theta)
        moved = jnp.where(proposed == values, position, space.prior.to_normal(proposed))
        # The change of variables: prior(theta) d theta = normal(position) d position.
        log_ratio += space.prior.log_density(proposed) - space.prior.log_density(values)
        return moved, log_ratio + (moved @ moved - position @ position) / 2

    def to_target(self, seed: int) -> Run:
        """A run from the reference to the target's posterior. It gives the target's evidence."""
        functions = Reference.log_density, Reference.log_weight, Reference.sample
        problem = Problem(*(Partial(function, self) for function in functions))
        return Run(problem, _LOCAL_MOVE, "equalised", seed, self._jumps(), _BLOCK_STEPS)

    def to_cross_terms(self, draws: np.ndarray, seed: int) -> Run:
        """A run on from that posterior, starting at some of its `draws`. It gives ln BF.

        The hottest rung moves like the others: reusing the draws would hide their own error.
        """
        problem = Problem(
            Partial(Reference.log_posterior, self),
            Partial(Reference.cross_terms, self),
            Partial(_one_of, jnp.array(draws[-256:])),
        )
        move = _LOCAL_MOVE._replace(refresh=False)
        return Run(problem, move, "equalised", seed, self._jumps(), _BLOCK_STEPS)

    def _jumps(self) -> Jumps:
        proposals, order = [Partial(Reference.redraw, self)], [0] * _REDRAWS
        with contextlib.suppress(InputError):  # the amplitudes may be fixed
            proposals.append(Partial(Reference.through_theta, self, power_shift(self.target.model)))
            order.append(1)
        return Jumps(tuple(proposals), jnp.array(order))


def _one_of(draws: Array, key: PRNGKeyArray) -> Position:
    return jax.random.choice(key, draws)
