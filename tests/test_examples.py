"""Runs the examples of the method interface."""

import runpy
import sys

import numpy as np
import pytest
from support.helpers import ROOT, make_planted_graph

import partgcl
from partgcl.methods import METHODS


@pytest.fixture
def run_example(monkeypatch, capsys):
    """Return a function that runs an example on a small graph, and returns the NMI scores that it prints."""
    graph = make_planted_graph(400)
    np.savez("graph.npz", edge_index=graph.edge_index, x=graph.x, y=graph.y)

    def run(filename):
        monkeypatch.setattr(sys, "argv", [filename, "graph.npz"])
        runpy.run_path(str(ROOT / "examples" / filename), run_name="__main__")
        return [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines() if "NMI" in line]

    return run


def test_own_loop_trains_three_methods(run_example):
    scores = run_example("own_loop.py")
    assert len(scores) == 3
    assert min(scores) > 0.7


def test_lightning_trains_a_method(run_example):
    pytest.importorskip("lightning")
    (score,) = run_example("lightning_method.py")
    assert score > 0.7


def test_own_method_trains_saves_and_cannot_use_a_builtin_name(unregister_example_method):
    graph = make_planted_graph()
    estimator = runpy.run_path(str(ROOT / "examples/own_method.py"))["TwoViews"]
    model = estimator(epochs=20, partitions=4, q=2).fit(graph)
    assert model.loss_[-1] < model.loss_[0] - 0.2
    assert model.scores_["nmi"] > 0.7
    model.save("model.npz")
    loaded = partgcl.load_model("model.npz")
    assert type(loaded) is estimator
    assert np.array_equal(loaded.predict(graph), model.labels_)
    del METHODS["twoviews"]
    with pytest.raises(partgcl.InputError, match="Import the file that defines it"):
        partgcl.load_model("model.npz")
    with pytest.raises(partgcl.InputError, match="another name"):
        type("Mine", (partgcl.Estimator,), {"config_type": type("Config", (METHODS["hsca"],), {})})
