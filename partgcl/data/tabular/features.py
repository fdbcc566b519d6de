"""Converts table columns to features."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from partgcl.data.checks import UNLABELED, Features
from partgcl.data.column_types import ColumnType
from partgcl.data.options import ReadOptions
from partgcl.data.tabular import text
from partgcl.data.tabular.categories import encode_categories, is_mostly_distinct
from partgcl.data.tabular.dates import is_date_column, parse_dates
from partgcl.data.tabular.numbers import parse_numbers, try_parse_numbers
from partgcl.data.tabular.table import MISSING_PATTERN, RawTable, match_cells, to_text
from partgcl.errors import InputError

_MAX_DENSE_ONE_HOT_COLUMNS = 64
_MAX_FLOAT32 = float(np.finfo(np.float32).max)
_REMEDY = ", or list the column in --categorical-columns or --ignore-columns"


@dataclass
class FeatureEncoder:
    """Builds the feature matrix of a table, column by column."""

    table: RawTable
    options: ReadOptions
    feature_names: list[str] = field(default_factory=list)
    column_types: dict[str, ColumnType] = field(default_factory=dict)
    columns_by_kind: dict[str, list[int]] = field(default_factory=dict)
    columns_by_note: dict[str, list[int]] = field(default_factory=dict)
    _blocks: list[Features] = field(default_factory=list)

    def add_column(self, index: int, column_type: ColumnType | None) -> None:
        """Append the features of a column. If ``column_type`` is None, it is inferred."""
        name = self.table.column_names[index]
        column = self.table.columns[index]
        numbers = None if column_type else try_parse_numbers(self.table, index, self.options.decimal)
        column_type = column_type or (self._infer_type(index) if numbers is None else ColumnType("number"))
        if column_type is None:
            self.record_note("excluded because most of their values are distinct", index)
            return
        block: Features
        values = None
        match column_type.kind:
            case "number":
                if numbers is None:
                    numbers = parse_numbers(self.table, index, self.options.decimal, is_required=True)
                block = np.asarray(numbers)[:, None]
            case "date":
                days, order = parse_dates(self.table, index, column_type.parameter)
                block = days[:, None]
                column_type = replace(column_type, parameter=order)
            case "vector":
                block = parse_vectors(self.table, index, column_type.parameter)
            case "embedding":
                block = text.embed_text(column, str(column_type.parameter))
            case "text":
                is_fitted = self.options.column_types is not None  # then the model selects its words
                block, values = text.count_words(column, None if is_fitted else text.MAX_VOCABULARY_SIZE)
            case _:
                block, values = self._encode_memberships(column, column_type)
        if values is not None:
            self.feature_names += [f"{name}={value}" for value in values]
        elif column_type.means is None and np.isnan(block).all():
            self.record_note("excluded because they are empty", index)
            return
        else:
            block, column_type = self._impute_missing_values(index, block, column_type)
            is_scalar = column_type.kind in ("number", "date")
            self.feature_names += [name] if is_scalar else [f"{name}[{entry}]" for entry in range(block.shape[1])]
        self._blocks.append(block)
        self.column_types[name] = column_type
        self.columns_by_kind.setdefault(column_type.kind, []).append(index)

    def record_note(self, description: str, index: int) -> None:
        """Add a column to the note that ends with ``description``."""
        self.columns_by_note.setdefault(description, []).append(index)

    def build_matrix(self) -> Features | None:
        """Return the features [N, F], sparse if there are many one-hot columns, or None if F is 0."""
        if not self.feature_names:
            return None
        if sum(block.shape[1] for block in self._blocks if sp.issparse(block)) > _MAX_DENSE_ONE_HOT_COLUMNS:
            return sp.hstack([sp.csr_array(block) for block in self._blocks], format="csr")
        return np.hstack([block if isinstance(block, np.ndarray) else block.toarray() for block in self._blocks])

    def _infer_type(self, index: int) -> ColumnType | None:
        """Return the type of a column that is not numeric, or None if it only identifies its rows."""
        column = self.table.columns[index]
        options = self.options
        if pa.types.is_struct(column.type):
            raise InputError(f"The values in {self.table.describe_column(index)} are records. Flatten them{_REMEDY}.")
        if pa.types.is_nested(column.type):
            is_map = pa.types.is_map(column.type)
            return ColumnType("map" if is_map else "vector" if text.is_vector_list(column) else "tags")
        if options.parse_text and is_date_column(column):
            return ColumnType("date")
        separator = text.find_list_separator(column, options.list_separator) if options.parse_text else None
        if separator:
            is_vector = text.is_vector_list(text.split_lists(column, separator))
            return ColumnType("vector" if is_vector else "tags", separator)
        parse_numbers(self.table, index, options.decimal, remedy=_REMEDY)  # rejects a typo among numbers
        if not is_mostly_distinct(column):
            return ColumnType("category")
        is_text = options.parse_text and not options.text_columns and text.has_sentences(column)
        return get_text_type(options) if is_text else None

    def _encode_memberships(self, column: pa.ChunkedArray, column_type: ColumnType) -> tuple[sp.csr_array, list[str]]:
        """Return one feature per category, per tag, or per key of a map, whose values it then contains."""
        rows = np.arange(len(column))
        items = column
        amounts = None
        if pa.types.is_map(column.type):
            column = column.cast(pa.list_(column.type.field(0).type))
            items, amounts = pc.list_flatten(column).flatten()
            rows = pc.list_parent_indices(column.combine_chunks()).to_numpy()
        elif column_type.kind == "tags":
            lists = text.split_lists(column, column_type.parameter)
            items = pc.list_flatten(lists)
            rows = pc.list_parent_indices(lists.combine_chunks()).to_numpy()
        # A model matches each spelling to its own categories.
        codes, names = encode_categories(items, keep_case=self.options.column_types is not None)
        is_present = codes != UNLABELED
        values = np.ones(len(codes)) if amounts is None else np.nan_to_num(amounts.to_numpy())
        matrix = sp.csr_array((values[is_present], (rows[is_present], codes[is_present])), (len(column), len(names)))
        return matrix.minimum(1) if amounts is None else matrix, names

    def _impute_missing_values(
        self, index: int, values: np.ndarray, column_type: ColumnType
    ) -> tuple[np.ndarray, ColumnType]:
        """Replace NaN with the type's means, which are fitted to ``values`` [N, F] unless it has them."""
        if (np.abs(values) > _MAX_FLOAT32).any():
            raise InputError(f"The {self.table.describe_column(index)} is infinite in float32. Correct it{_REMEDY}.")
        is_missing = np.isnan(values)
        means = column_type.means or (np.nansum(values, axis=0) / (~is_missing).sum(axis=0).clip(min=1)).tolist()
        if values.shape[1] not in (0, len(means)):
            raise InputError(f"The model requires {len(means)} numbers per row in {self.table.describe_column(index)}.")
        if is_missing.any() or not values.size:
            values = np.where(is_missing, means, values) if values.size else np.tile(means, (len(values), 1))
            self.record_note("whose missing values were imputed with the mean", index)
        return values, replace(column_type, means=means)


def get_text_type(options: ReadOptions) -> ColumnType:
    """Return the type of free text under ``options``."""
    return ColumnType("embedding", options.text_model) if options.text_model else ColumnType("text")


def parse_vectors(table: RawTable, column_index: int, separator: str | None) -> np.ndarray:
    """Return a column of lists, or of text with ``separator``, as a matrix [N, F] with NaN for a missing value."""
    lists = text.split_lists(table.columns[column_index], separator)
    items = pc.list_flatten(lists)
    try:
        if pa.types.is_string(items.type):
            items = pc.if_else(match_cells(to_text(items), MISSING_PATTERN), "nan", items)
        (width,) = pc.unique(pc.list_value_length(lists).drop_null()).to_pylist() or [0]
        values = np.full((len(lists), width), np.nan)
        values[lists.is_valid().to_numpy()] = items.cast(pa.float64(), safe=False).to_numpy().reshape(-1, width or 1)
    except (pa.ArrowException, ValueError) as error:
        raise InputError(
            f"The lists in {table.describe_column(column_index)} must be numeric and of equal length."
        ) from error
    return values
