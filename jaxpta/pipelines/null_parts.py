"""What `null_distribution` finds beside the nulls, all from a few hundred of the stored draws."""

import jax
import numpy as np

from jaxpta.inference.diagnostics import effective_size
from jaxpta.pipelines.null_tasks import SIMULATED_DRAWS, Nulls, stream
from jaxpta.running import parallel_map
from jaxpta.significance.components import Components, components
from jaxpta.significance.contributions import Contributions, contributions
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.simulated import STATISTICS, Tail, exact_nulls, tail

_CORRELATED_DRAWS = 128


def mean_sensitivity(nulls: Nulls) -> Sensitivity:
    """The mean over draws, each in units of its own most sensitive pulsar."""
    pairs, own = map(np.array, zip(*map(jax.jit(Sensitivity.of), nulls.noise_draws), strict=True))
    best = own.max(-1, keepdims=True)
    return Sensitivity((pairs / best[..., None] ** 2).mean(0), (own / best).mean(0))


def exact_tails(nulls: Nulls) -> dict[str, Tail]:
    found, cross = nulls.detection, np.asarray(nulls.whitener.model.cross[0])
    draws = nulls.pool.draws[:SIMULATED_DRAWS]
    each = parallel_map(lambda values: exact_nulls(nulls.whitener(values), cross), draws)
    observed = dict(zip(STATISTICS, (found.ln_bf_hd_curn.value, found.os_snr.value), strict=True))
    tails = parallel_map(lambda name: tail([one[name] for one in each], observed[name]), STATISTICS)
    return dict(zip(STATISTICS, tails, strict=True))


def statistic_parts(nulls: Nulls) -> Components:
    model, draws = nulls.whitener.model, nulls.noise_draws
    values = nulls.pool.draws[: len(draws)]
    squares = 100.0 ** values[:, model.space.names.index("gw_log10_A")]
    variances = np.asarray(jax.vmap(model.common_variances)(values)[0])[:, ::2]
    positions = nulls.detection.array.positions
    return components(draws, squares, variances, positions, stream(nulls.seed, "components"))


def pulsar_contributions(nulls: Nulls) -> Contributions:
    hd, model = nulls.detection.hd, nulls.whitener.model
    draws, weights = np.concatenate(hd.draws), hd.weights.ravel()
    chosen = stream(nulls.seed, "contributions").choice(
        len(draws), _CORRELATED_DRAWS, p=weights / weights.sum()
    )
    effective = effective_size(hd.draws).min() / np.mean(weights**2)
    values = np.asarray(jax.vmap(model.space.complete)(jax.device_put(draws[chosen])))
    return contributions(nulls.whitener, values, effective)
