"""Tests of SUBLIME's settings."""

import numpy as np
import pytest
from sublime_inputs import GRAPH, fit_sublime
from support.helpers import ROOT
from torch_geometric.nn import GAT, GIN, GraphSAGE

from partgcl import SUBLIME, InputError
from partgcl.cli.config_file import read_config


@pytest.mark.parametrize(
    ("encoder", "name"),
    [
        ("gat", "gat"),
        ("feast", "feast"),
        (GAT(32, 8, 2), "GAT"),
        (GIN(32, 8, 2), "GIN"),
        (GraphSAGE(32, 8, 2), "GraphSAGE"),
    ],
)
def test_encoder_that_ignores_edge_weights_raises_input_error_with_its_name(encoder, name):
    with pytest.raises(InputError, match=f"{name} ignores edge weights"):
        fit_sublime(encoder=encoder)


@pytest.mark.parametrize(
    ("data", "settings", "expected_message"),
    [
        (np.zeros((5001, 1)), {"learner": "fgp", "fgp_pairs": "all"}, "at most 5,000 nodes"),
        (GRAPH.x, {"mode": "refine"}, "no edges to refine"),
        (GRAPH.x, {"learner": "gnn"}, "needs given edges"),
        (GRAPH.x, {"task": "classify"}, "no labels"),
        (GRAPH.x, {"task": "cluster"}, "number of clusters"),
        (np.full((4, 2), np.nan), {}, "NaN"),
        (GRAPH, {"evaluate_every": 2}, "applies to the task classify"),
        (GRAPH, {"tau": 2}, "tau"),
    ],
)
def test_invalid_data_or_settings_raise_input_error(data, settings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_sublime(data, **settings)


@pytest.mark.parametrize("path", sorted((ROOT / "examples").glob("sublime-*.toml")), ids=lambda path: path.stem)
def test_example_config_trains_and_reports_scores(path):
    settings = read_config(path) | {"epochs": 2, "baselines": False, "classifier_epochs": 2}
    assert settings.pop("method") == "sublime"
    assert SUBLIME(**settings).fit(GRAPH).scores_
