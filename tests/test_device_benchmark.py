"""Runs the command that checks and benchmarks a device, on the CPU at a small size."""

from support.command import run_benchmark_script, save_graph
from support.helpers import ROOT


def test_device_benchmark_prints_both_tables(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks" / "speed")
    monkeypatch.setattr("measure._MIN_ROUNDS", 1)
    monkeypatch.setattr("measure._TIME_BUDGET_SECONDS", 0)
    monkeypatch.setattr("lower_bound._REPEATS", 1)
    flags = ["--data", save_graph(), "--partitions", "4", "--q", "2", "--full-batch-epochs", "3"]
    output = run_benchmark_script("speed/device.py", *flags, "--tests", "tests/runtime/test_memory_sizes.py")
    assert " passed" in output
    first_cells = [line.split("|")[1].strip() for line in output.splitlines() if line.startswith("| ")]
    assert first_cells[-4:] == ["hsca", "supervised", "dwgcl", "sublime"]
    for work in ("sampling epoch", "`gcn` epoch", "HSCA epoch", "DwGCL epoch", "SUBLIME epoch", "validation accuracy"):
        assert any(work in cell for cell in first_cells)
