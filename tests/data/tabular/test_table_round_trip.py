"""Random edge lists and node tables, written by other libraries, read back equal or are rejected."""

import csv
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from tabular_inputs import get_edge_ids

from partgcl import InputError
from partgcl.data import read_graph

SETTINGS = settings(max_examples=settings().max_examples // 2, suppress_health_check=list(HealthCheck))
ORDINARY_IDS = st.sampled_from(
    [st.integers(0, 30).map(str), st.integers(0, 30).map("user{}".format), st.sampled_from(["Ann", "Bo", "Cy", "Zoë"])]
)
FRAGMENTS = st.sampled_from([*"ab1,;|\t\"'#%{}=é \n\\", "# ", "//", "NA", "source", "id", "007"])
AWKWARD_CELLS = st.lists(FRAGMENTS, max_size=4).map("".join)
AWKWARD_IDS = AWKWARD_CELLS.map(str.strip).filter(bool)  # cells are trimmed
WEIGHTS = st.integers(1, 4000).map(lambda number: number / 4)


def write_with_csv(frame, delimiter):
    with Path("table.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([frame.columns, *frame.itertuples(index=False)])
    return "table.csv"


def write_quoted_with_index(frame, delimiter):
    frame.to_csv("table.csv", sep=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    return "table.csv"


def write_parquet(frame, delimiter):
    frame.to_parquet("table.parquet")
    return "table.parquet"


def write_workbook(frame, delimiter):
    frame.replace("^=", "'=", regex=True).to_excel("table.xlsx", index=False)
    return "table.xlsx"


WRITERS = [write_with_csv, write_quoted_with_index, write_parquet]
DELIMITERS = st.sampled_from(",;\t|")


def draw_edges(ids):
    rows = st.lists(st.tuples(ids, ids, WEIGHTS, AWKWARD_CELLS), min_size=1, max_size=15)
    return rows.map(lambda rows: pd.DataFrame(rows, columns=["source", "target", "weight", "remark"]))


def assert_same_edges(graph, frame):
    assert get_edge_ids(graph) == list(zip(frame.source, frame.target, strict=True))
    if "weight" in frame:
        assert graph.attributes["edge_weight"].tolist() == frame.weight.tolist()


@pytest.mark.parametrize("write", [*WRITERS, write_workbook])
@SETTINGS
@given(ORDINARY_IDS.flatmap(draw_edges), DELIMITERS)
def test_ordinary_ids_are_never_rejected_whatever_the_other_cells_contain(write, frame, delimiter):
    assert_same_edges(read_graph(write(frame, delimiter)), frame)


@pytest.mark.parametrize("write", WRITERS)
@SETTINGS
@given(draw_edges(AWKWARD_IDS), st.integers(2, 4), DELIMITERS)
def test_awkward_ids_read_back_equal_or_are_rejected(write, frame, column_count, delimiter):
    frame = frame.iloc[:, :column_count]
    try:
        graph = read_graph(write(frame, delimiter))
    except InputError:
        return
    assert_same_edges(graph, frame)


@SETTINGS
@given(ORDINARY_IDS.flatmap(draw_edges), st.sampled_from(" ,\t"), st.sampled_from([True, ["weight"]]))
def test_networkx_edge_lists_read_back_equal(frame, delimiter, data):
    nx_graph = nx.from_pandas_edgelist(frame, edge_attr="weight", create_using=nx.DiGraph)
    nx.write_edgelist(nx_graph, "graph.edgelist", delimiter=delimiter, data=data)
    assert_same_edges(read_graph("graph.edgelist"), nx.to_pandas_edgelist(nx_graph))


@pytest.mark.parametrize("write", WRITERS)
@SETTINGS
@given(st.dictionaries(AWKWARD_IDS, st.tuples(WEIGHTS, st.sampled_from(["cat", "dog"])), min_size=2), DELIMITERS)
def test_node_tables_read_back_equal_or_are_rejected(write, rows, delimiter):
    frame = pd.DataFrame([(node, *values) for node, values in rows.items()], columns=["id", "size", "label"])
    edges = pd.DataFrame({"source": frame.id[0], "target": frame.id})
    try:
        graph = read_graph(edges, write(frame, delimiter))
    except InputError:
        return
    values = [(size, graph.class_names[label]) for (size,), label in zip(graph.x, graph.y, strict=True)]
    assert dict(zip(graph.ids, values, strict=True)) == rows
