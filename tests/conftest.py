import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import jaxpta
from tests.builders import SMALL_NULLS

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    """Most of the tests' time is compilation, so workers and later runs share their programs."""
    jax.config.update("jax_compilation_cache_dir", str(config.cache.mkdir("jax")))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)


@pytest.fixture(scope="session")
def shared():
    folder = Path(os.environ.get("JAXPTA_TEST_DATA", Path(__file__).parents[2] / "shared"))
    if not (folder / "data").is_dir():
        pytest.skip(f"needs the public data sets: set JAXPTA_TEST_DATA (looked in {folder})")
    return folder


@pytest.fixture(scope="session")
def simulation():
    return jaxpta.simulate_array(pulsars=8, years=10, log10_A=-14.2, seed=3)


@pytest.fixture(scope="session")
def detection(simulation):
    return jaxpta.detect(simulation, scrambles=40, seed=1, common_bins=4, red_bins=30)


@pytest.fixture(scope="session")
def significance(detection):
    return jaxpta.null_distribution(detection, **SMALL_NULLS)


@pytest.fixture
def cluster():
    """Two Dask workers on loopback. As threads of this process, they need compile nothing anew."""
    distributed = pytest.importorskip("distributed")
    address = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, **address
    ) as running:
        yield running
