"""A stable, multithreaded sort of integer keys that is faster than NumPy's ``argsort``."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from partgcl.runtime.jit import jit_compile

_MAX_PACKED_BITS = 63  # an int64 without its sign bit
_MIN_BUCKET_BITS = 6
_MIN_KEYS_FOR_THREADS = 1 << 18


def sort_with_permutation(keys: np.ndarray, key_bits: int) -> tuple[np.ndarray, np.ndarray]:
    """Sort ``keys`` in place.

    NumPy's ``sort`` is several times as fast as its ``argsort``, so each key is packed into one int64 with its index
    in the low bits. The keys are first distributed into buckets by their high bits, which frees bits for the index
    and lets threads sort the buckets in parallel.

    Args:
        keys: A one-dimensional int64 array with values in ``0..2**key_bits - 1``.
        key_bits: The bit width of the keys.

    Returns:
        ``keys``, now sorted, and the stable permutation that sorts the original array.
    """
    index_bits = len(keys).bit_length()
    low_key_bits = max(min(key_bits - _MIN_BUCKET_BITS, _MAX_PACKED_BITS - index_bits), 0)
    packed = np.empty_like(keys)
    bucket_ends = _pack_into_buckets(keys, key_bits, low_key_bits, index_bits, packed)
    buckets = np.split(packed, bucket_ends)
    if len(keys) >= _MIN_KEYS_FOR_THREADS:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(np.ndarray.sort, buckets))  # consuming the results propagates exceptions
    else:
        for bucket in buckets:
            bucket.sort()
    _unpack_buckets(packed, bucket_ends, low_key_bits, index_bits, keys)
    return keys, packed


@jit_compile
def _pack_into_buckets(
    keys: np.ndarray, key_bits: int, low_key_bits: int, index_bits: int, packed: np.ndarray
) -> np.ndarray:
    """Write each key's low bits and index into its bucket of ``packed``, and return each bucket's end offset."""
    bucket_sizes = np.zeros(1 << (key_bits - low_key_bits), np.uint64)
    for i in range(len(keys)):
        bucket_sizes[np.uint64(keys[i] >> low_key_bits)] += np.uint64(1)
    write_offsets = np.cumsum(bucket_sizes) - bucket_sizes
    low_key_mask = (1 << low_key_bits) - 1
    for i in range(len(keys)):
        bucket = np.uint64(keys[i] >> low_key_bits)
        packed[write_offsets[bucket]] = (keys[i] & low_key_mask) << index_bits | i
        write_offsets[bucket] += np.uint64(1)
    return write_offsets.astype(np.int64)


@jit_compile
def _unpack_buckets(
    packed: np.ndarray, bucket_ends: np.ndarray, low_key_bits: int, index_bits: int, keys: np.ndarray
) -> None:
    """Write the full keys to ``keys``, and reduce ``packed`` to the original indices."""
    index_mask = (1 << index_bits) - 1
    for bucket, bucket_end in enumerate(bucket_ends):
        bucket_start = bucket_ends[bucket - 1] if bucket else 0
        for i in range(np.uint64(bucket_start), np.uint64(bucket_end)):
            word = packed[i]
            keys[i] = bucket << low_key_bits | word >> index_bits
            packed[i] = word & index_mask
