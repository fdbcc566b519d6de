"""Tests the parsing of numeric columns."""

import pytest
from tabular_inputs import write_file

from partgcl import InputError
from partgcl.data import read_graph


def read_column(cells, **options):
    text = "id\tx\n" + "".join(f"n{index}\t{cell}\n" for index, cell in enumerate(cells))
    return read_graph(write_file(text), **options).x[:, 0].tolist()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.250", "3.500"], [1.25, 3.5]),
        (["1.125", "2"], [1.125, 2]),
        (["1.200", "950", "0.5"], [1.2, 950, 0.5]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1,200", "1,200,000"], [1200, 1_200_000]),
        (["1.200", "1.200,5"], [1200, 1200.5]),
        (["$1 200", "\u22125%", "1'000'000"], [1200, -5, 1_000_000]),
        (["1", "n/a", "3"], [1, 2, 3]),
    ],
)
def test_separators_follow_the_whole_column(cells, expected):
    assert read_column(cells) == pytest.approx(expected)


@pytest.mark.parametrize(("cell", "decimal"), [("1.200", "."), ("1,200", ",")])
def test_ambiguous_separator_requires_the_decimal_option(cell, decimal):
    with pytest.raises(InputError, match=r"decimal or thousands separator.*--decimal"):
        read_column(["950"] * 2000 + [cell])
    assert read_column([cell, "950"], decimal=decimal) == pytest.approx([1.2, 950])
    assert read_column([cell, "950"], decimal=".,".replace(decimal, "")) == [1200, 950]


@pytest.mark.parametrize(("cell", "message"), [("red", "'x' .* one row has 'red'"), ("1e99", "'x' .* infinite")])
def test_invalid_value_raises_input_error(cell, message):
    with pytest.raises(InputError, match=message):
        read_column(["2", cell])
