"""Tests the distinction between an edge list and a node table."""

import pytest
from tabular_inputs import KARATE_EDGES, write_file

from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize("header", ["feature1,feature2,label", "x1,x2,x3", "start,end,a,b", "height,weight"])
def test_integer_features_are_not_detected_as_edges(header):
    column_count = header.count(",") + 1
    row = ",".join("1234"[:column_count])
    assert read_graph(write_file(f"{header}\n{row}\n")).num_edges == 0


def test_user_item_ratings_are_detected_as_edges():
    rows = "".join(f"{index // 4},{index * 7 % 50},4.5,{10**9 + index}\n" for index in range(80))
    graph = read_graph(write_file("userId,movieId,rating,timestamp\n" + rows))
    assert graph.get_counts()["nodes"] == 20 + 50


def test_ambiguous_integer_columns_raise_input_error():
    rows = "".join(f"{value},{value + 1}\n" for value in range(100, 150))
    with pytest.raises(InputError, match="--format edges or --format table"):
        read_graph(write_file("p,q\n" + rows))


@pytest.mark.parametrize("genes", ["TP53,NID1,NID2,MYC", "APOL1,APOL2,TP53,MYC"])
def test_numbered_gene_names_are_features(genes):
    rows = "".join(f"s{i},{3 * i % 17},{7 * i % 23},{5 * i % 19},{11 * i % 29},{'ab'[i % 2]}\n" for i in range(12))
    graph = read_graph(write_file(f"sample,{genes},label\n{rows}"))
    assert graph.get_counts() == {"nodes": 12, "edges": 0, "features": 4, "classes": 2}
    with pytest.raises(InputError, match="--format table"):
        read_graph(write_file(f"sample,{genes},label\n{rows}", "expression.txt"))


@pytest.mark.parametrize(
    "text",
    [
        "date,kind,value\n2000-01-01,a,1.5\n2000-02-01,a,1.6\n2000-01-01,b,2.5\n",
        "start,end,party\n1990-01-01,1994-01-01,a\n1994-01-01,1998-01-01,b\n",
        "country,1999,2000\nChad,745,2666\nPeru,37737,80488\n",
        "Country,Group,ID\nAngola,Africa,AO\nIndonesia,Asia,ID\nJapan,Asia,JP\n",
        "mpg,hp,name\n18.5,130,matador\n15.5,165,matador\n",
        "rownames,x\n" + "".join(f"{row},{row * 7 % 30}\n" for row in range(30)),
    ],
    ids=lambda text: text.partition("\n")[0],
)
def test_feature_table_has_one_node_per_row(text):
    graph = read_graph(write_file(text))
    assert (graph.num_nodes, graph.num_edges) == (text.count("\n") - 1, 0)


def test_leading_columns_without_a_header_are_not_endpoints_if_another_pair_shares_its_values():
    contacts = "".join(f"{10**9 + step} {step % 15} {(step + 1 + step % 4) % 15}\n" for step in range(60))
    with pytest.raises(InputError, match="--source-column"):
        read_graph(write_file(contacts, "contacts.txt"))
    triples = read_graph(write_file("uk ally us\nuk trade us\nus ally uk\nus trade uk\nuk aid us\n", "triples.txt"))
    assert triples.ids.tolist() == ["uk", "us"]


@pytest.mark.parametrize(
    ("header", "row_format", "expected_endpoints"),
    [
        ("TF,Target,Mode", "g{1},g{2},up", "source: TF; target: Target"),
        ("drug,target", "d{1},p{2}", "source: drug; target: target"),
        ("author,paper", "{1},{0}", "source: author; target: paper"),
        ("edge_id,node_a,node_b", "{0},{1},{2}", "source: node_a; target: node_b"),
    ],
)
def test_edge_list_with_an_unconventional_header_is_detected(header, row_format, expected_endpoints):
    rows = [row_format.format(index, *edge) for index, edge in enumerate(KARATE_EDGES.values)]
    assert read_graph(write_file("\n".join([header, *rows]))).reading[0].endswith(expected_endpoints)


def test_table_with_row_ids_and_two_columns_of_node_indices_is_ambiguous():
    with pytest.raises(InputError, match="--format edges or --format table"):
        read_graph(write_file(KARATE_EDGES.to_csv(header=["caller", "callee"], index_label="id")))
