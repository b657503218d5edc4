"""The evidence of a model without cross terms, by quadrature: a check on the samplers.

Given the common parameters, the evidence is a product of one small integral for each pulsar. Each
pulsar has a lattice rule over its own parameters, and a last rule covers the common ones.
"""

import math
import numbers
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy.special import logsumexp, softmax

from jaxpta.errors import ConvergenceWarning, InputError
from jaxpta.inference.diagnostics import Estimate
from jaxpta.inference.lattice import Axis, Rule
from jaxpta.likelihood import Model
from jaxpta.priors import Normal, Prior
from jaxpta.running import Progress, parallel_map, silent, worker_jit

# The budget of one pass: nodes in a rule, and pairs of a common node and a pulsar's node.
MAX_NODES = 2**16
MAX_PAIRS = 2**22

_OWN_NODES = 256
_COMMON_NODES = 128
_COOLING = 2.5
# The rules cover a Normal prior to this many standard deviations.
_REACH = 12
_BATCH = 16
_TASKS = 16


def quadrature_evidence(model: Model, error: float = 0.03, progress: Progress = silent) -> Estimate:
    """ln of the integral of `exp(model.log_likelihood)` over the prior, with no random numbers.

    The model may have no cross terms, and at most two free common parameters. The rules are doubled
    until the scatter among their coarser parts and the last change of the value are both within
    `error`, and the larger of the two is the error returned. If that takes more than `MAX_NODES`
    nodes in a rule or `MAX_PAIRS` likelihoods in a pass, a `ConvergenceWarning` says so.
    """
    _check(model, error)
    rules, value = _first_rules(model, progress)
    reached, own, common = math.inf, rules[0].size, rules[-1].size
    own, common = (2 * size if size > 1 else 1 for size in (own, common))
    while True:
        progress("Quadrature", min(1.0, error / reached))
        rules = [*(rule._replace(size=own) for rule in rules[:-1]), rules[-1]._replace(size=common)]
        previous, (value, shares) = value, _integrate(model, rules)
        variances = [rule.variance(share) for rule, share in zip(rules, shares, strict=True)]
        reached = max(math.sqrt(sum(variances)), abs(value - previous))
        if reached <= error or max(own, common) >= MAX_NODES or own * common >= MAX_PAIRS:
            break
        rules = [rule.refitted(share) for rule, share in zip(rules, shares, strict=True)]
        if own > 1 and sum(variances[:-1]) >= variances[-1]:
            own *= 2
        else:
            common *= 2
    progress("Quadrature", 1.0)

    problem = f"Its error is {reached:.2g}, not {error:g}, at {own:,} x {common:,} nodes."
    if name := _out_of_reach(model, rules, shares):
        reached, problem = math.inf, f"The data pull {name} far outside its Normal prior."
    if not reached <= error:
        warnings.warn(f"Quadrature not converged. {problem}", ConvergenceWarning, stacklevel=2)
    return Estimate(value, reached)


def _check(model: Model, error: float) -> None:
    if not isinstance(error, numbers.Real) or not error > 0:
        raise InputError(f"error must be a positive number, not {error!r}.")
    if any(cross is not None for cross in model.cross):
        raise InputError(
            "Quadrature needs a model without cross terms, such as common=[] or "
            "[Process('curn')]. Use jaxpta.temper for this one."
        )
    if (own := max(map(len, _groups(model)[:-1]))) > 3:
        raise InputError(
            f"Quadrature takes at most 3 free parameters for a pulsar, and one has {own}. "
            "Fix the others with priors=, or use jaxpta.temper."
        )
    if len(common := _groups(model)[-1]) > 2:
        raise InputError(
            f"Quadrature takes at most 2 free common parameters, and the model has {len(common)}. "
            "Fix the others with priors=, or use jaxpta.temper."
        )


def _groups(model: Model) -> list[np.ndarray]:
    """Where each pulsar's free parameters are among all parameters, and last the common ones."""
    (pulsars, own), free = model.local_shape, np.array(model.space.free, dtype=int)
    return np.split(free, np.searchsorted(free, own * np.arange(1, pulsars + 1)))


