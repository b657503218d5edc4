"""A `Significance` as `result.nc`: its detection's groups, and the group `significance`."""

from typing import Any

import xarray as xr

from jaxpta.results import detection_format
from jaxpta.results.groups import attributes, columns, read_attributes, read_table
from jaxpta.results.significance import Significance
from jaxpta.significance.components import Components, Parts
from jaxpta.significance.contributions import Contributions
from jaxpta.significance.independent import IndependentSkies
from jaxpta.significance.optimal import Sensitivity
from jaxpta.significance.simulated import Tail
from jaxpta.significance.sweep import Scrambles

_PLAIN = ("settings", "problems", "versions", "seconds")


def to_tree(result: Significance) -> xr.DataTree:
    record = attributes(result, _PLAIN)
    groups = {
        "/": xr.Dataset({"order": (("place", "chain_and_draw"), result.draw_order)}, attrs=record),
        "sweeps": xr.Dataset(),
        "patterns": columns(result.components.patterns, "pattern"),
        "spectrum": columns(result.components.spectrum, "bin"),
        "angles": xr.Dataset({"covariance": (("bin", "other"), result.components.covariance)}),
        "contributions": columns(result.contributions, "pulsar"),
        "sensitivity": columns(result.sensitivity, "pulsar", "other"),
        "independent": columns(result.independent, "sky", "pulsar", "xyz"),
        "given": xr.Dataset({"positions": (("sky", "pulsar", "xyz"), result.given)}),
    }
    groups |= {f"sweeps/{k}": columns(table, "sky", "word") for k, table in result.sweeps.items()}
    for name, nulls in result.samples.items():
        groups[f"samples/{name}"] = xr.Dataset({k: (f"{k}_index", v) for k, v in nulls.items()})
        groups[f"exact/{name}"] = columns(result.exact[name], "point")
    tree = detection_format.to_tree(result.detection)
    tree["significance"] = xr.DataTree.from_dict(groups)
    return tree


def from_tree(whole: xr.DataTree) -> Significance:
    tree: Any = whole["significance"]
    record = read_attributes(tree.attrs, _PLAIN)
    parts = read_table(tree["patterns"], Parts), read_table(tree["spectrum"], Parts)
    return Significance(
        detection=detection_format.from_tree(whole),
        sweeps={
            kind: read_table(tree[f"sweeps/{kind}"], Scrambles) for kind in tree["sweeps"].children
        },
        samples={
            name: {kind: values.values for kind, values in group.data_vars.items()}
            for name, group in tree["samples"].children.items()
        },
        exact={name: read_table(tree[f"exact/{name}"], Tail) for name in tree["exact"].children},
        components=Components(*parts, tree["angles/covariance"].values),
        contributions=read_table(tree["contributions"], Contributions),
        sensitivity=read_table(tree["sensitivity"], Sensitivity),
        independent=read_table(tree["independent"], IndependentSkies),
        given=tree["given/positions"].values,
        draw_order=tree["order"].values,
        problems=tuple(record.pop("problems")),
        **record,
    )
