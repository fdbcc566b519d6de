"""Measures how much two columns resemble the endpoints of edges."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.tabular.dates import is_date_column
from partgcl.data.tabular.table import is_numeric, match_cells, to_text

MIN_EVIDENCE_VALUES = 20
"""Fewer integers may be common to two columns, or be consecutive, by chance."""
_MIN_SHARED_FRACTION = 0.25
_MIN_INDEX_FRACTION = 0.9
_MAX_LOOP_FRACTION = 0.05
_MIN_KEY_FRACTION = 0.85
_MAX_DENSITY = 0.75
_FRACTION_PATTERN = r"^[-+]?\d*[.,]\d*[1-9]\d*$"


@dataclass(frozen=True, eq=False)
class ColumnSample:
    """The leading values of a column."""

    sample: pa.ChunkedArray

    @cached_property
    def text(self) -> pa.ChunkedArray:
        return to_text(self.sample)

    @cached_property
    def values(self) -> pa.Array:
        return pc.unique(self.text)

    @property
    def has_repeats(self) -> bool:
        return len(self.values) < len(self.text)

    @cached_property
    def is_numeric(self) -> bool:
        return is_numeric(self.values)

    @cached_property
    def can_be_ids(self) -> bool:
        """Whether the values are neither fractions, dates nor lists."""
        if self.is_numeric:
            return not match_cells(self.values, _FRACTION_PATTERN).any()
        return not (pa.types.is_nested(self.sample.type) or is_date_column(self.sample))


@dataclass(frozen=True, eq=False)
class PairSample:
    """The statistics of two columns, read as edges."""

    source: ColumnSample
    target: ColumnSample

    @property
    def can_be_ids(self) -> bool:
        return self.source.can_be_ids and self.target.can_be_ids

    @property
    def is_text(self) -> bool:
        return not (self.source.is_numeric or self.target.is_numeric)

    @property
    def value_counts(self) -> tuple[int, int]:
        return len(self.source.values), len(self.target.values)

    @cached_property
    def shared_count(self) -> int:
        return int(np.count_nonzero(pc.is_in(self.source.values, self.target.values)))

    @cached_property
    def loop_fraction(self) -> float:
        return float(np.mean(pc.equal(self.source.text, self.target.text)))

    @cached_property
    def distinct_fraction(self) -> float:
        rows = pa.table([self.source.text, self.target.text], ["source", "target"])
        return len(rows.group_by(rows.column_names).aggregate([])) / len(rows)

    @property
    def has_one_domain(self) -> bool:
        """Whether the columns draw on one set of values, and one is not a copy of the other."""
        # Any two integer columns share small values, so those must be a large part of both.
        value_count = (min if self.is_text else max)(self.value_counts)
        is_shared = self.shared_count >= _MIN_SHARED_FRACTION * value_count
        return self.can_be_ids and is_shared and self.loop_fraction < 0.5

    @property
    def is_graph(self) -> bool:
        """Whether the pair has one domain, and has fewer self-loops than two categorical columns have ties."""
        return self.has_one_domain and self.loop_fraction <= _MAX_LOOP_FRACTION

    @property
    def has_node_indices(self) -> bool:
        """Whether nearly all of the n distinct values are integers in 0..n, and do not form a complete grid."""
        values = {*self.source.values.to_pylist(), *self.target.values.to_pylist()}
        in_range_count = len(values.intersection(map(str, range(len(values) + 1))))
        return self._is_sparse and in_range_count >= max(MIN_EVIDENCE_VALUES, _MIN_INDEX_FRACTION * len(values))

    @property
    def is_key(self) -> bool:
        """Whether the pair identifies nearly every row."""
        return self.can_be_ids and self.distinct_fraction > _MIN_KEY_FRACTION

    @property
    def is_sparse_key(self) -> bool:
        """Whether the pair identifies a row although neither column does, and is not a complete grid."""
        row_count = len(self.source.text)
        is_repeated = max(self.value_counts) < row_count / (1 if self.is_text else 2)
        return is_repeated and self._is_sparse and self.is_key

    @property
    def _is_sparse(self) -> bool:
        return len(self.source.text) <= _MAX_DENSITY * math.prod(self.value_counts)
