"""A running top-k selection over the tiles of a similarity matrix."""

import numba
import numpy as np
import scipy.sparse as sp

from partgcl.runtime.jit import jit_compile

# Both kernels first count the candidates in a chunk of columns with SIMD instructions, and skip it if there are none.
_CHUNK_SIZE = 32


class TopKAccumulator:
    """The ``k`` largest values seen so far for each of ``num_queries`` queries. Ties go to the earlier candidate.

    Attributes:
        values: float32 [num_queries, k], in descending order. Unfilled slots hold -inf.
        ids: int32 [num_queries, k]: the candidate id of each value.
    """

    def __init__(self, num_queries: int, k: int) -> None:
        self.values = np.full((num_queries, k), -np.inf, np.float32)
        self.ids = np.zeros((num_queries, k), np.int32)
        self._thresholds = np.full(num_queries, -np.inf, np.float32)  # the k-th largest value of each query

    def update(self, tile: np.ndarray, queries: np.ndarray, excluded_ids: np.ndarray, column_ids: np.ndarray) -> None:
        """Update one query with each row of ``tile``.

        Args:
            tile: Similarities [R, C].
            queries: The query index [R] of each row.
            excluded_ids: The candidate id [R] that is skipped in each row.
            column_ids: The candidate id [C] of each column.
        """
        _update_from_rows(tile, queries, excluded_ids, column_ids, self.values, self.ids, self._thresholds)

    def update_columns(self, tile: np.ndarray, first_query: int, row_ids: np.ndarray) -> None:
        """Update one query with each column of ``tile``.

        Args:
            tile: Similarities [R, C].
            first_query: Column c belongs to the query ``first_query + c``.
            row_ids: The candidate id [R] of each row.
        """
        queries = slice(first_query, None)
        _update_from_columns(tile, row_ids, self.values[queries], self.ids[queries], self._thresholds[queries])

    def to_csr(self, num_candidates: int) -> sp.csr_array:
        """Return a matrix [num_queries, num_candidates] that stores the k values of each query at their ids."""
        return build_neighbor_matrix(self.values, self.ids, num_candidates)


def build_neighbor_matrix(values: np.ndarray, ids: np.ndarray, num_candidates: int) -> sp.csr_array:
    """Return a matrix [Q, num_candidates] that stores ``values`` [Q, k] in the columns ``ids`` [Q, k], in order."""
    num_queries, k = ids.shape
    indptr = np.arange(num_queries + 1) * k
    return sp.csr_array((values.ravel(), ids.ravel(), indptr), shape=(num_queries, num_candidates))


@numba.njit(inline="always")
def _insert_sorted(values: np.ndarray, ids: np.ndarray, query: int, value: float, candidate_id: int) -> float:
    """Insert a candidate into the row ``query``, evict its smallest value, and return the new smallest value."""
    last_index = values.shape[1] - 1
    index = last_index
    while index and values[query, index - 1] < value:
        values[query, index] = values[query, index - 1]
        ids[query, index] = ids[query, index - 1]
        index -= 1
    values[query, index] = value
    ids[query, index] = candidate_id
    return values[query, last_index]


@jit_compile
def _update_from_rows(
    tile: np.ndarray,
    queries: np.ndarray,
    excluded_ids: np.ndarray,
    column_ids: np.ndarray,
    values: np.ndarray,
    ids: np.ndarray,
    thresholds: np.ndarray,
) -> None:
    column_count = tile.shape[1]
    for row in range(len(tile)):
        threshold = thresholds[queries[row]]
        for start in range(0, column_count, _CHUNK_SIZE):
            if start + _CHUNK_SIZE <= column_count:
                candidate_count = np.int32(0)
                for offset in range(_CHUNK_SIZE):
                    is_candidate = tile[row, np.uint64(start + offset)] > threshold
                    candidate_count = np.int32(candidate_count + is_candidate)
                if not candidate_count:
                    continue
            for column in range(np.uint64(start), np.uint64(min(start + _CHUNK_SIZE, column_count))):
                if tile[row, column] > threshold and column_ids[column] != excluded_ids[row]:
                    threshold = _insert_sorted(values, ids, queries[row], tile[row, column], column_ids[column])
        thresholds[queries[row]] = threshold


@jit_compile
def _update_from_columns(
    tile: np.ndarray, row_ids: np.ndarray, values: np.ndarray, ids: np.ndarray, thresholds: np.ndarray
) -> None:
    column_count = tile.shape[1]
    for row in range(len(tile)):
        for start in range(0, column_count, _CHUNK_SIZE):
            if start + _CHUNK_SIZE <= column_count:
                candidate_count = np.int32(0)
                for offset in range(_CHUNK_SIZE):
                    is_candidate = tile[row, np.uint64(start + offset)] > thresholds[np.uint64(start + offset)]
                    candidate_count = np.int32(candidate_count + is_candidate)
                if not candidate_count:
                    continue
            for column in range(np.uint64(start), np.uint64(min(start + _CHUNK_SIZE, column_count))):
                if tile[row, column] > thresholds[column]:
                    thresholds[column] = _insert_sorted(values, ids, column, tile[row, column], row_ids[row])
