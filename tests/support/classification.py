"""A labeled graph with a fixed split, for the tests of node classification."""

import numpy as np

from partgcl.data import Graph
from support.helpers import make_planted_graph

NODE_COUNT = 400
BASE_GRAPH = make_planted_graph(NODE_COUNT)
ROLE = np.arange(NODE_COUNT) % 4  # 0 and 1 are training nodes, 2 validation nodes and 3 test nodes
TRAIN_MASK = ROLE < 2
VAL_MASK = ROLE == 2
TEST_MASK = ROLE == 3
MASKS = {"train_mask": TRAIN_MASK, "val_mask": VAL_MASK, "test_mask": TEST_MASK}


def make_labeled_graph(edge_index=BASE_GRAPH.edge_index, x=BASE_GRAPH.x, y=BASE_GRAPH.y, **attributes):
    """Return ``BASE_GRAPH`` with ``MASKS``. ``attributes`` add to or replace the masks; None removes one."""
    attributes = {name: value for name, value in (MASKS | attributes).items() if value is not None}
    return Graph(edge_index, x=x, y=y, attributes=attributes)
