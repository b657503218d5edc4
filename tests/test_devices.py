import os
import subprocess
import sys
import time
from threading import get_ident

from jaxpta.running import parallel_map

SCRIPT = """
import jax, numpy as np
from jaxpta.devices import over_rows, replicated

def prepare(table, power):
    device = jax.lax.axis_index("row")
    return lambda rows: jax.numpy.stack([table[rows] ** power, 0 * rows + device], -1)

table = replicated(np.arange(100.0) / 7, 50)
for count in (1, 6, 50):
    rows = np.random.default_rng(count).integers(100, size=count)
    values, devices = over_rows(prepare, (table,), rows, 50, 3, (2,)).T
    np.testing.assert_allclose(values, (rows / 7) ** 2)
    assert len(set(devices)) == min(count, 4)
"""


def test_rows_are_shared_among_four_devices_and_come_back_in_order():
    variables = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_no_more_calls_run_together_than_are_allowed(monkeypatch):
    def threads(**options):
        return len(
            set(parallel_map(lambda _: time.sleep(0.02) or get_ident(), range(8), **options))
        )

    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    assert threads(most=2) <= 2 < threads()
