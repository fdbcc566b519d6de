"""Converts free text to word counts or to embeddings, and splits lists that are written in one cell."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from partgcl.data.tabular.table import MISSING_PATTERN, match_cells, sample_values, to_text
from partgcl.errors import InputError
from partgcl.runtime.progress import is_progress_visible

MAX_VOCABULARY_SIZE = 5000
# One character is a word too, as in "type 2". Chinese and Japanese have no spaces, so each of theirs is one.
_CJK = "\u3040-\u30ff\u4e00-\u9fff"
_WORD_PATTERN = rf"[{_CJK}]|[^\W{_CJK}]+"
_MAX_SAMPLE_ROWS = 10_000
_MIN_MEAN_WORDS = 2.5
_MAX_DISTINCT_TAG_FRACTION = 0.8
_MAX_TAG_WORDS = 4
_MIN_UNORDERED_FRACTION = 0.25
_NUMBER_PATTERN = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def has_sentences(column: pa.ChunkedArray) -> bool:
    """Return whether the values have several words each, unlike identifiers, addresses of pages and personal names."""
    counts = [
        len(re.findall(rf"[{_CJK}]|[^\s{_CJK}]+", cell)) for cell in sample_values(column, _MAX_SAMPLE_ROWS).to_pylist()
    ]
    return sum(counts) > _MIN_MEAN_WORDS * len(counts)


def count_words(column: pa.ChunkedArray, max_words: int | None) -> tuple[sp.csr_array, list[str]]:
    """Return the counts [N, V] of the ``max_words`` most frequent words, or of all, and those words."""
    from sklearn.feature_extraction.text import CountVectorizer

    text = pc.utf8_normalize(to_text(column), "NFKC")
    vectorizer = CountVectorizer(token_pattern=_WORD_PATTERN, max_features=max_words, dtype=np.float32)
    try:
        counts = vectorizer.fit_transform(pc.if_else(match_cells(text, MISSING_PATTERN), "", text).to_pylist())
    except ValueError:  # there is no word
        return sp.csr_array((len(column), 0)), []
    return sp.csr_array(counts), vectorizer.get_feature_names_out().tolist()


def embed_text(column: pa.ChunkedArray, model_name: str) -> np.ndarray:
    """Return the embeddings [N, D] of a sentence-transformers model. Code that comes with a model is not run."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise InputError('--text-model requires sentence-transformers: pip install "partgcl[text]".') from error
    try:
        model = SentenceTransformer(model_name, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot load the text model {model_name}: {error}") from error
    encoded = to_text(column).combine_chunks().dictionary_encode()
    embeddings = model.encode(encoded.dictionary.to_pylist(), show_progress_bar=is_progress_visible())
    return np.asarray(embeddings)[encoded.indices]


def split_lists(column: pa.ChunkedArray, separator: str | None) -> pa.ChunkedArray:
    """Return each cell, such as ``a|b`` or ``['a', 'b']``, as a list of strings. A column of lists is unchanged."""
    if pa.types.is_nested(column.type):
        return column
    text = to_text(column).combine_chunks()
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(text, r"(?s)^[\[{](.*)[\]}]$|^\((.*)\)$", r"\1\2"))
    text = pc.if_else(match_cells(text, MISSING_PATTERN), None, text)
    lists = pc.utf8_split_whitespace(text) if separator == " " else pc.split_pattern(text, separator or ",")
    items = pc.utf8_trim(lists.values, " '\"\t")
    return pa.chunked_array([pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())])


def is_vector_list(lists: pa.ChunkedArray) -> bool:
    """Return whether the lists contain numbers, and have equal lengths or fractions. Otherwise they contain tags."""
    items = to_text(pc.list_flatten(lists)[:_MAX_SAMPLE_ROWS])
    has_equal_lengths = pc.count_distinct(pc.list_value_length(lists)).as_py() == 1
    is_number = match_cells(items, f"{_NUMBER_PATTERN}|{MISSING_PATTERN}")
    return bool(len(items) and is_number.all() and (has_equal_lengths or match_cells(items, r"\.\d*[1-9]").any()))


def find_list_separator(column: pa.ChunkedArray, requested: str | None) -> str | None:
    """Return the separator that splits the cells into numbers, or into tags that recur in different cells.

    If ``requested`` is given, it is the only candidate and needs no evidence; ``"none"`` disables lists.
    """
    sample = pa.chunked_array([pc.unique(sample_values(column, _MAX_SAMPLE_ROWS))])
    if requested:
        return requested if requested != "none" and match_cells(sample, re.escape(requested)).any() else None
    is_bracketed = len(sample) and match_cells(sample, r"(?s)^\[.*\]$").all()
    for separator in "|;, ":
        lists = split_lists(sample, separator)
        items = pc.list_flatten(lists)
        if len(items) > len(sample) and (match_cells(items, _NUMBER_PATTERN).all() or _are_tags(lists, separator)):
            return separator
    return "," if is_bracketed else None


def _are_tags(lists: pa.ChunkedArray, separator: str) -> bool:
    """Tags are short and recur. Unlike the fields of ``Paris, France``, they recur at different positions."""
    items = pc.list_flatten(lists)
    is_short = len(pc.list_flatten(pc.utf8_split_whitespace(items))) <= _MAX_TAG_WORDS * len(items)
    is_recurring = pc.count_distinct(items).as_py() <= _MAX_DISTINCT_TAG_FRACTION * len(items)
    first_items, later_items = [pc.list_flatten(pc.list_slice(lists, *bounds)) for bounds in ((0, 1), (1,))]
    is_unordered = np.mean(pc.is_in(later_items, first_items)) >= _MIN_UNORDERED_FRACTION
    return bool(separator != " " and is_short and is_recurring and (is_unordered or separator != ","))
