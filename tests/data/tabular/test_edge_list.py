"""Tests the construction of a graph from an edge list."""

import pytest
from tabular_inputs import EDGE_CSV, get_edge_ids, write_file

from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize(
    ("text", "expected_edges"),
    [
        ("userId,movieId\n1,1\n1,2\n2,3\n", [("user:1", "movie:1"), ("user:1", "movie:2"), ("user:2", "movie:3")]),
        ("Drug;Gene\n1;1\n2;1\n3;1\n", [("drug:1", "gene:1"), ("drug:2", "gene:1"), ("drug:3", "gene:1")]),
        ("buyer,seller\nann,bob\nbob,bob\n", [("ann", "bob"), ("bob", "bob")]),
        ("user,item\nann,pen\nbob,pen\n", [("ann", "pen"), ("bob", "pen")]),
        ("user_id,friend_id\n1,2\n2,3\n", [("1", "2"), ("2", "3")]),
    ],
)
def test_only_overlapping_bipartite_ids_get_a_type_prefix(text, expected_edges):
    assert get_edge_ids(read_graph(write_file(text), format="edges", header=True)) == expected_edges


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("node_1,node_2\n", {}, "no rows"),
        ("a\nb\n", {"format": "edges"}, "only one column"),
        (EDGE_CSV.replace("1.5", "heavy"), {}, "'heavy'"),
    ],
)
def test_invalid_edge_list_raises_input_error(text, options, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text), **options)


def test_separately_numbered_columns_are_bipartite():
    rows = "".join(f"{user},{user * step % 12 + 1}\n" for user in range(1, 41) for step in (5, 7))
    path = write_file("user_id,group_id\n" + rows)
    assert read_graph(path).num_nodes == 52
    assert read_graph(path, bipartite=False).num_nodes == 40


@pytest.mark.parametrize(
    "rows",
    ["".join(f"{node},{node // 4}\n" for node in range(1, 40)), "1,1\n1,2\n2,3\n3,2\n"],
    ids=["tree", "equal ranges with a self-loop"],
)
def test_contradictory_evidence_of_two_sides_raises_input_error(rows):
    with pytest.raises(InputError, match=r"--bipartite .* --no-bipartite"):
        read_graph(write_file("employee_id,manager_id\n" + rows))


def test_list_without_a_header_is_bipartite_only_on_request():
    path = write_file("1\t1\t5\t801\n1\t2\t3\t802\n2\t1\t4\t803\n2\t3\t1\t804\n3\t2\t2\t805\n", "ratings.txt")
    assert "add --bipartite" in read_graph(path).notes[0]
    graph = read_graph(path, bipartite=True)
    assert (graph.num_nodes, graph.num_edges) == (6, 5)
    assert graph.attributes["edge_weight"].tolist() == [5, 3, 4, 1, 2]


@pytest.mark.parametrize(("header", "id_step"), [("citing_paper_id,cited_paper_id", 1), ("paper_id,reference_id", 100)])
def test_citations_of_older_papers_are_not_bipartite(header, id_step):
    rows = "".join(f"{paper * id_step},{paper // divisor * id_step}\n" for paper in range(1, 60) for divisor in (3, 4))
    assert read_graph(write_file(f"{header}\n{rows}")).num_nodes == 60
