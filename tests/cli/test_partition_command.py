"""Tests ``partgcl partition``."""

import json
from pathlib import Path

import numpy as np
from scipy.stats import entropy
from support.command import GRAPH, run_train_command, save_graph

import partgcl
from partgcl.cli.main import main


def test_saved_partition_is_accepted_only_for_its_own_graph(capsys):
    arguments = ["partition", "--data", save_graph(), "--partitions", "10", "--seed", "5", "--out", "parts.npz"]
    assert main(arguments) == 0
    edge_cut = partgcl.Partition.load("parts.npz").edge_cut
    assert f"edge cut {edge_cut:.1%}" in capsys.readouterr().out
    assert main(arguments) == 2  # the output file exists

    assert run_train_command("--partition-file", "parts.npz", "--out", "run") == 0
    assert json.loads(Path("run/metrics.json").read_text())["edge_cut"] == edge_cut
    assert run_train_command("--partition-file", "parts.npz", "--partitions", "9") == 2
    assert run_train_command("--partition-file", "parts.npz", edge_index=GRAPH.edge_index[:, 9:]) == 2
    assert "made for another graph" in capsys.readouterr().err


def test_compare_prints_one_row_per_partitioner(capsys):
    assert main(["partition", "--data", save_graph(), "--partitions", "10", "--q", "1", "--compare"]) == 0
    table_rows = [line.split() for line in capsys.readouterr().out.splitlines()[3:]]
    cells_by_partitioner = {name: cells for name, *cells in table_rows}
    assert {"metis", "louvain", "lpa", "graclus", "components", "random"} <= cells_by_partitioner.keys()

    partition = partgcl.partition(GRAPH, 10)
    imbalance = partition.sizes.max() / 30
    expected_cells = [f"{partition.edge_cut:.1%}", f"{imbalance:.2f}", f"{1 - partition.edge_cut:.1%}"]
    assert cells_by_partitioner["metis"][1:4] == expected_cells

    label_counts = [np.bincount(GRAPH.y[partition.assignment == part]) for part in range(10)]
    mean_label_entropy = np.mean([entropy(counts, base=2) for counts in label_counts])
    assert cells_by_partitioner["metis"][4] == f"{mean_label_entropy:.2f}"
    assert float(cells_by_partitioner["random"][4]) > mean_label_entropy
