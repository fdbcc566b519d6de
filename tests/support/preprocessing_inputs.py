"""Graphs and features that the preprocessing tests share."""

import numpy as np

from support.helpers import make_planted_graph

NODE_COUNT = 2000
PLANTED_GRAPH = make_planted_graph(NODE_COUNT)
RANDOM_EDGE_INDEX = np.random.default_rng(0).integers(NODE_COUNT, size=(2, 20_000))


def sample_normal(*shape):
    """Return float32 standard normal values from a fixed seed."""
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)
