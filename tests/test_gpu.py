"""Tests of the GPU code paths outside the loss kernels. Those in plain torch also run on the CPU."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from support import dense
from support.gpu_comparison import GPU
from support.helpers import make_planted_graph
from support.memory_cases import DENSE_GRAPH, METHOD_CONFIGS, SPARSE_GRAPH, make_partition
from support.memory_profile import measure_fit_at_min_budget
from support.pair_inputs import ADJACENCY, ALL_NODES, CONFIG, PLANTED_GRAPH, PROFILES, SPARSE_X, select_pairs

import partgcl
from partgcl.preprocessing.knn import find_nearest, find_nearest_on_device
from partgcl.runtime.device import CPU, enable_tf32
from partgcl.runtime.memory import MemoryBudget


@pytest.mark.parametrize("device", [CPU, pytest.param(GPU, marks=pytest.mark.gpu)], ids=str)
@pytest.mark.parametrize(("num_nodes", "k"), [(1, 3), (4, 9), (200, 5)])
def test_device_knn_matches_host_knn(device, num_nodes, k):
    x = torch.randn(num_nodes, 6, generator=torch.Generator().manual_seed(0))
    row_bytes = 8 * num_nodes
    actual = find_nearest_on_device(x.to(device), k, max_block_bytes=7 * row_bytes)
    np.testing.assert_allclose(actual.toarray(), find_nearest(x.numpy(), k).toarray(), atol=1e-5)


@pytest.mark.gpu
@pytest.mark.parametrize(("max_hops", "block_rows"), [(None, None), (2, 7), (4, None)])
@pytest.mark.parametrize("x", [PLANTED_GRAPH.x, SPARSE_X], ids=["dense", "sparse"])
def test_selected_pairs_match_dense_reference_ranks(max_hops, block_rows, x):
    pairs = select_pairs(
        CONFIG, ADJACENCY, PROFILES, x, ALL_NODES, max_hops=max_hops, block_rows=block_rows, device=GPU
    )
    features = torch.tensor(sp.csr_array(x).toarray()).double()
    distance = dense.compute_dwgcl_distance(ADJACENCY, torch.tensor(PROFILES), features, max_hops)
    expected_pairs = dense.select_dwgcl_pairs(distance, CONFIG.pos_end, CONFIG.neg_beg, CONFIG.neg_end)
    for actual, expected in zip((pairs.positives, pairs.negatives), expected_pairs, strict=True):
        actual_distance = distance.gather(1, actual.cpu().long())
        torch.testing.assert_close(actual_distance, distance.gather(1, expected), atol=2e-6, rtol=0)


def test_reference_distance_is_equal_for_dense_and_sparse_adjacency():
    profiles = torch.tensor(PROFILES)
    x = torch.tensor(PLANTED_GRAPH.x)
    dense_adjacency = torch.tensor(ADJACENCY.toarray()).float()
    actual = dense.compute_dwgcl_distance(dense_adjacency, profiles, x, max_hops=3)
    torch.testing.assert_close(actual, dense.compute_dwgcl_distance(ADJACENCY, profiles, x, max_hops=3))


@pytest.mark.parametrize(("byte_count", "expected"), [(6, "cuda"), (10, "cuda"), (11, "cpu")])
def test_tables_are_placed_on_gpu_only_within_budget(byte_count, expected):
    assert MemoryBudget(device="cuda", table_bytes=10).select_device(byte_count) == expected


@pytest.mark.parametrize(("initial_precision", "expected_precision"), [("none", "tf32"), ("ieee", "ieee")])
def test_enable_tf32_respects_explicit_precision(initial_precision, expected_precision, request):
    matmul_backend = torch.backends.cuda.matmul
    request.addfinalizer(lambda: setattr(matmul_backend, "fp32_precision", "none"))
    matmul_backend.fp32_precision = initial_precision
    with enable_tf32(GPU):
        assert matmul_backend.fp32_precision == expected_precision
    assert matmul_backend.fp32_precision == initial_precision
    assert not matmul_backend.allow_tf32


@pytest.mark.gpu
@pytest.mark.parametrize("graph", [DENSE_GRAPH, SPARSE_GRAPH], ids=["dense", "sparse"])
@pytest.mark.parametrize("method", METHOD_CONFIGS, ids=lambda method: method.name)
def test_peak_memory_of_fit_is_within_minimum_accepted_budget(method, graph):
    _, budget_bytes, peak_bytes = measure_fit_at_min_budget(graph, method, make_partition(), 16)
    assert peak_bytes <= budget_bytes


@pytest.mark.gpu
@pytest.mark.parametrize("estimator_class", [partgcl.HSCA, partgcl.DwGCL])
def test_losses_do_not_depend_on_table_device(estimator_class, monkeypatch):
    def compute_epoch_losses():
        return estimator_class(partitions=6, q=2, epochs=3, device="cuda").fit(make_planted_graph()).loss_

    expected = compute_epoch_losses()
    monkeypatch.setattr(MemoryBudget, "select_device", lambda self, byte_count: "cpu")
    assert compute_epoch_losses() == pytest.approx(expected, rel=1e-2)
