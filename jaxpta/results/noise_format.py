"""A `NoiseFit` as the groups of `result.nc`."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.inference.diagnostics import Convergence
from jaxpta.priors import KINDS
from jaxpta.results.noise import NoiseFit, PulsarNoise, Whitened
from jaxpta.results.posterior import Posterior

_PLAIN = ("settings", "versions", "seconds")
_OWN = ("processes", "dictionary", "best_fit", "diagnostics")


def _texts(record: dict[str, Any]) -> dict[str, str]:
    return {name: json.dumps(value) for name, value in record.items()}


def to_tree(result: NoiseFit) -> xr.DataTree:
    record = {name: getattr(result, name) for name in (*_PLAIN, "problems")}
    groups = {"/": xr.Dataset(attrs=_texts(record | {"pulsars": list(result.pulsars)}))}
    # Groups are numbered, since not every pulsar's name can be that of a group.
    for number, own in enumerate(result.pulsars.values()):
        record = {name: getattr(own, name) for name in (*_OWN, "notes")}
        record["priors"] = {name: [type(p).__name__, *p] for name, p in own.priors.items()}
        r_hat, size, record["chains_passed"] = own.convergence
        backends, codes = np.unique(own.whitened.backends, return_inverse=True)
        columns = {"mjd": own.whitened.mjd, "residual": own.whitened.residuals, "backend": codes}
        parts = {
            "": xr.Dataset(attrs=_texts(record | {"backends": backends.tolist()})),
            "/posterior": xr.Dataset(
                {"value": (("chain", "draw", "parameter"), own.posterior.draws)},
                {"parameter": list(own.priors)},
            ),
            "/convergence": xr.Dataset(
                {"r_hat": ("parameter", r_hat), "effective_size": ("parameter", size)},
                {"parameter": own.free},
            ),
            "/whitened": xr.Dataset({name: ("toa", column) for name, column in columns.items()}),
        }
        groups |= {f"pulsars/{number}{name}": part for name, part in parts.items()}
    return xr.DataTree.from_dict(groups)


def _pulsar(group: Any) -> PulsarNoise:
    record = {name: json.loads(text) for name, text in group.attrs.items()}
    draws = group["posterior/value"].values
    mjd, residuals, codes = (group["whitened"][n].values for n in ("mjd", "residual", "backend"))
    r_hat, size = (group["convergence"][name].values for name in ("r_hat", "effective_size"))
    return PulsarNoise(
        priors={name: KINDS[kind](*fields) for name, (kind, *fields) in record["priors"].items()},
        posterior=Posterior(tuple(record["priors"]), draws, np.zeros(draws.shape[:2])),
        convergence=Convergence(r_hat, size, record["chains_passed"]),
        whitened=Whitened(mjd, residuals, np.array(record["backends"])[codes]),
        notes=tuple(record["notes"]),
        **{name: record[name] for name in _OWN},
    )


def from_tree(tree: xr.DataTree) -> NoiseFit:
    names = json.loads(tree.attrs["pulsars"])
    return NoiseFit(
        pulsars={name: _pulsar(tree[f"pulsars/{number}"]) for number, name in enumerate(names)},
        problems=tuple(json.loads(tree.attrs["problems"])),
        **{name: json.loads(tree.attrs[name]) for name in _PLAIN},
    )
