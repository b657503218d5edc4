"""Pulsars that other libraries hold in memory. They are known by their attributes."""

from typing import Any

import numpy as np

from jaxpta.data.pulsar import Pulsar
from jaxpta.errors import InputError

_ENTERPRISE = ("name", "pos", "toas", "residuals", "toaerrs", "Mmat")


def is_pint_pair(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and hasattr(item[0], "designmatrix")


def as_pulsar(item: Any) -> Pulsar:
    """A `Pulsar` of ours, of enterprise's or of discovery's, or PINT's `(model, toas)`."""
    if isinstance(item, Pulsar):
        return item
    if is_pint_pair(item):
        from jaxpta.data.timing.solution import from_pint

        return from_pint(*item)
    if missing := [name for name in _ENTERPRISE if not hasattr(item, name)]:
        raise InputError(
            f"Expected a path, a pulsar or PINT's (model, toas), not a {type(item).__name__} "
            f"(an enterprise pulsar would have {missing[0]!r})."
        )
    backends, radio = getattr(item, "backend_flags", None), getattr(item, "freqs", None)
    return Pulsar(
        name=str(item.name),
        position=item.pos,
        toas=np.asarray(item.toas, float),
        residuals=np.asarray(item.residuals, float),
        errors=np.asarray(item.toaerrs, float),
        backends=np.full(len(item.toas), "") if backends is None else np.asarray(backends, str),
        design=np.asarray(item.Mmat, float),
        noise=dict(getattr(item, "noisedict", None) or {}),
        radio_frequencies=None if radio is None else np.asarray(radio, float),
    )
