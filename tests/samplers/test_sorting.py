"""Tests of the integer key sort."""

import numpy as np
import pytest

from partgcl.samplers.sorting import sort_with_permutation


@pytest.mark.parametrize(("key_count", "key_bits"), [(0, 5), (500, 6), (500, 62), (300_000, 20), (300_000, 50)])
def test_sort_is_stable_for_any_key_count_and_bit_width(key_count, key_bits):
    keys = np.random.default_rng(0).integers(2**key_bits, size=key_count // 3).repeat(3)
    np.random.default_rng(0).shuffle(keys)
    sorted_keys, permutation = sort_with_permutation(keys.copy(), key_bits)
    assert np.array_equal(permutation, keys.argsort(kind="stable"))
    assert np.array_equal(sorted_keys, keys[permutation])
