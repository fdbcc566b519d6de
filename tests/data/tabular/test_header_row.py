"""Tests the detection of an edge list's header row."""

import pytest
from tabular_inputs import KARATE_EDGES, write_file

from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize(("has_header", "expected_num_edges"), [(True, 2), (False, 3)])
def test_header_option_resolves_an_ambiguous_first_row(has_header, expected_num_edges):
    assert read_graph(write_file("x,y\na,b\nb,c\n"), header=has_header).num_edges == expected_num_edges


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\na,b\nb,c\n", "could be a header or an edge"),
        ("34,78\n" + KARATE_EDGES.to_csv(header=False, index=False), "appears to be the node count"),
    ],
)
def test_ambiguous_first_row_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text))


@pytest.mark.parametrize(("source_id", "expected_note_count"), [(2, 1), (0, 0)])
def test_first_row_0_1_produces_a_note_only_if_its_ids_do_not_recur(source_id, expected_note_count):
    rows = "".join(f"{source_id},{target}\n" for target in range(3, 20))
    graph = read_graph(write_file("0,1\n" + rows))
    assert graph.num_edges == 18
    assert len(graph.notes) == expected_note_count
    assert all("if it is a header, add --header" in note for note in graph.notes)
