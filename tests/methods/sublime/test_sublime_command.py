"""Tests of SUBLIME through ``partgcl train`` and the benchmark script."""

import csv
import json
from pathlib import Path

import pytest
from support.command import read_directory_contents, run_benchmark_script, save_graph

from partgcl.cli.main import main

TRAIN_ARGUMENTS = ["train", "--method", "sublime", "--epochs", "2", "--k", "3", "--classifier-epochs", "30"]
TRAIN_ARGUMENTS += ["--out", "run", "--no-report"]
WINE_NODE_COUNT = 178


def read_csv_rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def test_train_writes_graph_and_is_reproducible_from_saved_config(capsys):
    assert main([*TRAIN_ARGUMENTS, "--data", "wine", "--exact-limit", "50"]) == 0
    assert "recall" in capsys.readouterr().out
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert min(metrics[name]["test_acc"] for name in ("final", "baseline", "untrained")) > 0.85
    assert min(metrics["start_recall"], metrics["export_recall"]) > 0.9

    edges = read_csv_rows("run/graph.csv")
    assert list(edges[0]) == ["source", "target", "weight"]
    assert all(int(edge["source"]) < int(edge["target"]) < WINE_NODE_COUNT for edge in edges)
    assert all(float(edge["weight"]) > 0 for edge in edges)

    assert main(["train", "--config", "run/config.toml", "--out", "rerun"]) == 0
    assert read_directory_contents("rerun")["graph.csv"] == read_directory_contents("run")["graph.csv"]


def test_outputs_keep_table_ids_as_text_and_escape_formulas():
    node_ids = ["007", "7", "NA", "=1+1", 'a,"b"', "-3", "@x", "é"]
    with Path("table.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("id", "a", "b"))
        writer.writerows((node_id, index // 4, index) for index, node_id in enumerate(node_ids))
    assert main([*TRAIN_ARGUMENTS, "--data", "table.csv"]) == 0
    written_ids = [row["node"] for row in read_csv_rows("run/predictions.csv")]
    assert written_ids == ["007", "7", "NA", "'=1+1", 'a,"b"', "-3", "'@x", "é"]
    endpoint_ids = {edge[column] for edge in read_csv_rows("run/graph.csv") for column in ("source", "target")}
    assert endpoint_ids == set(written_ids)


def test_overwrite_by_other_method_deletes_previous_graph_but_not_user_file():
    data_path = save_graph()
    graph_path = Path("run/graph.csv")
    overwrite_arguments = ["train", "--data", data_path, "--method", "supervised", "--epochs", "1"]
    overwrite_arguments += ["--out", "run", "--overwrite"]
    assert main([*TRAIN_ARGUMENTS, "--data", data_path, "--task", "none"]) == 0
    assert main(overwrite_arguments) == 0
    assert not graph_path.exists()
    graph_path.write_text("user content")
    assert main(overwrite_arguments) == 0
    assert graph_path.read_text() == "user content"


def test_studies_script_prints_tables_and_writes_heat_map():
    pytest.importorskip("matplotlib")
    flags = ["--seeds", "1", "--set", "epochs=1", "classifier_epochs=2"]
    stdout = run_benchmark_script("sublime_studies.py", save_graph(), *flags)
    assert stdout.count("|---|\n") == 5
    assert Path("sublime-heat-map.png").stat().st_size > 1000
