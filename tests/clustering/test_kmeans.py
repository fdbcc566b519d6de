"""Tests of k-means, against scikit-learn's."""

import multiprocessing
import sys
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans, kmeans_plusplus
from support.code_paths import CODE_PATHS, select_code_path
from support.helpers import make_planted_graph
from threadpoolctl import threadpool_limits

from partgcl import HSCA
from partgcl.clustering import blocks
from partgcl.clustering.kmeans import fit_kmeans
from partgcl.clustering.lloyd import compute_labels, compute_squared_errors, run_lloyd
from partgcl.clustering.seeding import select_initial_centers


@pytest.fixture
def set_thread_count():
    """Return a function that sets the threads of torch and of every OpenMP library, until the test ends."""
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())

        def set_count(thread_count):
            stack.enter_context(threadpool_limits(thread_count, "openmp"))
            torch.set_num_threads(thread_count)

        yield set_count


@pytest.fixture(params=CODE_PATHS)
def device(request, use_portable_kernels):
    return select_code_path(request.param, use_portable_kernels)


def make_blobs(row_count=600, offset=0):
    rng = np.random.default_rng(0)
    rows = 2 * rng.normal(size=(6, 5))[rng.integers(6, size=row_count)] + rng.normal(size=(row_count, 5))
    return torch.from_numpy(rows + offset).float()


@pytest.mark.parametrize("offset", [0, 1000])
def test_lloyd_matches_scikit_learn(device, offset, monkeypatch):
    for name in ("_HOST_BLOCK_ENTRIES", "_DEVICE_BLOCK_ENTRIES"):
        monkeypatch.setattr(blocks, name, 1000)
    z = make_blobs(offset=offset)
    expected = KMeans(6, init=z[:6].numpy(), n_init=1, max_iter=50).fit(z.numpy())
    z = z.to(device)
    centers = run_lloyd(z, z[:6], 50)
    np.testing.assert_allclose(centers.cpu(), expected.cluster_centers_, atol=0.01)
    assert compute_labels(z, centers).tolist() == expected.labels_.tolist()
    assert float(compute_squared_errors(z, centers).sum()) == pytest.approx(expected.inertia_, rel=1e-4)


def test_initial_centers_match_scikit_learn(device):
    z = make_blobs(200)
    expected, _ = kmeans_plusplus(z.numpy(), 8, random_state=3)
    np.testing.assert_array_equal(select_initial_centers(z.to(device), 8, seed=3).cpu(), expected)


def test_empty_cluster_moves_to_the_farthest_row(device):
    z = torch.tensor([[0.0], [1.0], [2.0], [9.0]], device=device)
    assert run_lloyd(z, z.new_tensor([[1.0], [-50.0]]), 10).flatten().tolist() == [1, 9]


def test_kmeans_accepts_fewer_distinct_rows_than_clusters(device):
    z = torch.eye(2).repeat(10, 1)
    clustering = fit_kmeans(z.to(device), 4, 2, np.random.default_rng(0))
    torch.testing.assert_close(clustering.centers[clustering.labels], z)


def test_seeding_and_assignment_read_nothing_on_the_host():
    z = torch.empty(50, 4, device="meta")
    assert compute_labels(z, select_initial_centers(z, 3, seed=0)).shape == (50,)


def test_kmeans_is_reproducible_on_four_threads(set_thread_count):
    set_thread_count(4)
    z = make_blobs(3000).repeat(1, 4)
    first, second = (run_lloyd(z, z[:6], 3) for _ in range(2))
    assert torch.equal(first, second)


def fit_hsca_labels():
    estimator = HSCA(partitions=2, q=1, epochs=1, width=8, kmeans_starts=1, louvain_baseline=False, device="cpu")
    return estimator.fit(make_planted_graph()).labels_.tolist()


@pytest.mark.skipif(sys.platform != "linux", reason="fork is unsafe on macOS")
def test_hsca_fits_again_in_a_forked_pool_with_one_thread(set_thread_count):
    """GNU OpenMP deadlocks in a forked process that uses more than one thread, if its parent has."""
    set_thread_count(1)  # as OMP_NUM_THREADS=1 does
    expected = fit_hsca_labels()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(fit_hsca_labels).get(timeout=60) == expected


@pytest.mark.parametrize("precision", ["high", "medium", "new_api"])
def test_disable_tf32_restores_the_precision(precision, request):
    matmul = torch.backends.cuda.matmul

    def reset_precision():
        torch.set_float32_matmul_precision("highest")
        matmul.fp32_precision = torch.backends.mkldnn.matmul.fp32_precision = "none"

    request.addfinalizer(reset_precision)
    if precision == "new_api":
        matmul.fp32_precision = "tf32"
    else:
        torch.set_float32_matmul_precision(precision)
    with blocks.disable_tf32():
        assert not matmul.allow_tf32
        assert matmul.fp32_precision == "ieee"
    assert matmul.fp32_precision == "tf32"
    if precision != "new_api":
        assert torch.get_float32_matmul_precision() == precision
