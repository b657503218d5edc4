"""Par and tim files, through PINT. Import these late: PINT is optional, and slow to load."""

from importlib.util import find_spec

from jaxpta.errors import InputError

if find_spec("pint") is None or find_spec("pint.toa") is None:  # `pint` is also a units library
    raise InputError(
        "Par and tim files are read by PINT, which is not installed: pip install 'jaxpta[timing]'."
    )
