"""Finds the endpoint columns of a table, by a conventional header or by evidence in their values."""

import re
from functools import cached_property
from itertools import combinations

from partgcl.data.options import ReadOptions
from partgcl.data.tabular.column_statistics import MIN_EVIDENCE_VALUES, ColumnSample, PairSample
from partgcl.data.tabular.endpoint_names import ColumnPair, find_conventional_pair, find_numbered_pair, is_prefixed_pair
from partgcl.data.tabular.table import ID_NAMES, ID_SUFFIX_PATTERN, INDEX_NAMES, LABEL_NAMES, RawTable, format_names
from partgcl.errors import InputError

WEIGHT_NAMES = ("weight", "weights", "edgeweight", "w", "value", "count")

_MAX_SAMPLE_ROWS = 100_000
_MAX_CANDIDATE_COLUMNS = 8
_MAX_NARROW_COLUMNS = 4
"""In a wider table, integer columns with common values are not evidence of edges."""
_MIN_SHARED_VALUES = 10
_MIN_NUMBERED_ROWS = 6
_NODE_STEM_PATTERN = r"(?i:node|vertex|user|(^|[\W_])id)|[a-z]I[dD]"


class EndpointFinder:
    """Weighs the evidence that two columns of a ``table``, after ``extract_header``, are the endpoints of edges."""

    def __init__(self, table: RawTable) -> None:
        self.table = table
        excluded = table.find_columns((*INDEX_NAMES, "id", "edgeid", *WEIGHT_NAMES)) if table.header else []
        self.indices = [index for index in range(len(table.columns)) if index not in excluded]
        """The columns that are not named as row numbers or weights."""
        self._columns = [ColumnSample(column[:_MAX_SAMPLE_ROWS]) for column in table.columns]
        self._pairs = {
            pair: PairSample(self._columns[pair[0]], self._columns[pair[1]])
            for pair in combinations(self.indices[:_MAX_CANDIDATE_COLUMNS], 2)
        }

    def select_endpoints(self, options: ReadOptions) -> ColumnPair:
        """Return the endpoints of an edge list, or raise ``InputError`` if they are ambiguous."""
        table = self.table
        pair = (0, 1) if options.source_column and options.target_column else self._infer_pair()
        if pair is None:
            raise InputError(
                f"Cannot determine which of the {len(table.columns):,} columns of {table.source} "
                f"({format_names(table.header or table.get_row(0))}) are the edge endpoints. Specify them with "
                "--source-column and --target-column, or add --format table or --format matrix."
            )
        source = table.get_column_index(options.source_column) if options.source_column else pair[0]
        target = table.get_column_index(options.target_column) if options.target_column else pair[1]
        if source == target:
            raise InputError(
                f"The source and the target would both be read from {table.describe_column(source)}. "
                "Set --source-column and --target-column to different columns."
            )
        return source, target

    def is_edge_list(self) -> bool:
        """Return whether the table has a row per edge and not per node. Raise ``InputError`` if both are plausible."""
        table = self.table
        if self._named_pair or len(self.indices) < 2:
            return bool(self._named_pair)
        if not table.header:
            return self._leading_pair.can_be_ids or any(pair.has_one_domain for pair in self._pairs.values())
        if not self._has_fractional_endpoints:
            if self._has_label_column:
                return False
            if self._has_edge_values:
                return True
            if not self._has_ambiguous_values:
                return False
        raise InputError(
            f"{table.source} could be an edge list or a feature table: two of its columns resemble endpoints "
            f"({table.format_columns()}). Add --format edges or --format table (in Python, format=)."
        )

    @property
    def _leading_pair(self) -> PairSample:
        return next(iter(self._pairs.values()))

    @cached_property
    def _conventional_pair(self) -> ColumnPair | None:
        return find_conventional_pair(self.table.column_names)

    @cached_property
    def _column_count(self) -> int:
        """The number of columns, without a row index."""
        return len(self.table.columns) - len(self.table.find_columns(INDEX_NAMES))

    @cached_property
    def _graph_pairs(self) -> list[PairSample]:
        """The pairs that resemble a graph with few duplicate edges."""
        return [pair for pair in self._pairs.values() if pair.is_graph and pair.distinct_fraction > 0.5]

    @cached_property
    def _has_node_table_layout(self) -> bool:
        """Whether the table is wide, or has a column of ids."""
        has_ids = bool(self.table.find_columns(set(ID_NAMES) - set(INDEX_NAMES)))
        return has_ids or self._column_count > _MAX_NARROW_COLUMNS

    @property
    def _has_label_column(self) -> bool:
        """Whether a column is named as the labels. A second column named ``target`` may instead be an endpoint."""
        leading = self._leading_pair
        has_target = self.table.normalized_names[self.indices[1]] == "target" and leading.is_text
        is_endpoint = has_target and (leading.is_graph or leading.is_sparse_key)
        return bool(self.table.find_columns(LABEL_NAMES)) and not is_endpoint

    @property
    def _has_edge_values(self) -> bool:
        """Whether the values are conclusive evidence of edges."""
        if self._has_node_table_layout:
            return False
        leading = self._leading_pair
        if leading.is_text and leading.can_be_ids and (self._column_count == 2 or leading.is_graph):
            return True
        pairs = self._graph_pairs
        if len(pairs) == 1 and pairs[0].is_text and pairs[0].shared_count >= _MIN_SHARED_VALUES:
            return True
        is_graph = pairs == [leading] and (self._column_count == 2 or leading.source.has_repeats)
        is_bipartite = leading.is_key and leading.source.has_repeats and leading.shared_count > MIN_EVIDENCE_VALUES
        return (is_graph or is_bipartite) and leading.has_node_indices

    @property
    def _has_ambiguous_values(self) -> bool:
        """Whether two columns could be either endpoints or features."""
        leading = self._leading_pair
        if not self._has_node_table_layout:
            return leading.is_sparse_key or any(
                pair.has_one_domain
                and (
                    pair.shared_count > MIN_EVIDENCE_VALUES or (pair.is_text and pair in (leading, *self._graph_pairs))
                )
                for pair in self._pairs.values()
            )
        # Among many columns, two share some values by chance, so most values must be in both.
        overlapping_pairs = [pair for pair in self._graph_pairs if 2 * pair.shared_count > max(pair.value_counts)]
        if any(pair.is_text for pair in overlapping_pairs):
            return True
        return self._column_count <= _MAX_NARROW_COLUMNS and leading in overlapping_pairs and leading.has_node_indices

    @property
    def _has_fractional_endpoints(self) -> bool:
        """Whether columns with conventional names contain ids such as arXiv's 0704.0001, or else measurements."""
        indices = self._conventional_pair
        if indices is None:
            return False
        pair = PairSample(self._columns[indices[0]], self._columns[indices[1]])
        has_fractions = any(column.is_numeric and not column.can_be_ids for column in (pair.source, pair.target))
        return has_fractions and (len(self.indices) <= 3 or pair.shared_count > 0)

    def _infer_pair(self) -> ColumnPair | None:
        table = self.table
        if self._conventional_pair or len(table.columns) == 2:
            return self._conventional_pair or (0, 1)
        if self._named_pair or len(self.indices) < 2:
            return self._named_pair
        leading = next(iter(self._pairs))
        if len(self.indices) == 2:
            return leading
        is_wide = len(table.columns) > _MAX_NARROW_COLUMNS + 2 * bool(table.header)
        numeric = [self._columns[index].is_numeric for index in self.indices[:_MAX_CANDIDATE_COLUMNS]]
        related = [
            key
            for key, pair in self._pairs.items()
            if (pair.is_text or not is_wide)
            and (pair.has_one_domain if key == leading else pair.is_graph)
            and (key == leading or pair.is_text or pair.shared_count >= _MIN_SHARED_VALUES)
        ]
        if not table.header:
            first_cells = self._columns[0].text.to_pylist()
            is_numbered = any(first_cells == list(map(str, range(i, i + len(first_cells)))) for i in (0, 1))
            if (is_wide and not related) or (is_numbered and (1, 2) in related and len(table) >= _MIN_NUMBERED_ROWS):
                return None
            if leading in related or not related:
                return leading
            return related[0] if len(related) == 1 and self._pairs[related[0]].is_text else None
        if len(related) == 1 or (leading in related and all(source == leading[0] for source, _ in related)):
            return related[0]
        has_leading_ids = self._pairs[leading].can_be_ids and numeric[0] == numeric[1] and all(numeric[2:])
        return leading if has_leading_ids and not related and not is_wide else None

    @cached_property
    def _named_pair(self) -> ColumnPair | None:
        """The columns that the header marks as endpoints, if their values can be ids."""
        header = self.table.header
        pair = self._conventional_pair
        if pair or not header or not self._pairs:
            return pair if pair and all(self._columns[index].can_be_ids for index in pair) else None
        (first, second), leading = next(iter(self._pairs.items()))
        has_row_ids = bool(self.table.find_columns(["id"]))
        is_whole_table = len(self.indices) == 2 and not has_row_ids
        if find_numbered_pair(header) == (first, second) or is_prefixed_pair(header[first], header[second]):
            has_node_stem = re.search(_NODE_STEM_PATTERN, header[first])
            is_named = has_node_stem or (leading.is_text and (leading.has_one_domain or len(self.indices) <= 3))
        else:
            has_id_names = all(re.search(ID_SUFFIX_PATTERN, header[index]) for index in (first, second))
            is_whole_table &= has_id_names
            is_named = has_id_names and not has_row_ids and leading.source.has_repeats
        return (first, second) if (is_whole_table or is_named) and leading.can_be_ids else None
