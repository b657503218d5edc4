import os
from pathlib import Path

import pytest
from hypothesis import settings

import jaxpta

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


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
