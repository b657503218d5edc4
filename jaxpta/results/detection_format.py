"""A `Detection` as the groups of `result.nc`."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.data import BinnedArray, CompressedArray, Prepared
from jaxpta.inference.diagnostics import Estimate
from jaxpta.results.detection import AmplitudeLimit, Detection
from jaxpta.results.groups import (
    DRAW,
    attributes,
    columns,
    convergence_group,
    listed_priors,
    read_columns,
    read_convergence,
    read_priors,
    read_table,
)
from jaxpta.results.posterior import Posterior
from jaxpta.significance.optimal import BinnedCorrelations
from jaxpta.significance.sweep import Scrambles

_ESTIMATES = ("ln_bf_hd_curn", "ln_bf_curn_noise", "os_snr")
_PLAIN = ("settings", "diagnostics", "injection", "versions", "seconds")
_ADDED_IN_2 = {"checks": "{}", "upper_limit": "null", "fitted_noise": "{}", "bands": "{}"}


def to_tree(result: Detection) -> xr.DataTree:
    array = result.array
    record = attributes(
        result,
        (*_ESTIMATES, *_PLAIN, "ln_evidence", "problems", "checks", "upper_limit", "fitted_noise"),
        priors=listed_priors(result.priors),
        bands={name: band.tolist() for name, band in result.bands.items()},
        chains_passed=result.convergence.passed,
    )
    parameters = {"parameter": list(result.curn.names)}

    def weighted(posterior: Posterior) -> xr.Dataset:
        draws = {"draws": ((*DRAW, "parameter"), posterior.draws)}
        return xr.Dataset(draws | {"log_weights": (DRAW, posterior.log_weights)}, parameters)

    data: dict[str, Any] = {"positions": (("pulsar", "xyz"), array.positions), "span": array.span}
    if isinstance(array, BinnedArray):
        data |= {"residuals": (("pulsar", "sample"), array.residuals), "cadence": array.cadence}
    else:
        data |= {
            "basis": (("pulsar", "row", "column"), array.basis),
            "data": (("pulsar", "row"), array.data),
            "misfits": ("pulsar", list(array.misfits)),
            "layout": array.layout,
        }
        # Pulsars with fewer columns than the largest are padded with zeros.
        data["basis"] += {}, {"zlib": True, "complevel": 1}
    order = (("place", "chain_and_draw"), result.draw_order)
    groups = {
        "/": xr.Dataset(attrs=record),
        "posterior": _for_arviz(result),
        "observed_data": xr.Dataset(data, {"pulsar": list(array.names)}),
        "curn": weighted(result.curn).assign(order=order),
        "hd": weighted(result.hd),
        "optimal_statistic": columns(result.correlations, "bin").assign(
            snr=(DRAW, result.os_snr_draws)
        ),
        "scrambles": columns(result.scrambles, "scramble", "word"),
        "convergence": convergence_group(result.convergence, result.curn.names),
    }
    return xr.DataTree.from_dict(groups)


def _for_arviz(result: Detection) -> xr.Dataset:
    """Equally weighted Hellings-Downs samples, with the pulsars' parameters along one axis."""
    samples, shape = result.hd.samples(), result.hd.log_weights.shape
    variables: dict[str, Any] = {}
    first = f"{result.array.names[0]}_"
    for family in [name.removeprefix(first) for name in result.priors if name.startswith(first)]:
        names = [f"{pulsar}_{family}" for pulsar in result.array.names]
        if all(name in result.priors for name in names):
            each = [samples.pop(name, np.full(shape, result.priors[name].low)) for name in names]
            variables[family] = ((*DRAW, "pulsar"), np.stack(each, axis=-1))
    variables |= {name: (DRAW, values) for name, values in samples.items()}
    coordinates = dict(zip(DRAW, map(np.arange, shape), strict=True))
    return xr.Dataset(variables, {**coordinates, "pulsar": list(result.array.names)})


def _texts(column: Any) -> tuple[str, ...]:
    return tuple(map(str, column.values))


def from_tree(tree: Any) -> Detection:
    def record(name: str) -> Any:
        return json.loads((_ADDED_IN_2 | tree.attrs)[name])

    observed = tree["observed_data"]
    pulsars, positions = _texts(observed["pulsar"]), observed["positions"].values
    array: Prepared
    if "residuals" in observed:
        array = BinnedArray(pulsars, positions, *read_columns(observed, "cadence", "residuals"))
    else:
        span, basis, data = read_columns(observed, "span", "basis", "data")
        misfits = _texts(observed["misfits"])
        array = CompressedArray(pulsars, positions, float(span), basis, data, misfits)
        if "layout" in observed:
            array = array.with_layout(observed["layout"].item())
    curn, hd = (
        Posterior(_texts(group["parameter"]), *read_columns(group, "draws", "log_weights"))
        for group in (tree["curn"], tree["hd"])
    )
    scalars = {name: record(name) for name in _PLAIN}
    scalars |= {name: Estimate(*record(name)) for name in _ESTIMATES}
    return Detection(
        array=array,
        priors=read_priors(record("priors")),
        ln_evidence={name: Estimate(*pair) for name, pair in record("ln_evidence").items()},
        os_snr_draws=tree["optimal_statistic/snr"].values,
        correlations=read_table(tree["optimal_statistic"], BinnedCorrelations),
        curn=curn,
        hd=hd,
        scrambles=read_table(tree["scrambles"], Scrambles),
        draw_order=tree["curn/order"].values,
        convergence=read_convergence(tree),
        problems=tuple(record("problems")),
        checks={name: Estimate(*pair) for name, pair in record("checks").items()},
        upper_limit=record("upper_limit") and AmplitudeLimit(*record("upper_limit")),
        bands={name: np.array(band) for name, band in record("bands").items()},
        fitted_noise=record("fitted_noise"),
        **scalars,
    )
