"""Selects the columns at given ranks of each row, without sorting the row."""

import numpy as np

from partgcl.runtime.jit import jit_compile

_MIN_KEY = -(2**31)
_MAX_KEY = 2**31 - 1
_GUESS_RADIUS = 1 << 20  # as a difference of float32 bit patterns, about 10% of the value


@jit_compile
def select_rank_ranges(
    block: np.ndarray, excluded: np.ndarray, range_start: int, smallest_out: np.ndarray, range_out: np.ndarray
) -> None:
    """Write the column indices of two rank ranges of each row.

    Rank 0 is the smallest value, and ties are broken in favor of the lower column. Each output row is sorted by
    column index, not by rank.

    Args:
        block: Finite, non-negative float32 values [R, B]. It is overwritten.
        excluded: The column [R] that is never selected in each row.
        range_start: The first rank of the second range.
        smallest_out: Output [R, smallest_count] for the ranks ``0..smallest_count-1``.
        range_out: Output [R, range_count] for the ranks ``range_start..range_start+range_count-1``.
    """
    smallest_count = smallest_out.shape[1]
    range_count = range_out.shape[1]
    range_stop = range_start + range_count
    indices = np.empty(block.shape[1] + 1, np.uint32)
    candidate_keys = np.empty(range_stop, np.int32)
    reversed_keys = np.empty(range_stop, np.int32)
    candidate_columns = np.empty(range_stop, np.int32)
    # The threshold of each of the three selections is the initial guess for the next row.
    thresholds = np.zeros(3, np.int64)
    for row in range(len(block)):
        block[row, excluded[row]] = np.inf
        keys = block[row].view(np.int32)  # non-negative floats have the same order as their bit patterns

        thresholds[0] = _select_smallest(keys, range_stop, thresholds[0], indices)
        for i in range(range_stop):
            candidate_keys[i] = keys[indices[i]]
            candidate_columns[i] = indices[i]

        thresholds[1] = _select_smallest(candidate_keys, smallest_count, thresholds[1], indices)
        for i in range(smallest_count):
            smallest_out[row, i] = candidate_columns[indices[i]]

        # After reversal and negation, the candidates with the highest ranks have the smallest keys.
        for i in range(range_stop):
            reversed_keys[i] = -candidate_keys[np.uint64(range_stop - 1 - i)]
        thresholds[2] = _select_smallest(reversed_keys, range_count, thresholds[2], indices)
        for i in range(range_count):
            range_out[row, np.uint64(range_count - 1 - i)] = candidate_columns[np.uint64(range_stop - 1 - indices[i])]


@jit_compile
def _select_smallest(keys: np.ndarray, count: int, guess: int, out: np.ndarray) -> int:
    """Write the indices of the ``count`` smallest int32 ``keys`` to ``out``, ascending, and return their threshold.

    The threshold is found by bisection, whose first two probes are ``guess -+ _GUESS_RADIUS``. Counting is
    vectorized, so a dozen counting passes cost less than one pass with branches.
    """
    low = np.int64(_MIN_KEY)
    high = np.int64(_MAX_KEY)
    selected_count = np.int64(0)  # the number of keys <= low
    iteration = 0
    while high - low > 1 and selected_count < count:
        probe = guess + _GUESS_RADIUS * (2 * iteration - 1)
        middle = np.int32(probe if iteration < 2 and low < probe < high else (low + high) // 2)
        middle_count = np.int32(0)
        for i in range(len(keys)):
            middle_count = np.int32(middle_count + (keys[i] <= middle))
        if middle_count <= count:
            low = np.int64(middle)
            selected_count = np.int64(middle_count)
        else:
            high = np.int64(middle)
        iteration += 1

    # Any keys that are still missing are ties equal to `high`. Those before `tie_stop` are selected.
    tie_stop = 0
    while selected_count < count:
        selected_count += keys[tie_stop] == high
        tie_stop += 1

    out_index = np.uint64(0)
    for start, stop, threshold in ((0, tie_stop, np.int32(high)), (tie_stop, len(keys), np.int32(low))):
        for j in range(np.uint64(start), np.uint64(stop)):
            out[out_index] = j  # a branchless append: the next iteration overwrites it unless it is selected
            out_index += np.uint64(keys[j] <= threshold)
    return int(low)