def _first_rules(model: Model, progress: Progress) -> tuple[list[Rule], float]:
    """Coarse rules that have found the posterior, and the evidence that they give.

    An even rule would miss a peak that fills a millionth of the prior. So the rules follow the peak
    as an exponent on the likelihood rises from where all the data weigh as much as one datum.

    Until each pulsar's likelihood has its full weight, their integrals enter as a geometric mean.
    In a product, a loud common process would save every pulsar the cost of locating its own noise,
    draw all the nodes, and then lose to a distant peak in a single stage.
    """
    groups = _groups(model)
    sizes = [_OWN_NODES if any(map(len, groups[:-1])) else 1] * len(model.pulsars)
    sizes.append(_COMMON_NODES if len(groups[-1]) else 1)
    rules = [Rule(sizes[at], (Axis(),) * len(group), at) for at, group in enumerate(groups)]
    stages = math.ceil(math.log(2 * model.bins * len(model.pulsars), _COOLING))
    for stage in range(stages + 1):
        exponent = _COOLING ** (stage - stages)
        inner = min(1.0, exponent * len(model.pulsars))
        value, shares = _integrate(model, rules, inner, exponent / inner)
        rules = [rule.refitted(share) for rule, share in zip(rules, shares, strict=True)]
        progress("Placing nodes", (stage + 1) / (stages + 1))
    return rules, value


def _range(prior: Prior) -> tuple[float, float]:
    if isinstance(prior, Normal):
        reach = _REACH * prior.sd
        return max(prior.low, prior.mean - reach), min(prior.high, prior.mean + reach)
    return prior.low, prior.high


def _out_of_reach(model: Model, rules: list[Rule], shares: list[np.ndarray]) -> str | None:
    """A parameter whose posterior comes up to where `_range` cuts its prior short."""
    priors = model.space.prior.unstack()
    for rule, group, share in zip(rules, _groups(model), shares, strict=True):
        for at, places in zip(group, rule.nodes()[0], strict=True):
            low, high = _range(prior := priors[at])
            near = (places < 0.05) & (low > prior.low) | (places > 0.95) & (high < prior.high)
            if share @ near > 1e-3:
                return model.space.names[at]
    return None


@jax.jit
def _log_density(prior: Prior, values: Array) -> Array:
    return prior.log_density(values)


@worker_jit
def _log_likelihoods(
    model: Model, own: Float[Array, "node own"], common: Float[Array, " common"]
) -> Float[Array, "node pulsar"]:
    def at_node(values: Array) -> Array:
        return model.pulsar_log_likelihoods(jnp.concatenate([values, common]))

    # A covariance that is singular to rounding, far beyond any data, must not spoil the sum.
    return jnp.fmax(jax.lax.map(at_node, own, batch_size=_BATCH), -1e100)


def _nodes(
    model: Model, rules: list[Rule], groups: list[np.ndarray]
) -> tuple[Float[np.ndarray, "node parameter"], Float[np.ndarray, "node rule"]]:
    """Rules of one size side by side: all parameters, and ln of each rule's weight times prior."""
    priors = model.space.prior.unstack()
    low, high = np.array(list(map(_range, priors))).T
    values, columns = np.tile(low, (rules[0].size, 1)), []
    for rule, group in zip(rules, groups, strict=True):
        places, log_weights = rule.nodes()
        values[:, group] += (high - low)[group] * places.T
        for at in group:
            log_density = np.asarray(_log_density(priors[at], values[:, at]))
            log_weights += log_density + np.log(high[at] - low[at])
        columns.append(log_weights)
    return values, np.column_stack(columns)


def _integrate(
    model: Model, rules: list[Rule], inner: float = 1.0, outer: float = 1.0
) -> tuple[float, list[np.ndarray]]:
    """ln of the evidence, and for each rule the share of it that each node holds.

    `inner` is an exponent on each pulsar's likelihood, and `outer` one on each pulsar's integral.
    """
    groups, local = _groups(model), math.prod(model.local_shape)
    own, own_weights = _nodes(model, rules[:-1], groups[:-1])
    common, common_weights = _nodes(model, rules[-1:], groups[-1:])
    # In blocks of one shape, since each shape is compiled anew.
    blocks = jax.device_put(np.split(own[:, :local], max(1, len(own) // _OWN_NODES)))

    def over(nodes: np.ndarray) -> tuple[list[float], np.ndarray]:
        """ln of what each of these common nodes holds, and each pulsar's node with them all."""
        totals, held = [], np.full(own_weights.shape, -np.inf)
        for node in nodes:
            parts = [_log_likelihoods(model, block, common[node, local:]) for block in blocks]
            table = inner * np.concatenate(parts) + own_weights
            table -= (tops := table.max(0))
            sums = np.log(np.exp(table).sum(0))
            totals.append(outer * (tops + sums).sum() + common_weights[node, 0])
            held = np.logaddexp(held, table - sums + totals[-1])
        return totals, held

    tasks = np.split(np.arange(len(common)), min(len(common), _TASKS))
    totals, held = zip(*parallel_map(over, tasks), strict=True)
    own_shares = softmax(logsumexp(held, axis=0), axis=0)
    return float(logsumexp(np.ravel(totals))), [*own_shares.T, softmax(np.ravel(totals))]
