"""Property-based test of every method with every partitioner, on small degenerate graphs."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from support.helpers import draw_multigraph

import partgcl
from partgcl.data import Graph
from partgcl.data.checks import UNLABELED
from partgcl.methods import HSCAConfig
from partgcl.partitioners.api import PARTITIONERS
from partgcl.partitioners.config import is_installed

MIN_LABELED_NODES = 9
FEATURE_FACTORIES = {
    "none": lambda rng, node_count: None,
    "normal": lambda rng, node_count: rng.standard_normal((node_count, 5)),
    "one column": lambda rng, node_count: np.arange(node_count)[:, None] % 3,
    "scale 1e30": lambda rng, node_count: 1e30 * rng.standard_normal((node_count, 3)),
    "scale 1e-30": lambda rng, node_count: 1e-30 * rng.standard_normal((node_count, 3)),
    "two distinct rows": lambda rng, node_count: np.eye(2)[np.arange(node_count) % 2],
    "one nonzero": lambda rng, node_count: sp.csr_array(([1.0], ([0], [7])), shape=(node_count, 300)),
    "counts": lambda rng, node_count: sp.csr_array(rng.poisson(0.02, (node_count, 300)) + np.eye(node_count, 300)),
}
SETTINGS_BY_ESTIMATOR = {
    "HSCA": {"warmup_steps": 1},
    "Supervised": {},
    "DwGCL": {},
    "SUBLIME": {"classifier_epochs": 1},
}


@pytest.mark.parametrize("estimator_name", SETTINGS_BY_ESTIMATOR)
@settings(max_examples=settings().max_examples // 2, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    graph_and_part_count=draw_multigraph(),
    partitioner=st.sampled_from([name for name in PARTITIONERS if is_installed(name)]),
    feature_kind=st.sampled_from(list(FEATURE_FACTORIES)),
    data=st.data(),
)
def test_degenerate_graph_trains_and_the_saved_model_reproduces_its_embeddings(
    estimator_name, graph_and_part_count, partitioner, feature_kind, data
):
    multigraph, part_count = graph_and_part_count
    node_count = multigraph.num_nodes + MIN_LABELED_NODES
    q = data.draw(st.integers(1, part_count))
    batch_count = math.ceil(part_count / q)
    assume(estimator_name != "HSCA" or node_count >= HSCAConfig.min_batch_nodes * batch_count)

    rng = np.random.default_rng(part_count)
    class_count = data.draw(st.integers(2, 3))
    y = np.arange(node_count) % class_count
    is_unlabeled = rng.random(node_count - MIN_LABELED_NODES) < 0.3
    y[MIN_LABELED_NODES:][is_unlabeled] = UNLABELED
    graph = Graph(multigraph.edge_index, x=FEATURE_FACTORIES[feature_kind](rng, node_count), y=y)

    estimator_class = getattr(partgcl, estimator_name)
    estimator = estimator_class(
        partitioner=partitioner, partitions=part_count, q=q, epochs=2, width=8, **SETTINGS_BY_ESTIMATOR[estimator_name]
    )
    estimator.fit(graph).save("model.npz")
    assert np.isfinite([*estimator.loss_, *estimator.embeddings_.ravel(), *estimator.scores_.values()]).all()
    assert set(estimator.labels_) <= set(y[y != UNLABELED])
    assert ((estimator.confidence_ >= 0) & (estimator.confidence_ <= 1)).all()
    reloaded_embeddings = partgcl.load_model("model.npz").transform(graph)
    np.testing.assert_allclose(reloaded_embeddings, estimator.embeddings_, rtol=1e-3, atol=1e-4)
