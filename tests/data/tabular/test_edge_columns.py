"""Tests the selection of an edge list's endpoint columns."""

import numpy as np
import pytest
from tabular_inputs import EDGE_CSV, KARATE_EDGES, get_edge_ids, write_file

from partgcl import InputError
from partgcl.data import read_graph


def write_call_log():
    rows = [f"2024-01-0{source % 9 + 1},p{source},p{target}\n" for source, target in KARATE_EDGES.values]
    return write_file("date,caller,callee\n" + "".join(rows))


def write_triples():
    return write_file("".join(f"p{source}\tknows\tp{target}\n" for source, target in KARATE_EDGES.values), "edges.tsv")


def write_database_export():
    rows = [f"{100 + index},{source},{target},road,80\n" for index, (source, target) in enumerate(KARATE_EDGES.values)]
    return write_file("~id,~from,~to,~label,dist:int\n" + "".join(rows))


def write_mitab():
    header = [f"{field} interactor {side}" for field in ("ID(s)", "Alias(es)", "Taxid") for side in "AB"]
    rows = [f"p{source}\tp{target}\tg{source}\tg{target}\ttaxid:1\ttaxid:1\n" for source, target in KARATE_EDGES.values]
    return write_file("#" + "\t".join(header) + "\n" + "".join(rows), "mitab.txt")


def write_with_savetxt():
    np.savetxt("edges.txt", KARATE_EDGES)
    return "edges.txt"


@pytest.mark.parametrize(
    "make_source",
    [
        lambda: KARATE_EDGES,
        lambda: KARATE_EDGES.set_axis(["source", "target"], axis=1).value_counts(),
        lambda: write_file(KARATE_EDGES.to_csv()),
        lambda: write_file(KARATE_EDGES.astype({1: float}).to_csv(header=["from", "to"], index=False)),
        lambda: write_file(KARATE_EDGES.to_csv(header=["a", "b"], index=False)),
        write_call_log,
        write_triples,
        write_database_export,
        write_mitab,
        write_with_savetxt,
    ],
)
def test_endpoint_columns_are_inferred_without_options(make_source):
    edge_ids = get_edge_ids(read_graph(make_source()))
    actual = sorted((int(source.lstrip("p")), int(target.lstrip("p"))) for source, target in edge_ids)
    expected = [tuple(edge) for edge in KARATE_EDGES.values]
    assert actual == expected


def test_options_select_columns_by_name():
    path = write_file("when,who,whom,calls\n1,a,b,5\n2,b,c,6\n")
    graph = read_graph(path, source_column="Who", target_column="whom", weight_column="calls")
    assert get_edge_ids(graph) == [("a", "b"), ("b", "c")]
    assert graph.attributes["edge_weight"].tolist() == [5, 6]


def test_options_select_columns_by_number():
    graph = read_graph(write_file("1,a,b\n2,b,c\n"), source_column=3, target_column=2)
    assert get_edge_ids(graph) == [("b", "a"), ("c", "b")]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("when,who,whom,calls\n1,a,b,5\n", {"format": "edges"}, "--source-column"),
        (KARATE_EDGES.to_csv(header=False), {}, "--source-column"),
        (KARATE_EDGES.T.to_csv(header=False, index=False), {"format": "edges"}, "78 columns"),
        (EDGE_CSV, {"source_column": "unknown"}, "no column 'unknown'"),
    ],
)
def test_unresolved_endpoint_columns_raise_input_error(text, options, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text), **options)
