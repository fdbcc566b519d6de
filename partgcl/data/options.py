"""Defines the options for reading graph files."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from partgcl.data.column_types import ColumnType
from partgcl.errors import InputError, check_field_choices

Format = Literal[
    "edges", "table", "matrix", "adjlist", "sif", "mtx", "metis", "gml", "graphml", "gexf", "json", "pajek"
]
COLUMN_OPTIONS = ("source_column", "target_column", "weight_column", "id_column", "label_column")
COLUMN_LIST_OPTIONS = ("categorical_columns", "text_columns", "ignore_columns")
_STRING_OPTIONS = ("delimiter", "encoding", "list_separator", "text_model")


@dataclass(frozen=True, kw_only=True)
class ReadFlags:
    """The user's options. A column is given by name or, in a file without a header, by 1-based index."""

    format: Format | None = None
    """The format of the data file. Default: inferred from its suffix and content."""
    delimiter: str | None = None
    """The text between the columns of the data file, or tab. Default: the one that fits every row."""
    encoding: str = "utf-8"
    """The encoding of text files, such as cp1252 or utf-16."""
    header: bool | None = None
    """Whether the first row of the data file is a header. Default: inferred from the content."""
    comments: bool | None = None
    """Whether every row that starts with #, % or // is a comment. Default: those that do not fit the table are."""
    quotes: bool | None = None
    """Whether double quotes enclose cells. Default: they do, if that gives a valid table."""
    decimal: Literal[".", ","] | None = None
    """The decimal separator. Default: the one that fits every value of a column."""
    list_separator: str | None = None
    """The separator of several targets or tags in one cell, or none. Default: inferred for tags."""
    source_column: str | None = None
    """The edge list column of source nodes. Default: inferred from the header or the values."""
    target_column: str | None = None
    """The edge list column of target nodes. Default: inferred from the header or the values."""
    weight_column: str | None = None
    """The edge list column of weights. Default: the column named weight, or the third in a file without a header."""
    bipartite: bool | None = None
    """Whether sources and targets are different kinds of nodes, even if their ids are equal. Default: inferred."""
    id_column: str | None = None
    """The column of node ids. Default: the column named id, node or name, or the one that contains the graph's ids."""
    label_column: str | None = None
    """The column of class labels. Default: the column named label, class or target."""
    unlabeled: str | None = None
    """The label of nodes without a class, or none. Every other number, even a negative one, is then a class."""
    categorical_columns: tuple[str, ...] = ()
    """Columns to treat as categorical, even if their values are numeric or mostly unique."""
    text_columns: tuple[str, ...] = ()
    """The columns of free text. Default: those with mostly distinct values of several words."""
    text_model: str | None = None
    """A sentence-transformers model, by name or directory, that embeds free text. Default: word counts."""
    parse_text: bool = True
    """Detect free text, dates and lists among the columns. Otherwise they are categorical, or ignored if distinct."""
    ignore_columns: tuple[str, ...] = ()
    """Columns to exclude from the features."""

    def __post_init__(self) -> None:
        check_field_choices(self)
        for option in _STRING_OPTIONS:
            value = getattr(self, option)
            if (value is not None or option == "encoding") and not (isinstance(value, str) and value):
                raise InputError(f"{option} must be a non-empty string, not {value!r}.")
        if self.delimiter in ("tab", r"\t"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter and not (self.delimiter.isascii() and set(self.delimiter).isdisjoint('"\r\n')):
            raise InputError(f"delimiter must be ASCII without quotes or line breaks, not {self.delimiter!r}.")
        for option in (*COLUMN_OPTIONS, "unlabeled"):
            value = getattr(self, option)
            if value is not None:
                object.__setattr__(self, option, _to_string(option, value))
        for option in COLUMN_LIST_OPTIONS:
            value = getattr(self, option)
            columns = value if isinstance(value, list | tuple) else [value]
            object.__setattr__(self, option, tuple(_to_string(option, column) for column in columns))

    @property
    def has_edge_options(self) -> bool:
        """Whether an option is set that applies only to edges."""
        columns = (self.source_column, self.target_column, self.weight_column)
        return self.format == "edges" or any(columns) or self.bipartite is not None


@dataclass(frozen=True, kw_only=True)
class ReadOptions(ReadFlags):
    """The user's options, and the column types of the model that the graph is read for."""

    column_types: Mapping[str, ColumnType] | None = None


def _to_string(option: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int):
        raise InputError(f"{option} must be a string or an integer, not {value!r}.")
    return str(value)
