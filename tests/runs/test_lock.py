"""Tests that a run directory is protected from overwriting and from concurrent runs."""

import json
from pathlib import Path

from support.command import GRAPH, read_directory_contents, run_train_command, save_graph
from support.processes import ChildProcess

import partgcl
from partgcl.runs.lock import create_output_directory


def test_run_directory_is_replaced_only_with_overwrite_and_valid_input(capsys):
    assert run_train_command("--out", "run") == 0
    Path("run/notes.txt").write_text("user file")
    original_contents = read_directory_contents("run")
    assert run_train_command("--out", "run", "--seed", "1") == 2
    assert "--overwrite" in capsys.readouterr().err
    assert run_train_command("--out", "run", "--overwrite", "--clusters", "301") == 2
    assert read_directory_contents("run") == original_contents

    assert run_train_command("--out", "run", "--overwrite", "--seed", "1") == 0
    new_contents = read_directory_contents("run")
    assert new_contents["notes.txt"] == b"user file"
    assert new_contents["embeddings.npy"] != original_contents["embeddings.npy"]


def test_default_run_directories_are_numbered():
    assert run_train_command() == 0
    assert run_train_command() == 0
    assert sorted(path.name for path in Path("runs").iterdir()) == ["g-hsca", "g-hsca-2"]


def test_default_directory_is_reserved_before_any_file_is_written():
    with create_output_directory(None, Path("run")) as first, create_output_directory(None, Path("run")) as second:
        assert first.name == "run"
        assert second.name == "run-2"
    assert not list(Path().iterdir())


def test_lock_rejects_a_second_run_and_is_released_on_interrupt(monkeypatch):
    second_run_statuses = []

    def start_second_run_and_interrupt(*_, **__):
        second_run_statuses.append(run_train_command("--out", "run", "--overwrite"))
        raise KeyboardInterrupt

    monkeypatch.setattr("partgcl.training.downstream.fit", start_second_run_and_interrupt)
    assert run_train_command("--out", "run") == 130
    assert second_run_statuses == [2]
    assert list(read_directory_contents("run")) == ["checkpoint.partial.npz"]


def test_concurrent_runs_share_the_cache_and_get_separate_directories():
    arguments = ["train", "--data", save_graph(), "--partitions", "8", "--q", "4", "--epochs", "2", "--no-report"]
    arguments += ["--width", "8", "--kmeans-starts", "1"]
    with ChildProcess(arguments) as first, ChildProcess(arguments) as second:
        assert first.wait() == second.wait() == 0
    first_metrics = json.loads(Path("runs/g-hsca/metrics.json").read_text())
    second_metrics = json.loads(Path("runs/g-hsca-2/metrics.json").read_text())
    assert first_metrics["loss"] == second_metrics["loss"]
    (cached_partition_path,) = Path("cache/partitions").iterdir()
    assert partgcl.Partition.load(cached_partition_path) == partgcl.partition(GRAPH, 8)
