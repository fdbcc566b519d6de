"""Runs the manual's code as it is written, with a small graph in place of each large one."""

import re
import runpy
import shlex
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.helpers import ROOT, make_planted_graph
from torch_geometric.nn import GCN

import partgcl
from partgcl.cli.main import main
from partgcl.data.demo import demo_graph
from partgcl.methods import METHODS

PAGES = [*ROOT.glob("*.md"), *sorted((ROOT / "docs").glob("*.md"))]
SMALL_DEMO = partial(demo_graph, 1000, 5000, 16)


def find_code_blocks(page):
    return re.findall(r"(?ms)^```(python|sh)\n(.*?)^```", page.read_text())


def split_commands(text):
    """Yield each line's words, without comments and environment variables."""
    for line in re.split(r"\n|&&", text.replace("\\\n", " ")):
        words = shlex.split(re.sub(r"^\s*([A-Z_]+=\S+ )+", "", line), comments=True)
        if words:
            yield words


@pytest.fixture
def manual_variables(monkeypatch):
    """Write the files that the manual names, and return the variables that it assumes."""
    monkeypatch.setattr("partgcl.data.sources.demo_graph", SMALL_DEMO)
    monkeypatch.setattr("partgcl.data.demo.demo_graph", lambda *size: SMALL_DEMO())
    for config in METHODS.values():
        monkeypatch.setattr(config, "get_default_epochs", lambda self, steps_per_epoch: 1)
    monkeypatch.setattr("sklearn.manifold.TSNE.fit_transform", lambda self, points: points)
    graph = make_planted_graph(300)
    edges = pd.DataFrame(graph.edge_index.T, columns=["source", "target"])
    people = pd.DataFrame(
        {"id": range(300), "age": graph.x[:, 0], "height": graph.x[:, 1], "team": [*map(chr, 97 + graph.y)]}
    )
    for prefix in ("", "more_"):
        edges.to_csv(f"{prefix}edges.csv", index=False)
        people.to_csv(f"{prefix}people.csv", index=False)
    edges.to_parquet("edges.parquet")
    np.save("features.npy", graph.x)
    np.save("labels.npy", graph.y)
    np.savez("graph.npz", edge_index=graph.edge_index, x=graph.x, y=graph.y)
    data = partgcl.load("demo")
    return {"partgcl": partgcl, "data": data, "other": data, "model": GCN(16, 8, 2), "edges": edges, "people": people}


@pytest.mark.parametrize("page", [page for page in PAGES if find_code_blocks(page)], ids=lambda page: page.stem)
def test_code_blocks_run(page, manual_variables, monkeypatch, unregister_example_method):
    for language, text in find_code_blocks(page):
        if language == "python":
            exec(compile(text, str(page), "exec"), manual_variables)
        for program, *words in split_commands(text) if language == "sh" else ():
            if program == "partgcl":
                assert main(words) == 0, words
            elif words[:1] == ["examples/own_method.py"]:
                monkeypatch.setattr(sys, "argv", words)
                with pytest.raises(SystemExit, match="0"):
                    runpy.run_path(str(ROOT / words[0]), run_name="__main__")
            elif program in ("python", "bash"):  # a measurement, which would take hours
                files = [*(ROOT / words[0]).glob("*.py")] or [ROOT / words[0]]
                source = "".join(file.read_text() for file in files)
                assert [word for word in words if word.startswith("--") and f'"{word}"' not in source] == []
                assert all((ROOT / word).exists() for word in words if word.startswith("examples/"))
            else:
                assert program in ("pip", "pytest", "export", "torchrun")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], file


def test_the_reference_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["build_page"]() == Path(script["PAGE"]).read_text(), "Run python docs/make_reference.py"
