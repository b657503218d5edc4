"""Small pulsars and files to test on."""

import json
from dataclasses import fields, is_dataclass

import jax
import numpy as np
import pyarrow as pa
from pyarrow import feather

import jaxpta
from jaxpta.spectra import DAY, YEAR


def make_pulsar(index=0, years=8.0, epochs=40, backends=("430_ASP", "L-wide_PUPPI"), **changes):
    """One to three TOAs an epoch, backends interleaved, and residuals that fit the noise values."""
    rng = np.random.default_rng(index)
    name = changes.pop("name", f"J{index:02d}00+1000")
    starts = 58000 * DAY - np.sort(rng.uniform(0, years * YEAR, epochs))[::-1]
    epoch = np.repeat(np.arange(epochs), 1 + np.arange(epochs) % 3)
    toas = starts[epoch] + 0.2 * (np.arange(len(epoch)) - np.searchsorted(epoch, epoch))
    errors = rng.uniform(2e-7, 6e-7, len(toas))
    noise = {}
    for number, backend in enumerate(backends):
        prefix = f"{name}_{backend}" if backend else name
        noise[f"{prefix}_efac"] = 1.1 + 0.1 * number
        noise[f"{prefix}_log10_t2equad"] = -6.8 + 0.1 * number
        noise[f"{prefix}_log10_ecorr"] = -6.9 + 0.1 * number
    position, time = rng.normal(size=3), (toas - toas.mean()) / YEAR
    fields = {
        "position": position / np.linalg.norm(position),
        "toas": toas,
        "residuals": rng.normal(0, 1.25 * errors),
        "errors": errors,
        "backends": np.array(backends)[epoch % len(backends)],
        "design": np.column_stack([np.vander(time, 3), np.sin(2 * np.pi * time)]),
        "noise": noise,
    }
    return jaxpta.Pulsar(name=name, **fields | changes)


def array_of(*pulsars, convention=None):
    return jaxpta.PulsarArray.from_pulsars(pulsars, convention)


def write_feather(pulsar, path, embed=True, drop=(), **columns):
    """A file laid out as enterprise writes it, with `columns` replaced and `drop` left out."""
    design = {f"Mmat_{index}": column for index, column in enumerate(pulsar.design.T)}
    table = {
        "toas": pulsar.toas,
        "toaerrs": pulsar.errors,
        "residuals": pulsar.residuals,
        "backend_flags": pulsar.backends,
        **dict(sorted(design.items())),
        **columns,
    }
    metadata = {"name": pulsar.name, "pos": list(pulsar.position)}
    if embed:
        metadata["noisedict"] = dict(pulsar.noise)
    table = pa.table({name: column for name, column in table.items() if name not in drop})
    feather.write_feather(table.replace_schema_metadata({"json": json.dumps(metadata)}), path)
    return path


def inner_products(array, bins=5):
    """`F' N^-1 F` and `F' N^-1 r` side by side, in units of microseconds."""
    small = jaxpta.compress(array, bins)
    columns = np.concatenate([1e-6 * small.basis, small.data[..., None]], axis=-1)
    return 1e-6 * small.basis.mT @ columns


def typical_values(pulsars, seed=0, common=("gw",)):
    rng, values = np.random.default_rng(seed), {}
    for prefix in [*(f"{name}_red_noise" for name in pulsars), *common]:
        values[f"{prefix}_log10_A"] = rng.uniform(-14.5, -13.0)
        values[f"{prefix}_gamma"] = rng.uniform(2.0, 5.0)
    return values


SMALL_NULLS = {"scrambles": 50, "phase_shifts": 30, "os_draws": 3000, "simulations": 2000}


def flattened(value):
    if is_dataclass(value):
        return {field.name: flattened(getattr(value, field.name)) for field in fields(value)}
    return value


def assert_same_nulls(first, second):
    """To rounding, which depends on the shapes of batches."""
    tables = [jax.tree.flatten((r.sweeps, r.samples, r.contributions)) for r in (first, second)]
    assert tables[0][1] == tables[1][1]
    for one, other in zip(tables[0][0], tables[1][0], strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-9)
