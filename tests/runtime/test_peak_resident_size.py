"""Tests the measurement of the process's peak memory."""

import subprocess
import sys

import numpy as np

CHILD_CODE = """
from partgcl.runtime.available_memory import measure_peak_memory_mb
child_allocation = b"x" * 100_000_000
del child_allocation
print(measure_peak_memory_mb())
"""


def test_peak_memory_excludes_the_parent_process():
    parent_allocation = np.ones(400_000_000, np.uint8)
    child_peak_mb = float(subprocess.check_output([sys.executable, "-c", CHILD_CODE]))
    assert 100 < child_peak_mb < parent_allocation.nbytes / 1e6
