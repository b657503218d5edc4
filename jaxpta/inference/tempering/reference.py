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
        return position[: np.prod(shape)].reshape(shape), position[None, np.prod(shape) :]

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

    def without_cross_terms(self, position: Position) -> Array:
        total = self.target.log_likelihoods(*self.split(position)).sum()
        return total + self.log_prior_ratio(position)

    def with_cross_terms(self, position: Position) -> Array:
        model = self.target.model
        total = model.log_likelihood(model.space.restrict(self.values(position)))
        return jnp.where(jnp.isnan(total), -jnp.inf, total) + self.log_prior_ratio(position)

    def redraw(self, key: PRNGKeyArray, position: Position) -> tuple[Position, Array]:
        """A jump: some pulsars, and perhaps the shared variables, are drawn afresh."""
        (pulsars, own), (choice_key, draw_key) = (
            self.target.model.local_shape,
            jax.random.split(key),
        )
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

    def run(self, cross_terms: bool, seed: int) -> Run:
        """A tempered run on the target, or on its model with the cross terms."""
        ratio = Reference.with_cross_terms if cross_terms else Reference.without_cross_terms
        problem = Problem(
            *(Partial(f, self) for f in (Reference.log_density, ratio, Reference.sample))
        )
        proposals, order = [Partial(Reference.redraw, self)], [0] * _REDRAWS
        with contextlib.suppress(InputError):  # the amplitudes may be fixed
            proposals.append(Partial(Reference.through_theta, self, power_shift(self.target.model)))
            order.append(1)
        jumps = Jumps(tuple(proposals), jnp.array(order))
        return Run(problem, _LOCAL_MOVE, "equalised", seed, jumps, _BLOCK_STEPS)
