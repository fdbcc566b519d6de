"""Tests of the detection of memory limits."""

from types import SimpleNamespace

import pytest
import torch

from partgcl.runtime.available_memory import measure_available_bytes, read_cgroup_limits


def write_line(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text + "\n")


@pytest.mark.parametrize(
    ("membership", "limit_files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "5000"}),
        ("5:cpu:/\n4:memory:/seen/from/the/host", {"memory/memory.limit_in_bytes": "5000"}),
    ],
    ids=["cgroup_v2", "cgroup_v1"],
)
def test_limit_of_ancestor_cgroup_is_read(membership, limit_files, tmp_path):
    assert list(read_cgroup_limits(tmp_path)) == []
    write_line(tmp_path / "proc/self/cgroup", membership)
    for name, limit in limit_files.items():
        write_line(tmp_path / "sys/fs/cgroup" / name, limit)
    assert list(read_cgroup_limits(tmp_path)) == [5000]


def test_processes_divide_a_cgroup_limit(monkeypatch):
    monkeypatch.setattr("partgcl.runtime.available_memory.read_cgroup_limits", lambda: [8000])
    monkeypatch.setattr("psutil.Process.memory_info", lambda self: SimpleNamespace(rss=500))
    assert measure_available_bytes(torch.device("cpu"), local_world_size=4) == 1500
