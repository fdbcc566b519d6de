"""Tests of the parsing of byte sizes."""

import pytest

from partgcl.runtime.memory import parse_size


@pytest.mark.parametrize(("size", "expected"), [("2GB", 2e9), ("1.5 g", 1.5e9), ("2MiB", 2**21), (5000, 5000)])
def test_parse_size_accepts_decimal_units_binary_units_and_integers(size, expected):
    assert parse_size("memory", size) == expected
