"""Tests of HSCA's settings and of its default batch size."""

import pytest
from support.helpers import make_planted_graph

from partgcl import HSCA, InputError
from partgcl.methods import HSCAConfig
from partgcl.training.config import RunConfig


@pytest.mark.parametrize(
    ("node_count", "settings", "expected"),
    [
        (500, {}, (1, 1)),
        (169_343, {}, (8000, 160)),
        (340_000, {}, (8000, 80)),
        (3_400_000, {}, (20_000, 20)),
        (169_343, {"partitions": 1000}, (1000, 20)),
        (169_343, {"q": 10}, (500, 10)),
        (500, {"partitions": 7}, (7, 7)),
        (500, {"q": 4}, (4, 4)),
    ],
)
def test_default_partitions_and_q_depend_on_node_count(node_count, settings, expected):
    config = RunConfig(**settings).resolve_batch_size(node_count, HSCAConfig)
    assert (config.partitions, config.q) == expected


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"temprature": 1}, "Did you mean temperature"),
        ({"confident_share": 1}, "confident_share"),
        ({"clusters": 1}, "clusters"),
        ({"clusters": 601}, "601 clusters"),
        ({"partitions": 600, "q": 2}, "needs 3"),
        ({"device": "cuda:99"}, "not available"),
    ],
)
def test_invalid_setting_raises_input_error(settings, message):
    with pytest.raises(InputError, match=message):
        HSCA(**settings).fit(make_planted_graph())
