"""Tests that every Triton kernel compiles for the supported GPUs."""

import json
import os
import re
import subprocess
import sys

import pytest
from support.helpers import ROOT

CAPABILITIES = (80, 90)
MAX_SHARED_BYTES = 99 * 1024  # the limit of the smallest supported GPUs


@pytest.mark.usefixtures("require_triton")
@pytest.mark.parametrize("flags", [[], pytest.param(["--all-tile-shapes"], marks=pytest.mark.gpu)], ids=["one", "all"])
def test_every_kernel_compiles_within_shared_memory(flags, tmp_path):
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path / "triton")}
    command = [sys.executable, "-P", ROOT / "tests/support/compile_kernels.py", *flags, *map(str, CAPABILITIES)]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    results = [json.loads(line) for line in process.stdout.splitlines()]

    sources = "".join(path.read_text() for path in ROOT.glob("partgcl/*/kernels/*.py"))
    kernel_names = re.findall(r"@triton\.jit.*\ndef (\w+_kernel)\(", sources)
    assert kernel_names
    expected = {(name, capability) for name in kernel_names for capability in CAPABILITIES}
    assert {(result["name"], result["capability"]) for result in results if result["binary_bytes"]} == expected
    assert max(result["shared_bytes"] for result in results) <= MAX_SHARED_BYTES
