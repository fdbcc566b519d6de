"""Files of earlier releases. ``stored/0.5.0/commands.txt`` has the commands that wrote those of 0.5.0."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.helpers import ROOT
from support.resuming import kill_at_batch

import partgcl
from partgcl.cli.main import main
from partgcl.data import read_graph
from partgcl.runs.archive import PARTIAL_CHECKPOINT, read_section

STORED = ROOT / "tests" / "stored"
METHODS = ["hsca", "supervised", "dwgcl", "sublime"]
TABLES = ["--data", "edges.csv", "--features", "nodes.csv"]


@pytest.fixture(autouse=True)
def copy_stored_files(tmp_path):
    shutil.copytree(STORED / "0.5.0", tmp_path, dirs_exist_ok=True)


def read_metrics(directory):
    return json.loads(Path(directory, "metrics.json").read_text())


def assert_same_outputs(actual, expected, tolerance=1e-4):
    np.testing.assert_allclose(*(np.load(f"{name}/embeddings.npy") for name in (actual, expected)), atol=tolerance)
    for table in Path(expected).glob("*.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(Path(actual, table.name)), pd.read_csv(table), atol=10 * tolerance)


@pytest.mark.parametrize(
    ("run", "data", "expected"),
    [
        *((method, TABLES, f"{method}-predicted") for method in METHODS),
        ("hsca-structural", TABLES[:2], "hsca-structural-predicted"),
        ("supervised", ["--data", "store"], "store-predicted"),
    ],
)
def test_a_stored_model_predicts_as_before(run, data, expected):
    assert main(["predict", run, *data, "--out", "actual"]) == 0
    assert_same_outputs("actual", expected)


@pytest.mark.parametrize("run", [*METHODS, "hsca-structural"])
def test_a_stored_run_loads_with_its_results_and_is_recognized_as_finished(run, capsys):
    model = partgcl.load_model(run)
    assert np.array_equal(model.embeddings_, np.load(f"{run}/embeddings.npy"))
    assert model.scores_ == read_metrics(run)["final"]
    assert main(["train", "--resume", "--out", run]) == 0
    assert "nothing left to train" in capsys.readouterr().out


@pytest.mark.parametrize("interrupt_again", [False, True])
@pytest.mark.parametrize("method", METHODS)
def test_an_interrupted_run_resumes_from_its_stored_step(method, interrupt_again, monkeypatch, capsys):
    run = f"{method}-interrupted"
    stored_losses = read_section(Path(run, PARTIAL_CHECKPOINT), "progress")["curves"]["loss"]
    arguments = ["train", "--resume", "--out", run, *TABLES, "--no-report", "--checkpoint-seconds", "0"]
    if interrupt_again:
        kill_at_batch(monkeypatch, 4, arguments)
    assert main(arguments) == 0
    assert f"resumed    in epoch {len(stored_losses) + 1} of 20" in capsys.readouterr().out
    actual = read_metrics(run)
    expected = read_metrics(method)
    assert actual["loss"][: len(stored_losses)] == stored_losses
    assert len(actual["loss"]) == 20
    if method == "hsca":  # later pseudo-labels come from the current clustering algorithm
        assert actual["loss"][:10] == pytest.approx(expected["loss"][:10], rel=1e-3)
        assert actual["final"]["nmi"] > expected["final"]["nmi"] - 0.05
    elif method == "supervised":
        assert_same_outputs(run, method, tolerance=5e-3)
    else:  # later augmentations come from the current random number generator
        embeddings, expected_embeddings = (np.load(f"{name}/embeddings.npy") for name in (run, method))
        assert np.linalg.norm(embeddings - expected_embeddings) < 0.1 * np.linalg.norm(expected_embeddings)
    assert main(["predict", run, *TABLES, "--out", "again"]) == 0
    np.testing.assert_allclose(np.load("again/embeddings.npy"), np.load(f"{run}/embeddings.npy"), atol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_stored_config_and_partition_start_a_new_run(method):
    flags = ["--partition-file", "partition.npz", "--epochs", "2", "--no-report", "--out", "run"]
    assert main(["train", "--config", f"{method}/config.toml", *flags]) == 0
    assert read_metrics("run")["edge_cut"] == read_metrics(method)["edge_cut"]


def test_the_report_of_a_stored_run_keeps_its_notes():
    assert main(["report", "hsca-structural", "--out", "page.html"]) == 0
    assert "structural ones were made" in Path("page.html").read_text()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("version", "graph_file"),
    [(1, "graph.npz"), (2, "weighted-graph.npz"), (3, "weighted-graph.npz"), (4, "weighted-graph.npz")],
)
def test_a_saved_model_of_each_format_predicts_its_stored_output(method, version, graph_file):
    model = partgcl.load_model(STORED / f"{method}-{version}.npz")
    model.save("current.npz")
    for loaded in (model, partgcl.load_model("current.npz")):
        np.testing.assert_allclose(loaded.transform(STORED / graph_file), model.embeddings_, atol=1e-4)
        assert np.array_equal(loaded.predict(STORED / graph_file), model.labels_)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("version", [2, 3])
def test_a_partial_checkpoint_of_each_later_format_resumes_to_the_uninterrupted_result(method, version):
    Path("resumed").mkdir()
    shutil.copy(STORED / f"{method}-{version}.partial.npz", Path("resumed", PARTIAL_CHECKPOINT))
    assert main(["train", "--resume", "--out", "resumed", *TABLES, "--no-report"]) == 0
    assert main(["train", "--config", "resumed/config.toml", "--out", "uninterrupted", "--no-report"]) == 0
    actual = read_metrics("resumed")["loss"]
    expected = read_metrics("uninterrupted")["loss"]
    # DwGCL's stored random state follows perturbations by an earlier generator, so its later batches differ.
    exact_epochs = 1 if method == "dwgcl" else len(expected)
    assert actual[:exact_epochs] == pytest.approx(expected[:exact_epochs], rel=1e-3)
    assert actual == pytest.approx(expected, rel=0.1)


def test_files_of_a_custom_method_of_format_1_load_and_resume(unregister_example_method):
    runpy.run_path(str(ROOT / "examples/own_method.py"))
    model = partgcl.load_model(STORED / "twoviews-1.npz")
    assert np.array_equal(model.predict(STORED / "graph.npz"), model.labels_)

    Path("resumed").mkdir()
    shutil.copy(STORED / "twoviews-1.partial.npz", Path("resumed", PARTIAL_CHECKPOINT))
    assert main(["train", "--resume", "--out", "resumed", *TABLES, "--no-report"]) == 0
    assert len(read_metrics("resumed")["loss"]) == 4


@pytest.mark.parametrize(("version", "expected_kind"), [(3, "category"), (4, "tags")])
def test_a_model_of_a_table_with_text_predicts_with_its_own_column_types(version, expected_kind):
    model = partgcl.load_model(STORED / f"text-{version}.npz")
    assert model.column_types_["tags"].kind == expected_kind
    data = partgcl.load("edges.csv", features=STORED / "text-nodes.csv", column_types=model.column_types_)
    np.testing.assert_allclose(model.transform(data), model.embeddings_, atol=1e-4)


def test_a_run_of_format_3_resumes_without_the_features_of_its_text_columns():
    Path("resumed").mkdir()
    shutil.copy(STORED / "text-3.partial.npz", Path("resumed", PARTIAL_CHECKPOINT))
    shutil.copy(STORED / "text-nodes.csv", ".")
    assert main(["train", "--resume", "--out", "resumed", "--no-report"]) == 0
    assert "title" not in partgcl.load_model("resumed").column_types_


def test_a_store_of_format_2_keeps_its_column_types():
    expected = partgcl.load_model(STORED / "text-4.npz").column_types_
    assert read_graph(STORED / "store-2").column_types == expected
