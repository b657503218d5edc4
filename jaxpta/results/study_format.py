"""A `Study` as `result.nc`. Its table is the root group."""

import xarray as xr

from jaxpta.results.groups import attributes, read_attributes
from jaxpta.results.study import Study

_PLAIN = ("settings", "problems", "versions")


def to_tree(result: Study) -> xr.DataTree:
    return xr.DataTree(result.table.assign_attrs(attributes(result, _PLAIN)))


def from_tree(tree: xr.DataTree) -> Study:
    settings, problems, versions = read_attributes(tree.attrs, _PLAIN).values()
    return Study(tree.to_dataset().drop_attrs(), settings, tuple(problems), versions)
