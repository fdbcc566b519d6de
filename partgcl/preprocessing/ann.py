"""Approximate nearest-neighbor search with an inverted file (IVF) index."""

import math

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from partgcl.data.checks import Features
from partgcl.ops.nearest import iter_similarity_tiles
from partgcl.ops.topk import TopKAccumulator
from partgcl.preprocessing.svd import reduce_dimension
from partgcl.runtime.out_of_core import ArrayAllocator

_MAX_QUANTIZER_WIDTH = 256
_MAX_PROBES = 64
_MIN_PROBES = 4
"""The two bounds on the probes apply when the list size is chosen. Splitting lists and a large ``k`` can add probes."""
_TRAINING_ROWS_PER_LIST = 48
_KMEANS_ITERATIONS = 8
_MAX_QUERY_CHUNK_ROWS = 1 << 17
_NO_EXCLUDED_ID = -1


def find_approximate_nearest(x: Features, k: int, candidate_count: int, allocator: ArrayAllocator) -> sp.csr_array:
    """Search an IVF index: rows are grouped into inverted lists, and each row probes those of its nearest centroids.

    Args:
        x: float32 [N, F], with L2-normalized rows.
        k: The number of neighbors per row.
        candidate_count: The approximate number of rows that each row is compared with.
        allocator: Stores the reduced copy of ``x`` on which the centroids are fitted.

    Returns:
        [N, N], with the ``k`` largest dot products that were found for each row, in descending order.
    """
    row_count = x.shape[0]
    points = reduce_dimension(x, _MAX_QUANTIZER_WIDTH, seed=0, allocator=allocator)
    list_size = min(max(candidate_count // _MAX_PROBES, math.isqrt(row_count) // 2), candidate_count // _MIN_PROBES)
    inverted_lists = _build_inverted_lists(points, list_size)
    list_count = len(inverted_lists)
    centroids = normalize(np.stack([points[members].sum(axis=0) for members in inverted_lists]))
    min_probe_count = k + 1  # k + 1 lists hold at least k other rows
    probe_count = min(max(candidate_count * list_count // row_count, min_probe_count), list_count)

    top_k = TopKAccumulator(row_count, k)
    for queries in np.array_split(np.arange(row_count), math.ceil(row_count / _MAX_QUERY_CHUNK_ROWS)):
        probes = _find_nearest_centroids(points, queries, centroids, probe_count).tocsc()
        queries_by_list = np.split(queries[probes.indices], probes.indptr[1:-1])
        for members, list_queries in zip(inverted_lists, queries_by_list, strict=True):
            for block, tile in iter_similarity_tiles(x, list_queries, x[members]):
                top_k.update(tile, list_queries[block], list_queries[block], members)
    return top_k.to_csr(row_count)


def _find_nearest_centroids(points: np.ndarray, rows: np.ndarray, centroids: np.ndarray, k: int) -> sp.csr_array:
    """Return the ``k`` largest dot products of each of ``points[rows]`` with the centroids: [len(rows), centroids]."""
    top_k = TopKAccumulator(len(rows), k)
    result_rows = np.arange(len(rows))
    centroid_ids = np.arange(len(centroids))
    for block, tile in iter_similarity_tiles(points, rows, centroids):
        top_k.update(tile, result_rows[block], np.full(len(tile), _NO_EXCLUDED_ID), centroid_ids)
    return top_k.to_csr(len(centroids))


def _build_inverted_lists(points: np.ndarray, list_size: int) -> list[np.ndarray]:
    """Group the row indices by spherical k-means, with ``list_size`` rows per cluster on average.

    A cluster above twice that size, such as one of many duplicate rows, is split to bound the search time.
    """
    row_count = len(points)
    centroid_count = math.ceil(row_count / list_size)
    sample_size = min(row_count, _TRAINING_ROWS_PER_LIST * centroid_count)
    sample = np.random.default_rng(0).choice(row_count, sample_size, replace=False)
    centroids = points[sample[:centroid_count]]
    for _ in range(_KMEANS_ITERATIONS):
        centroids = normalize(_find_nearest_centroids(points, sample, centroids, 1).T @ points[sample])

    assignment = _find_nearest_centroids(points, np.arange(row_count), centroids, 1).tocsc()
    inverted_lists = []
    for members in np.split(assignment.indices.astype(np.int64), assignment.indptr[1:-1]):
        if len(members):
            inverted_lists += np.array_split(members, math.ceil(len(members) / (2 * list_size)))
    return inverted_lists
