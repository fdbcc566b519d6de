"""Approximate nearest-neighbor search."""

import numpy as np
import pytest
from sklearn.preprocessing import normalize

from partgcl.ops.nearest import iter_similarity_tiles
from partgcl.preprocessing import ann
from partgcl.runtime.out_of_core import IN_MEMORY


@pytest.mark.parametrize("has_distinct_rows", [True, False])
def test_approximate_search_bounds_the_number_of_comparisons(has_distinct_rows, monkeypatch):
    tile_sizes = []

    def record_tile_sizes(*args):
        for block, tile in iter_similarity_tiles(*args):
            tile_sizes.append(tile.size)
            yield block, tile

    monkeypatch.setattr(ann, "iter_similarity_tiles", record_tile_sizes)
    row_count = 20_000
    distinct_rows = np.random.default_rng(0).normal(size=(row_count if has_distinct_rows else 1, 8))
    x = normalize(np.resize(distinct_rows.astype(np.float32), (row_count, 8)))
    actual = ann.find_approximate_nearest(x, 3, candidate_count=500, allocator=IN_MEMORY)
    assert 0 < sum(tile_sizes) < row_count**2 / 5  # at this size, most comparisons are with the centroids
    assert (np.diff(np.sort(actual.indices.reshape(-1, 3))) > 0).all()
