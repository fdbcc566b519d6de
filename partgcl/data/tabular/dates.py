"""Parses table columns as dates."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil.parser import parser, parserinfo

from partgcl.data.tabular.table import RawTable, match_cells, sample_values, to_text
from partgcl.errors import InputError

_SECONDS_PER_DAY = 86_400
_MAX_SAMPLE_ROWS = 200
_MIN_DATE_FRACTION = 0.8
_YEAR_PATTERN = r"\b(1[5-9]|2[01])\d\d\b"
_YEAR_LAST_PATTERN = r"^(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.]\d\d"
_DEFAULT_FIELDS = datetime(2000, 1, 1, tzinfo=UTC)


class _FixedCentury(parserinfo):
    """Maps two-digit years to 1950..2049. dateutil's own range moves with the current date."""

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        return year if century_specified or year >= 100 else (year + 50) % 100 + 1950


_PARSER = parser(_FixedCentury())


def is_date_column(column: pa.ChunkedArray) -> bool:
    """Return whether a column has a date type, or most of a sample of its values are dates with a year."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return True
    sample = sample_values(column, _MAX_SAMPLE_ROWS)
    has_year = match_cells(sample, rf"{_YEAR_PATTERN}|^\d\d?[-/](\d\d?/|[A-Za-z]{{3}}-)\d\d\b")
    date_count = sum(_parse_date(cell, is_day_first=False) is not None for cell in sample.filter(has_year).to_pylist())
    return date_count > _MIN_DATE_FRACTION * len(sample)


def parse_dates(table: RawTable, column_index: int, default_order: str | None) -> tuple[np.ndarray, str | None]:
    """Return the days since 1970, with NaN for a value without a year, and the order of day and month if it matters.

    Raises:
        InputError: If no value shows whether the day or the month comes first, and ``default_order`` is None.
    """
    column = table.columns[column_index]
    with suppress(pa.ArrowException):  # typed dates and ISO 8601
        time_zone = getattr(column.type, "tz", None)
        seconds = column.cast(pa.timestamp("us", time_zone), safe=False).cast(pa.int64()).to_numpy() / 1e6
        return seconds / _SECONDS_PER_DAY, default_order
    encoded = to_text(column).combine_chunks().dictionary_encode()
    fields = pc.extract_regex(encoded.dictionary, _YEAR_LAST_PATTERN).drop_null()
    first, second = [field.cast(pa.int64()).to_numpy() for field in fields.flatten()]
    orders = [order for order, days in (("day-first", first), ("month-first", second)) if (days > 12).any()]
    order = orders[0] if orders else default_order
    if len(orders) > 1 or (order is None and (first != second).any()):
        raise InputError(
            f"The dates in {table.describe_column(column_index)} do not show whether the day or the month comes "
            "first. Write them as YYYY-MM-DD, or list the column in --categorical-columns or --ignore-columns."
        )
    days = []
    for cell in encoded.dictionary.to_pylist():
        year = re.search(_YEAR_PATTERN, cell)
        date = _parse_date(cell, is_day_first=order == "day-first" and bool(re.match(_YEAR_LAST_PATTERN, cell)))
        date = date or (year and _DEFAULT_FIELDS.replace(year=int(year[0])))  # such as "1998 Nov-Dec"
        days.append(date.timestamp() / _SECONDS_PER_DAY if date else np.nan)
    return np.array(days)[encoded.indices.to_numpy()], order


def _parse_date(cell: str, *, is_day_first: bool) -> datetime | None:
    try:
        return _PARSER.parse(cell, default=_DEFAULT_FIELDS, dayfirst=is_day_first, ignoretz=True).replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        return None
