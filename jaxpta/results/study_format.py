"""A `Study` as `result.nc`. Its table is the root group."""

import json

import xarray as xr

from jaxpta.results.study import Study

_PLAIN = ("settings", "problems", "versions")


def to_tree(result: Study) -> xr.DataTree:
    record = {name: json.dumps(getattr(result, name)) for name in _PLAIN}
    return xr.DataTree(result.table.assign_attrs(record))


def from_tree(tree: xr.DataTree) -> Study:
    settings, problems, versions = (json.loads(tree.attrs[name]) for name in _PLAIN)
    return Study(tree.to_dataset().drop_attrs(), settings, tuple(problems), versions)
