"""Tests Parquet files and workbooks."""

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from tabular_inputs import get_edge_ids

from partgcl import InputError
from partgcl.data import read_graph

EDGES = pd.DataFrame({"source": [1, 2, 3, 4], "target": [2, 3, 4, 5]})
AGES = [10.5, 20.5, 30.5, 40.5, 50.5]


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1, 6), pd.RangeIndex(5, 0, -1, name="id"), pd.Index([2, 1, 5, 3, 4], name="key")], ids=str
)
def test_pandas_index_in_parquet_contains_the_ids(index):
    pd.DataFrame({"age": AGES}, index).to_parquet("nodes.parquet")
    graph = read_graph(EDGES, "nodes.parquet")
    assert dict(zip(graph.typed_ids, graph.x.tolist(), strict=True)) == {
        node: [age] for node, age in zip(index, AGES, strict=True)
    }


def test_string_view_columns_are_read():
    columns = {"id": "12345", "town": "aabba", "label": "xyxyx"}
    table = pa.table({name: pa.array(list(values), pa.string_view()) for name, values in columns.items()})
    pyarrow.parquet.write_table(table, "nodes.parquet")
    graph = read_graph(EDGES, "nodes.parquet")
    assert graph.feature_names == ["town=a", "town=b"]
    assert graph.y.tolist() == [0, 1, 0, 1, 0]


def test_workbook_with_several_sheets_requires_a_sheet_name():
    nodes = pd.DataFrame(
        {"id": range(1, 6), "size": [1.125, 950, 2, 3, 4], "day": pd.date_range("1970-01-02", periods=5)}
    )
    EDGES.to_excel("edges.xlsx", index=False, startrow=2, startcol=1)
    with pd.ExcelWriter("book.xlsx") as writer:
        EDGES.to_excel(writer, sheet_name="Edges")
        nodes.to_excel(writer, sheet_name="Nodes", index=False)
    with pytest.raises(InputError, match=r"sheets Edges, Nodes.*book\.xlsx/Edges"):
        read_graph("book.xlsx")
    for edge_path in ("edges.xlsx", "book.xlsx/Edges"):
        graph = read_graph(edge_path, "book.xlsx/Nodes")
        assert get_edge_ids(graph) == [("1", "2"), ("2", "3"), ("3", "4"), ("4", "5")]
        assert graph.x.tolist() == [[1.125, 1], [950, 2], [2, 3], [3, 4], [4, 5]]


def test_last_suffix_other_than_a_compression_suffix_selects_the_format():
    EDGES.to_parquet("edges.parquet.gzip", compression="gzip")
    EDGES.to_csv("edges.parquet.csv")
    assert read_graph("edges.parquet.gzip").num_edges == read_graph("edges.parquet.csv").num_edges == 4


def test_row_index_of_an_edge_list_is_in_the_reading():
    EDGES.to_csv("edges.csv", index_label="rownames")
    assert "row index: rownames" in read_graph("edges.csv").reading[0]
