"""A `Significance` as `result.nc`: its detection's groups, and the group `significance`."""

import json
from typing import Any

import numpy as np
import xarray as xr

from jaxpta.results import detection_format
from jaxpta.results.significance import Significance
from jaxpta.significance.components import Components, Parts
from jaxpta.significance.contributions import Contributions
from jaxpta.significance.independent import IndependentSkies
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.simulated import Tail
from jaxpta.significance.sweep import Scrambles

_PLAIN = ("settings", "problems", "versions", "seconds")


def _columns(table: Any, *axes: str) -> xr.Dataset:
    return xr.Dataset({name: (axes[: np.ndim(v)], v) for name, v in table._asdict().items()})


def to_tree(result: Significance) -> xr.DataTree:
    record = {name: json.dumps(getattr(result, name)) for name in _PLAIN}
    groups = {
        "/": xr.Dataset({"order": (("place", "chain_and_draw"), result.draw_order)}, attrs=record),
        "sweeps": xr.Dataset(),
        "patterns": _columns(result.components.patterns, "pattern"),
        "spectrum": _columns(result.components.spectrum, "bin"),
        "angles": xr.Dataset({"covariance": (("bin", "other"), result.components.covariance)}),
        "contributions": _columns(result.contributions, "pulsar"),
        "sensitivity": _columns(result.sensitivity, "pulsar", "other"),
        "independent": _columns(result.independent, "sky", "pulsar", "xyz"),
        "given": xr.Dataset({"positions": (("sky", "pulsar", "xyz"), result.given)}),
    }
    groups |= {f"sweeps/{k}": _columns(table, "sky", "word") for k, table in result.sweeps.items()}
    for name, nulls in result.samples.items():
        groups[f"samples/{name}"] = xr.Dataset({k: (f"{k}_index", v) for k, v in nulls.items()})
        groups[f"exact/{name}"] = _columns(result.exact[name], "point")
    tree = detection_format.to_tree(result.detection)
    tree["significance"] = xr.DataTree.from_dict(groups)
    return tree


def from_tree(whole: xr.DataTree) -> Significance:
    tree: Any = whole["significance"]

    def read(kind: Any, group: str) -> Any:
        columns = (tree[group][name].values for name in kind._fields)
        return kind(*(values if values.ndim else values.item() for values in columns))

    record = {name: json.loads(tree.attrs[name]) for name in _PLAIN}
    parts = read(Parts, "patterns"), read(Parts, "spectrum")
    return Significance(
        detection=detection_format.from_tree(whole),
        sweeps={kind: read(Scrambles, f"sweeps/{kind}") for kind in tree["sweeps"].children},
        samples={
            name: {kind: values.values for kind, values in group.data_vars.items()}
            for name, group in tree["samples"].children.items()
        },
        exact={name: read(Tail, f"exact/{name}") for name in tree["exact"].children},
        components=Components(*parts, tree["angles/covariance"].values),
        contributions=read(Contributions, "contributions"),
        sensitivity=read(Sensitivity, "sensitivity"),
        independent=read(IndependentSkies, "independent"),
        given=tree["given/positions"].values,
        draw_order=tree["order"].values,
        problems=tuple(record.pop("problems")),
        **record,
    )
