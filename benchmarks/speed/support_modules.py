"""Imports the dense reference implementations and the memory profiler, which are shared with the tests."""

import sys
from importlib import import_module
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
dense = import_module("support.dense")
memory_profile = import_module("support.memory_profile")
