"""What the groups of every `result.nc` are made of: JSON attributes, and tables of columns."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.inference.diagnostics import Convergence
from jaxpta.priors import KINDS, Prior

DRAW = ("chain", "draw")


def attributes(source: Any, names: Iterable[str], **more: Any) -> dict[str, str]:
    """These fields of `source`, and `more`, each as JSON text."""
    record = {name: getattr(source, name) for name in names} | more
    return {name: json.dumps(value) for name, value in record.items()}


def read_attributes(attrs: Mapping[Any, str], names: Iterable[str]) -> dict[str, Any]:
    return {name: json.loads(attrs[name]) for name in names}


def columns(table: Any, *axes: str) -> xr.Dataset:
    """The fields of a named tuple, each along as many of `axes` as it needs."""
    return xr.Dataset({name: (axes[: np.ndim(v)], v) for name, v in table._asdict().items()})


def read_columns(group: Any, *names: str) -> list[Any]:
    return [group[name].values for name in names]


def read_table(group: Any, kind: Any) -> Any:
    """The inverse of `columns`, as a named tuple of this `kind`."""
    return kind(*(v if v.ndim else v.item() for v in read_columns(group, *kind._fields)))


def listed_priors(priors: Mapping[str, Prior]) -> dict[str, list]:
    return {name: [type(prior).__name__, *prior] for name, prior in priors.items()}


def read_priors(listed: Mapping[str, list]) -> dict[str, Prior]:
    return {name: KINDS[kind](*fields) for name, (kind, *fields) in listed.items()}


def convergence_group(convergence: Convergence, names: Iterable[str]) -> xr.Dataset:
    """Whether the chains passed is not in it, but in the attribute `chains_passed` beside it."""
    table = columns(convergence, "parameter").drop_vars("passed")
    return table.assign_coords(parameter=list(names))


def read_convergence(parent: Any) -> Convergence:
    r_hat, size = read_columns(parent["convergence"], "r_hat", "effective_size")
    return Convergence(r_hat, size, json.loads(parent.attrs["chains_passed"]))
