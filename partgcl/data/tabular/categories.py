"""Encodes table columns as categories."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.checks import UNLABELED
from partgcl.data.tabular.table import normalize_text, to_text

_MAX_LOW_CARDINALITY = 20
_MIN_DISTINCT_VALUES = 5
_MIN_DISTINCT_FRACTION = 0.75
_MAX_SYMBOL_LENGTH = 2
_MIN_SPELLING_FRACTION = 0.1


def encode_categories(column: pa.ChunkedArray, *, keep_case: bool = False) -> tuple[np.ndarray, list[str]]:
    """Encode a column's values as integers in sorted order. Case is ignored, unless it carries meaning.

    Returns:
        One int64 code per row, -1 for an empty cell, and the name of each category as spelled at its first occurrence.
    """
    encoded = to_text(column).combine_chunks().dictionary_encode()
    spellings = encoded.dictionary
    keys = normalize_text(spellings, keep_case=True)
    if not keep_case and not _is_case_significant(keys, np.bincount(encoded.indices, minlength=len(keys))):
        keys = pc.utf8_lower(keys)
    categories = pc.unique(keys.filter(pc.not_equal(keys, ""))).sort()
    codes = pc.index_in(keys, categories).fill_null(UNLABELED).to_numpy().astype(np.int64)
    return codes[encoded.indices], spellings.take(pc.index_in(categories, keys)).to_pylist()


def _is_case_significant(spellings: pa.Array, counts: np.ndarray) -> bool:
    """Case distinguishes symbols whose spellings are all frequent, such as AA, Aa and aa, or the only two values."""
    groups = pc.utf8_lower(spellings).dictionary_encode().indices.to_numpy()
    lengths = pc.utf8_length(spellings).to_numpy()
    is_variant = np.bincount(groups)[groups] > 1
    min_counts = np.maximum(2, _MIN_SPELLING_FRACTION * np.bincount(groups, counts)[groups])
    are_symbols = ((lengths <= _MAX_SYMBOL_LENGTH) & (counts >= min_counts))[is_variant].all()
    return bool(is_variant.any() and (are_symbols or len(set(groups[lengths > 0])) == 1))


def is_mostly_distinct(column: pa.ChunkedArray) -> bool:
    """Return whether a column has so many distinct values that they do not group nodes."""
    codes, categories = encode_categories(column)
    value_count = int(np.count_nonzero(codes != UNLABELED))
    if len(categories) > _MAX_LOW_CARDINALITY:
        return len(categories) > value_count / 2
    return len(categories) >= max(_MIN_DISTINCT_VALUES, _MIN_DISTINCT_FRACTION * value_count)
