"""An `AstroFit` as the groups of `result.nc`."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.astro import (
    Case,
    EqualArray,
    MeasuredSpectrum,
    Parameters,
    Prior,
    SpectrumPosterior,
    TimingData,
    UpperLimit,
)
from jaxpta.astro.predictions import LOG10_BULGE_MASSES, LOG10_CHIRP_MASSES, REDSHIFTS, Predictions
from jaxpta.astro.prior import NAMES
from jaxpta.inference.diagnostics import Estimate
from jaxpta.results.astro import AstroFit
from jaxpta.results.groups import (
    DRAW,
    attributes,
    convergence_group,
    read_columns,
    read_convergence,
    read_table,
)
from jaxpta.results.posterior import Posterior

_PLAIN = ("settings", "diagnostics", "versions", "seconds")
_AXES = {"log10_rho": "point", "log_ratios": ("bin", "point")}
# A stored observation is the first of these whose columns it has.
_KINDS: tuple[Any, ...] = (MeasuredSpectrum, UpperLimit, SpectrumPosterior, TimingData)


def to_tree(result: AstroFit) -> xr.DataTree:
    observation, array, injection = result.case
    record = attributes(
        result,
        (*_PLAIN, "ln_evidence", "best_fit", "problems"),
        array=array,
        injection=injection,
        drop_span_yr=observation.drop_span_yr,
        box=np.array(result.prior).tolist(),
        chains_passed=result.convergence.passed,
    )
    observed = {
        name: (_AXES.get(name, "bin"), values)
        for name, values in observation._asdict().items()
        if isinstance(values, np.ndarray)
    }
    axes = {
        "frequency": result.frequencies,
        "log10_chirp_mass": LOG10_CHIRP_MASSES,
        "redshift": REDSHIFTS,
        "log10_bulge_mass": LOG10_BULGE_MASSES,
    }
    groups = {
        "/": xr.Dataset(attrs=record),
        "posterior": xr.Dataset({name: (DRAW, v) for name, v in result.samples.items()}),
        "prior": xr.Dataset({name: (DRAW, v[None]) for name, v in result.prior_samples.items()}),
        "observed_data": xr.Dataset(observed),
        "convergence": convergence_group(result.convergence, result.free),
    }
    for name, predictions in result.predictions.items():
        fields = zip(predictions._asdict().items(), axes, strict=True)
        groups[f"predictions/{name}"] = xr.Dataset(
            {n: (("set", x), v) for (n, v), x in fields}, axes
        )
    return xr.DataTree.from_dict(groups)


def from_tree(tree: xr.DataTree) -> AstroFit:
    def record(name: str) -> Any:
        return json.loads(tree.attrs[name])

    fields = {name: column.values for name, column in tree["observed_data"].data_vars.items()}
    fields["drop_span_yr"] = record("drop_span_yr")
    kind = next(kind for kind in _KINDS if set(kind._fields) <= fields.keys())
    observation = kind(*map(fields.get, kind._fields))
    array, injection = record("array"), record("injection")
    draws, prior_draws = (
        np.stack(read_columns(tree[group], *NAMES), axis=-1) for group in ("posterior", "prior")
    )
    return AstroFit(
        case=Case(observation, array and EqualArray(*array), injection and Parameters(*injection)),
        prior=Prior(*np.array(record("box"))),
        prior_draws=prior_draws[0],
        posterior=Posterior.unweighted(NAMES, draws),
        ln_evidence=Estimate(*record("ln_evidence")),
        best_fit=Parameters(*record("best_fit")),
        predictions={
            name: read_table(group, Predictions)
            for name, group in tree["predictions"].children.items()
        },
        convergence=read_convergence(tree),
        problems=tuple(record("problems")),
        **{name: record(name) for name in _PLAIN},
    )
