"""A `NoiseFit` as the groups of `result.nc`."""

from typing import Any

import numpy as np
import xarray as xr

from jaxpta.results.groups import (
    DRAW,
    attributes,
    convergence_group,
    listed_priors,
    read_attributes,
    read_columns,
    read_convergence,
    read_priors,
)
from jaxpta.results.noise import NoiseFit, PulsarNoise, Whitened
from jaxpta.results.posterior import Posterior

_PLAIN = ("settings", "versions", "seconds")
_OWN = ("processes", "dictionary", "best_fit", "diagnostics")


def to_tree(result: NoiseFit) -> xr.DataTree:
    record = attributes(result, (*_PLAIN, "problems"), pulsars=list(result.pulsars))
    groups = {"/": xr.Dataset(attrs=record)}
    # Groups are numbered, since not every pulsar's name can be that of a group.
    for number, own in enumerate(result.pulsars.values()):
        backends, codes = np.unique(own.whitened.backends, return_inverse=True)
        record = attributes(
            own,
            (*_OWN, "notes"),
            priors=listed_priors(own.priors),
            chains_passed=own.convergence.passed,
            backends=backends.tolist(),
        )
        toas = {"mjd": own.whitened.mjd, "residual": own.whitened.residuals, "backend": codes}
        parts = {
            "": xr.Dataset(attrs=record),
            "/posterior": xr.Dataset(
                {"value": ((*DRAW, "parameter"), own.posterior.draws)},
                {"parameter": list(own.priors)},
            ),
            "/convergence": convergence_group(own.convergence, own.free),
            "/whitened": xr.Dataset({name: ("toa", column) for name, column in toas.items()}),
        }
        groups |= {f"pulsars/{number}{name}": part for name, part in parts.items()}
    return xr.DataTree.from_dict(groups)


def _pulsar(group: Any) -> PulsarNoise:
    record = read_attributes(group.attrs, group.attrs)
    mjd, residuals, codes = read_columns(group["whitened"], "mjd", "residual", "backend")
    return PulsarNoise(
        priors=read_priors(record["priors"]),
        posterior=Posterior.unweighted(record["priors"], group["posterior/value"].values),
        convergence=read_convergence(group),
        whitened=Whitened(mjd, residuals, np.array(record["backends"])[codes]),
        notes=tuple(record["notes"]),
        **{name: record[name] for name in _OWN},
    )


def from_tree(tree: xr.DataTree) -> NoiseFit:
    names, problems = read_attributes(tree.attrs, ("pulsars", "problems")).values()
    return NoiseFit(
        pulsars={name: _pulsar(tree[f"pulsars/{number}"]) for number, name in enumerate(names)},
        problems=tuple(problems),
        **read_attributes(tree.attrs, _PLAIN),
    )
