"""Tests of the HTML report that ``partgcl train`` and ``partgcl report`` write."""

import base64
import csv
import json
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from support.command import FAST_FLAGS, save_graph

from partgcl.cli.main import main

NODE_IDS = ["<script>alert(1)</script>", "=1+1", "'=2", "007", "NA", "$x^$", "{{7*7}}", "@a", "-b", "漢字"]
CLASS_NAMES = ["<img src=x>", "=$A$1"]
COMMON_FAST_FLAGS = FAST_FLAGS[: FAST_FLAGS.index("--kmeans-starts")]


class ParsedPage(HTMLParser):
    """The tag names, text nodes, link targets and SVG figures (by title) of an HTML file."""

    def __init__(self, path):
        super().__init__()
        self.tags = set()
        self.texts = []
        self.links = []
        self.figures = {}
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.links += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            _, _, encoded_svg = attributes["src"].partition(",")
            self.figures[attributes["alt"]] = ElementTree.fromstring(base64.b64decode(encoded_svg))

    def handle_data(self, data):
        self.texts.append(data.strip())


def read_metrics(directory):
    return json.loads(Path(directory, "metrics.json").read_text())


@pytest.mark.parametrize(
    ("method", "method_figure"),
    [
        ("hsca", "Similarity"),
        ("supervised", "Confidence"),
        ("dwgcl", "Label information"),
        ("sublime", "The learned graph"),
    ],
)
def test_train_writes_a_self_contained_page(method, method_figure):
    assert main(["train", "--data", save_graph(), *COMMON_FAST_FLAGS, "--method", method, "--out", "run"]) == 0

    page = ParsedPage("run/report.html")
    metrics = read_metrics("run")
    assert {"Embeddings", "Confusion", "Loss", "Partition", method_figure} <= page.figures.keys()
    assert all(link.startswith("data:") for link in page.links)
    for score_group in ("final", "baseline", "untrained"):
        expected_cells = {f"{score:.3f}" for score in metrics.get(score_group, {}).values()}
        assert expected_cells <= set(page.texts)
    assert f"{metrics['edge_cut']:.1%}" in page.texts
    assert str(Path.cwd()) not in "".join(page.texts)


def test_user_text_is_escaped_in_the_page_and_csv_and_exact_in_parquet():
    nodes = pd.DataFrame({"id": NODE_IDS, "<b>": np.arange(10) // 5, "label": np.repeat(CLASS_NAMES, 5)})
    nodes.to_csv("nodes.csv", index=False)
    edges = pd.DataFrame({"source": NODE_IDS[:4] + NODE_IDS[5:9], "target": NODE_IDS[1:5] + NODE_IDS[6:]})
    edges.to_csv("<i>.csv", index=False)
    flags = ["--data", "<i>.csv", "--features", "nodes.csv", "--method", "sublime", "--k", "2", "--epochs", "1"]
    assert main(["train", *flags, "--out", "run"]) == 0

    page = ParsedPage("run/report.html")
    assert not page.tags & {"script", "i"}
    assert all(link.startswith("data:") for link in page.links)
    assert {*NODE_IDS, *CLASS_NAMES} <= set(page.texts)
    assert set(CLASS_NAMES) <= set(page.figures["Confusion"].itertext())

    for table_name, columns in (("predictions", ["node", "label"]), ("graph", ["source", "target"])):
        csv_rows = list(csv.DictReader(Path(f"run/{table_name}.csv").read_text().splitlines()))
        parquet_table = pd.read_parquet(f"run/{table_name}.parquet")
        for column in columns:
            cells = pd.Series([row[column] for row in csv_rows])
            assert not cells.str.match("[-+=@]").any()
            unescaped_cells = cells.str.replace(r"^'('*\s*[-+=@])", r"\1", regex=True)
            assert unescaped_cells.tolist() == parquet_table[column].tolist()
    assert pd.read_parquet("run/predictions.parquet").node.tolist() == NODE_IDS


def test_report_compares_runs_and_rejects_invalid_inputs(capsys):
    for directory, flags in (("a", ["--seed", "1"]), ("b", ["--epochs", "0"]), ("c", ["--runs", "2"])):
        assert main(["train", "--data", save_graph(), *FAST_FLAGS, *flags, "--no-report", "--out", directory]) == 0
    Path("b/checkpoint.npz").unlink()  # as in a directory from a release without checkpoints
    assert main(["report", "a", "b", "c"]) == 0
    assert main(["report", "a", "b", "c"]) == 0  # a report is replaced without --overwrite
    assert main(["report", "b"]) == 0

    page = ParsedPage("report.html")
    assert {"a: hsca", "b: hsca", "c: hsca", "seed", "epochs"} <= set(page.texts)
    assert "width" not in page.texts

    Path("unrelated.html").write_text("unrelated")
    Path("a/metrics.json").write_text(json.dumps(read_metrics("a") | {"format_version": 9}))
    Path("newer.toml").write_text("format_version = 9\nunknown_setting = 1")
    expected_errors = {
        "report b --out unrelated.html": "is not a report",
        "report a": "Upgrade",
        "report missing": "no metrics.json",
        "train --config newer.toml": "Upgrade",
    }
    for command, expected_error in expected_errors.items():
        assert main(command.split()) == 2
        assert expected_error in capsys.readouterr().err


@pytest.mark.parametrize(
    ("method_flags", "y"),
    [
        pytest.param("hsca --clusters 2", None, id="unlabeled"),
        pytest.param("sublime --task none", None, id="graph output only"),
        pytest.param("supervised", np.eye(4)[:, :2], id="multi-label"),
    ],
)
def test_page_of_a_four_node_graph_shows_embeddings(method_flags, y):
    path = save_graph(edge_index=[[0, 1], [1, 2]], x=np.eye(4), y=y)
    assert main(["train", "--data", path, "--epochs", "1", "--method", *method_flags.split(), "--out", "run"]) == 0
    assert "Embeddings" in ParsedPage("run/report.html").figures
