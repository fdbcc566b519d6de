"""Selection of rank ranges without sorting."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from partgcl.ops.rank_select import select_rank_ranges

ROW_COUNT = 5


@given(column_count=st.integers(1, 300), distinct_value_count=st.sampled_from([1, 2, 7, 10**6]), data=st.data())
def test_rank_ranges_match_a_stable_sort(column_count, distinct_value_count, data):
    ranks = data.draw(st.lists(st.integers(0, column_count - 1), min_size=3, max_size=3))
    first_stop, second_start, second_stop = sorted(ranks)
    rng = np.random.default_rng(column_count)
    block = rng.integers(distinct_value_count, size=(ROW_COUNT, column_count)).astype(np.float32) / 3
    excluded = rng.integers(column_count, size=ROW_COUNT)
    is_excluded = np.arange(column_count) == excluded[:, None]
    expected_order = np.where(is_excluded, np.inf, block).argsort(axis=1, kind="stable")
    actual_first = np.empty((ROW_COUNT, first_stop), np.int32)
    actual_second = np.empty((ROW_COUNT, second_stop - second_start), np.int32)
    select_rank_ranges(block, excluded, second_start, actual_first, actual_second)
    np.testing.assert_array_equal(actual_first, np.sort(expected_order[:, :first_stop]))
    np.testing.assert_array_equal(actual_second, np.sort(expected_order[:, second_start:second_stop]))
