"""Tests ``partgcl convert``, and the commands that read its store."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from support.command import read_directory_contents, save_graph
from support.estimator_cases import BASE_GRAPH

from partgcl.cli.main import main
from partgcl.runtime import out_of_core


def test_convert_train_and_predict_preserve_the_input_node_order(monkeypatch, capsys):
    monkeypatch.setattr(out_of_core, "CHUNK_BYTES", 4096)
    np.save("x.npy", BASE_GRAPH.x.astype(np.float64))
    graph_path = save_graph(edge_index=BASE_GRAPH.edge_index, x=None, y=BASE_GRAPH.y)
    convert_arguments = ["convert", "--data", graph_path, "--features", "x.npy", "--partitions", "8"]
    assert main([*convert_arguments, "--out", "store"]) == 0

    train_arguments = ["train", "--data", "store", "--method", "supervised", "--epochs", "30", "--q", "4"]
    assert main([*train_arguments, "--out", "run"]) == 0
    assert "stored: 8 parts" in capsys.readouterr().out
    predictions = pd.read_csv("run/predictions.csv")
    assert predictions.node.tolist() == list(range(200))
    test_accuracy = (predictions.label == BASE_GRAPH.y)[predictions.split == "test"].mean()
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert test_accuracy == metrics["final"]["test_acc"]

    assert main(["predict", "run", "--data", "store", "--out", "predicted"]) == 0
    assert pd.read_csv("predicted/predictions.csv").label.tolist() == predictions.label.tolist()

    Path("store/notes.txt").write_text("user file")
    original_features = Path("store/x.npy").read_bytes()
    assert main([*convert_arguments, "--out", "store"]) == 2
    assert main([*convert_arguments, "--out", "run", "--overwrite"]) == 2  # only a store may be overwritten
    assert main([*convert_arguments, "--out", "store", "--overwrite"]) == 0
    new_contents = read_directory_contents("store")
    assert new_contents["x.npy"] == original_features
    assert new_contents["notes.txt"] == b"user file"
