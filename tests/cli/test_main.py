"""Tests the command's entry point: its lazy imports and its error reporting."""

import subprocess
import sys

import pytest
import torch
from support.command import run_train_command, save_graph


@pytest.mark.parametrize(
    ("arguments", "expected_status"),
    [
        (["--help"], 0),
        (["train", "--help"], 0),
        (["info", "--data", "g.npz"], 0),
        (["partition", "--data", "g.npz", "--partitions", "4"], 0),
        (["train", "--data", "g.npz", "--partitions", "999"], 2),
        (["train", "--no-such-flag"], 2),
    ],
)
def test_help_info_partition_and_input_errors_do_not_import_torch(arguments, expected_status):
    save_graph()
    command = [sys.executable, "-X", "importtime", "-m", "partgcl", *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    imported_modules = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == expected_status
    assert "partgcl.cli.main" in imported_modules
    assert "torch" not in imported_modules
    assert "Traceback" not in process.stderr


def test_torch_allocation_failure_is_reported_as_out_of_memory(monkeypatch, capsys):
    monkeypatch.setattr("partgcl.training.downstream.fit", lambda *_, **__: torch.empty(2**58))
    assert run_train_command() == 1
    assert "Out of memory" in capsys.readouterr().err
