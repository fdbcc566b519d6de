"""Tests ``partgcl train``: its console output, its run directory, and its input validation."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from support.command import FAST_FLAGS, GRAPH, read_directory_contents, run_train_command, save_graph

from partgcl.cli.main import main
from partgcl.data.demo import demo_graph
from partgcl.evaluation.clustering import score_clustering

RUN_FILENAMES = ["checkpoint.npz", "config.toml", "embeddings.npy", "metrics.json", "predictions.csv", "report.html"]
FEATURES_WITH_NAN = np.where(np.arange(300)[:, None] == 7, np.nan, GRAPH.x)


def read_metrics(directory):
    return json.loads(Path(directory, "metrics.json").read_text())


def test_run_prints_its_metrics_and_writes_its_directory(capsys):
    assert run_train_command("--out", "run", "--report") == 0
    assert list(read_directory_contents("run")) == RUN_FILENAMES

    rows = list(csv.DictReader(Path("run/predictions.csv").read_text().splitlines()))
    assert list(rows[0]) == ["node", "label", "confidence"]
    assert [int(row["node"]) for row in rows] == list(range(300))
    assert all(0 <= float(row["confidence"]) <= 1 for row in rows)

    metrics = read_metrics("run")
    expected_scores = score_clustering(GRAPH.y, np.array([int(row["label"]) for row in rows]))
    assert expected_scores.items() <= metrics["final"].items()
    assert len(metrics["loss"]) == 2
    assert len(metrics["epoch_seconds"]) == 2
    assert metrics["peak_memory_mb"] > 50

    embeddings = np.load("run/embeddings.npy")
    assert embeddings.shape == (300, 8)
    assert embeddings.dtype == np.float32

    stdout = capsys.readouterr().out
    assert f"edge cut {metrics['edge_cut']:.1%}" in stdout
    assert f"sees {metrics['edges_seen']:.1%}" in stdout
    assert f"baseline   acc {metrics['baseline']['acc']:.3f}" in stdout
    assert "synthetic" not in stdout


def test_default_graph_is_demo_and_is_reported_as_synthetic(monkeypatch, capsys):
    monkeypatch.setattr("partgcl.data.sources.demo_graph", lambda: demo_graph(300, 2000, 8, 3))
    assert main(["train", *FAST_FLAGS]) == 0
    assert "demo (synthetic)" in capsys.readouterr().out
    assert read_metrics("runs/demo-hsca")["synthetic_data"]


def test_unlabeled_graph_is_scored_by_modularity():
    assert run_train_command("--out", "run", "--clusters", "3", y=None) == 0
    assert list(read_metrics("run")["final"]) == ["modularity"]


@pytest.mark.parametrize(
    ("flags", "graph_changes", "expected_message"),
    [
        (["--data", "missing.npz"], {}, "missing.npz does not exist"),
        (["--data", "truncated.npz"], {}, "truncated.npz is corrupt"),
        (["--q", "11"], {}, "q=11 parts cannot be drawn from 10"),
        (["--q", "0"], {}, "q must be"),
        (["--partitions", "301"], {}, "300 nodes cannot be split into 301"),
        ([], {"x": FEATURES_WITH_NAN}, "NaN or infinite value(s); the first is at node 7"),
        ([], {"edge_index": [[0], [300]]}, "node 300, which does not exist"),
        ([], {"y": None}, "--clusters"),
        ([], {"y": np.full(300, -1)}, "--clusters"),
        (["--no-structural-features"], {"x": np.ones((300, 2))}, "same features"),
        (["--method", "other"], {}, "method must be one of"),
        (["--device", "tpu"], {}, "device must be"),
        (["--config", "missing.toml"], {}, "Cannot read missing.toml"),
        (["--config", "truncated.npz"], {}, "TOML"),
        (["--config", "typo.toml"], {}, "Did you mean epochs"),
        (["--config", "wrong-type.toml"], {}, "epochs must be an integer"),
        (["--partition-file", "g.npz"], {}, "not a partition file"),
        (["--out", "g.npz/run"], {}, "Cannot use"),
    ],
)
def test_invalid_input_prints_one_error_before_partitioning(
    flags, graph_changes, expected_message, capsys, monkeypatch
):
    monkeypatch.setattr("partgcl.training.plan.Plan.compute_partition", lambda *_: pytest.fail("partitioning started"))
    Path("truncated.npz").write_bytes(Path(save_graph()).read_bytes()[:500])
    Path("typo.toml").write_text("epocs = 3")
    Path("wrong-type.toml").write_text('epochs = "many"')
    assert run_train_command("--out", "run", *flags, **graph_changes) == 2
    captured = capsys.readouterr()
    assert captured.out == ""
    assert captured.err.count("\n") == 1
    assert expected_message in captured.err
    assert not Path("run").exists()


def test_partitions_are_cached_unless_no_cache_is_given():
    assert run_train_command("--no-cache") == 0
    assert not Path("cache").exists()
    assert run_train_command() == 0
    assert len(list(Path("cache/partitions").iterdir())) == 1


@pytest.mark.parametrize(("filename", "save_array"), [("parts.txt", np.savetxt), ("parts.npy", np.save)])
def test_partition_file_accepts_a_plain_assignment(filename, save_array, capsys):
    assignment = np.arange(300) % 10
    save_array(filename, assignment)
    assert run_train_command("--partition-file", filename, "--out", "original") == 0
    assert read_metrics("original")["edge_cut"] == GRAPH.compute_cut_fraction(assignment)
    assert main(["train", "--config", "original/config.toml", "--out", "repeated"]) == 0
    assert Path("repeated/embeddings.npy").read_bytes() == Path("original/embeddings.npy").read_bytes()

    save_array(filename, assignment[1:])
    assert run_train_command("--partition-file", filename) == 2
    assert "300 nodes" in capsys.readouterr().err
