"""Parses table columns as numbers."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from partgcl.data.tabular.table import MISSING_PATTERN, RawTable, is_numeric, match_cells, sample_values, to_text
from partgcl.errors import InputError

_UNIT_PATTERN = "^[$€£]\\s?|\\s?[$€£%]$"
_UNICODE_MINUS = "\u2212"
_THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # by decimal separator
_GROUPED_OR_DECIMAL_PATTERN = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_SCREENED_ROWS = 1000
_SCREENED_FRACTIONS = 20


def parse_numbers(
    table: RawTable, column_index: int, decimal: str | None, *, is_required: bool = False, remedy: str = ""
) -> np.ndarray | None:
    """Like ``try_parse_numbers``, but raise ``InputError`` if the column ``is_required`` or is mostly numeric.

    ``remedy`` is appended to the error message.
    """
    values = try_parse_numbers(table, column_index, decimal)
    if values is not None:
        return values
    original = to_text(table.columns[column_index])
    if is_required or is_numeric(_strip_formatting(sample_values(original, _SCREENED_ROWS))):
        text = _strip_formatting(original)
        is_valid = max((_match_numbers(text, separator) for separator in decimal or ".,"), key=np.sum)
        value = original[int(is_valid.argmin())].as_py()
        raise InputError(
            f"The values in {table.describe_column(column_index)} must be numeric, but one row has {value!r}. "
            f"Correct that value{remedy}."
        )
    return None


def try_parse_numbers(table: RawTable, column_index: int, decimal: str | None) -> np.ndarray | None:
    """Return one float64 per row, with NaN for a missing value, or None if any other value is not a number.

    Raises:
        InputError: If ``decimal`` is None, and the separators could be either decimal or thousands separators.
    """
    column = table.columns[column_index]
    if pa.types.is_duration(column.type):
        column = column.cast(pa.int64())
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        with suppress(pa.ArrowException):  # a date or a list
            return column.cast(pa.float64(), safe=False).to_numpy()
        return None
    try:
        values = column.cast(pa.float64()).to_numpy()
        # A few fractions usually show that the point is not a thousands separator.
        fraction_rows = np.flatnonzero(np.isfinite(values) & (values != values.round()))[:_SCREENED_FRACTIONS]
        fractions = column.take(fraction_rows).to_pylist()
        is_decimal = not fractions or not all(re.match(_GROUPED_OR_DECIMAL_PATTERN, cell or "") for cell in fractions)
        if decimal == "." or (decimal is None and (is_decimal or not _has_ambiguous_separator(column))):
            return values
    except pa.ArrowInvalid:
        screened = _strip_formatting(to_text(column[:_SCREENED_ROWS]))
        if not any(_match_numbers(screened, separator).all() for separator in ".,"):
            return None
    text = _strip_formatting(to_text(column))
    separators = [separator for separator in decimal or ".," if _match_numbers(text, separator).all()]
    if not separators:
        return None
    if len(separators) > 1 and _has_ambiguous_separator(text):
        example = text.filter(match_cells(text, _GROUPED_OR_DECIMAL_PATTERN))[0].as_py()
        raise InputError(
            f"In {table.describe_column(column_index)}, the separator in {example} could be a decimal or thousands "
            "separator. Name the decimal separator with --decimal . or --decimal , (in Python, decimal=)."
        )
    digits = pc.replace_substring(pc.replace_substring(text, _THOUSANDS_SEPARATORS[separators[0]], ""), ",", ".")
    return pc.if_else(match_cells(text, MISSING_PATTERN), "nan", digits).cast(pa.float64()).to_numpy()


def _match_numbers(text: pa.ChunkedArray, decimal: str) -> np.ndarray:
    """Return the mask of the values that are missing, or are numbers with the separator ``decimal``."""
    point, group = re.escape(decimal), re.escape(_THOUSANDS_SEPARATORS[decimal])
    number = rf"^[-+]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"
    return match_cells(text, f"{number}|{MISSING_PATTERN}")


def _has_ambiguous_separator(text: pa.ChunkedArray) -> bool:
    """Return whether every separator fits both roles, as in ``1,200``.

    A point is decimal unless the column mixes it with integers, as in ``1.200`` and ``950``, which neither a fixed nor
    the shortest number of decimals produces.
    """
    separated = text.filter(match_cells(text.fill_null(""), r"\d[.,]"))
    if not len(separated) or not match_cells(separated, _GROUPED_OR_DECIMAL_PATTERN).all():
        return False
    integers = text.filter(match_cells(text.fill_null(""), r"^[-+]?[1-9]\d{0,2}$"))
    is_mixed = len(integers) and (match_cells(separated, "0$").any() or match_cells(integers, r"\d{3}").any())
    return bool(is_mixed or match_cells(separated, ",").any())


def _strip_formatting(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Remove currency signs, percent signs and spaces between digit groups, and use the ASCII minus sign."""
    text = pc.replace_substring(pc.replace_substring_regex(text, _UNIT_PATTERN, ""), _UNICODE_MINUS, "-")
    return pc.replace_substring_regex(text, "[ '\u00a0\u202f](\\d{3})\\b", r"\1")
