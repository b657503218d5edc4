"""Pulsars as feather files that jaxpta, enterprise and discovery open."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import feather

from jaxpta.data.pulsar import Pulsar

_RADIO_FREQUENCY = 1400.0  # MHz
_DISTANCE = [1.0, 0.2]  # kpc, with its error


def is_from_feather(pulsar: Pulsar) -> bool:
    return pulsar.origin.lower().endswith(".feather")


def file_name(pulsar: Pulsar) -> str:
    """That of its feather file, or else its own name, less what a file's name cannot hold."""
    if is_from_feather(pulsar):
        return Path(pulsar.origin).name
    return re.sub(r"[^\w+-]", "_", pulsar.name) + ".feather"


def write_pulsar(pulsar: Pulsar, path: Path) -> None:
    """A pulsar that was read from a feather file keeps all of that file but its residuals."""
    if is_from_feather(pulsar):
        table = feather.read_table(pulsar.origin)
        metadata = json.loads(table.schema.metadata[b"json"])
        place = table.column_names.index("residuals")
        table = table.set_column(place, "residuals", [pulsar.residuals])
    else:
        table, metadata = _built(pulsar)
    noise = (metadata.get("noisedict") or {}) | dict(pulsar.noise)
    text = json.dumps(metadata | {"noisedict": noise})
    feather.write_feather(table.replace_schema_metadata({"json": text}), path)


def _built(pulsar: Pulsar) -> tuple[pa.Table, dict]:
    """enterprise needs the solar system's columns. They are NaN, so nothing can use them unseen."""
    ones, (x, y, z) = np.ones(len(pulsar.toas)), pulsar.position.tolist()
    columns = {"toas": pulsar.toas, "stoas": pulsar.toas, "toaerrs": pulsar.errors}
    radio = _RADIO_FREQUENCY if pulsar.radio_frequencies is None else pulsar.radio_frequencies
    columns |= {"residuals": pulsar.residuals, "freqs": radio * ones}
    columns |= dict.fromkeys(["backend_flags", "telescope", "flags_f"], pulsar.backends)
    columns |= {f"Mmat_{index}": column for index, column in enumerate(pulsar.design.T)}
    columns |= {f"pos_t_{index}": part * ones for index, part in enumerate(pulsar.position)}
    columns |= {f"sunssb_{index}": np.nan * ones for index in range(6)}
    columns |= {f"planetssb_{body}_{index}": np.nan * ones for body, index in np.ndindex(9, 6)}
    metadata = {"name": pulsar.name, "pos": [x, y, z], "pdist": _DISTANCE, "_pdist": _DISTANCE}
    metadata |= {"theta": np.arccos(z), "phi": np.arctan2(y, x) % (2 * np.pi)}
    fitted = [f"M{index}" for index in range(pulsar.design.shape[1])]
    return pa.table(columns), metadata | {"dm": 0.0, "dmx": None, "fitpars": fitted, "setpars": []}
