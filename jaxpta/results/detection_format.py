"""A `Detection` as the groups of `result.nc`."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.data import BinnedArray, CompressedArray, Prepared
from jaxpta.inference.diagnostics import Convergence, Estimate
from jaxpta.priors import KINDS
from jaxpta.results.detection import AmplitudeLimit, Detection
from jaxpta.results.posterior import Posterior
from jaxpta.significance.optimal import BinnedCorrelations
from jaxpta.significance.sweep import Scrambles

_ESTIMATES = ("ln_bf_hd_curn", "ln_bf_curn_noise", "os_snr")
_PLAIN = ("settings", "diagnostics", "injection", "versions", "seconds")
_ADDED_IN_2 = {"checks": "{}", "upper_limit": "null", "fitted_noise": "{}", "bands": "{}"}
_DRAW = ("chain", "draw")


def to_tree(result: Detection) -> xr.DataTree:
    array = result.array
    record = {
        name: getattr(result, name) for name in (*_ESTIMATES, *_PLAIN, "ln_evidence", "problems")
    }
    record["priors"] = {name: [type(p).__name__, *p] for name, p in result.priors.items()}
    record |= {name: getattr(result, name) for name in ("checks", "upper_limit", "fitted_noise")}
    record["bands"] = {name: band.tolist() for name, band in result.bands.items()}
    record["chains_passed"] = result.convergence.passed
    attributes = {name: json.dumps(value) for name, value in record.items()}
    parameters = {"parameter": list(result.curn.names)}

    def weighted(posterior: Posterior) -> xr.Dataset:
        draws = {"draws": ((*_DRAW, "parameter"), posterior.draws)}
        return xr.Dataset(draws | {"log_weights": (_DRAW, posterior.log_weights)}, parameters)

    def columns(table: Any, axis: str) -> xr.Dataset:
        fields = {name: v for name, v in table._asdict().items() if isinstance(v, np.ndarray)}
        return xr.Dataset({name: ((axis, "word")[: v.ndim], v) for name, v in fields.items()})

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
        "/": xr.Dataset(attrs=attributes),
        "posterior": _for_arviz(result),
        "observed_data": xr.Dataset(data, {"pulsar": list(array.names)}),
        "curn": weighted(result.curn).assign(order=order),
        "hd": weighted(result.hd),
        "optimal_statistic": columns(result.correlations, "bin").assign(
            snr=(_DRAW, result.os_snr_draws)
        ),
        "scrambles": columns(result.scrambles, "scramble"),
        "convergence": columns(result.convergence, "parameter").assign_coords(parameters),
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
            columns = [samples.pop(name, np.full(shape, result.priors[name].low)) for name in names]
            variables[family] = ((*_DRAW, "pulsar"), np.stack(columns, axis=-1))
    variables |= {name: (_DRAW, values) for name, values in samples.items()}
    coordinates = dict(zip(_DRAW, map(np.arange, shape), strict=True))
    return xr.Dataset(variables, {**coordinates, "pulsar": list(result.array.names)})


def from_tree(tree: xr.DataTree) -> Detection:
    def record(name: str) -> Any:
        return json.loads((_ADDED_IN_2 | tree.attrs)[name])

    def read(group: str, *names: str) -> list[Any]:
        return [tree[group][name].values for name in names]

    def text(group: str, name: str) -> tuple[str, ...]:
        return tuple(map(str, read(group, name)[0]))

    pulsars, (positions,) = text("observed_data", "pulsar"), read("observed_data", "positions")
    array: Prepared
    if "residuals" in tree["observed_data"]:
        array = BinnedArray(pulsars, positions, *read("observed_data", "cadence", "residuals"))
    else:
        span, basis, data = read("observed_data", "span", "basis", "data")
        misfits = text("observed_data", "misfits")
        array = CompressedArray(pulsars, positions, float(span), basis, data, misfits)
        if "layout" in tree["observed_data"]:
            array = array.with_layout(tree["observed_data/layout"].item())
    r_hat, size = read("convergence", "r_hat", "effective_size")
    scalars = {name: record(name) for name in _PLAIN}
    scalars |= {name: Estimate(*record(name)) for name in _ESTIMATES}
    return Detection(
        array=array,
        priors={name: KINDS[kind](*fields) for name, (kind, *fields) in record("priors").items()},
        ln_evidence={name: Estimate(*pair) for name, pair in record("ln_evidence").items()},
        os_snr_draws=read("optimal_statistic", "snr")[0],
        correlations=BinnedCorrelations(*read("optimal_statistic", *BinnedCorrelations._fields)),
        curn=Posterior(text("curn", "parameter"), *read("curn", "draws", "log_weights")),
        hd=Posterior(text("hd", "parameter"), *read("hd", "draws", "log_weights")),
        scrambles=Scrambles(*read("scrambles", *Scrambles._fields)),
        draw_order=read("curn", "order")[0],
        convergence=Convergence(r_hat, size, record("chains_passed")),
        problems=tuple(record("problems")),
        checks={name: Estimate(*pair) for name, pair in record("checks").items()},
        upper_limit=record("upper_limit") and AmplitudeLimit(*record("upper_limit")),
        bands={name: np.array(band) for name, band in record("bands").items()},
        fitted_noise=record("fitted_noise"),
        **scalars,
    )
