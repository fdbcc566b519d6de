"""Fuzzes the parsers: any input must either produce a valid result or raise ``InputError``."""

import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from support.helpers import ROOT

import partgcl
from partgcl import InputError
from partgcl.cli.train_flags import parse_run_settings
from partgcl.data import read_graph
from partgcl.data.pyg import to_data
from partgcl.runtime.memory import parse_size

FUZZ_SETTINGS = settings(
    max_examples=3 * settings().max_examples, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
SLOW_FUZZ_SETTINGS = settings(FUZZ_SETTINGS, max_examples=settings().max_examples)

EDGE_CASE_TOKENS = [
    "",
    " ",
    "-1",
    "2.5",
    "1e999",
    "-1e999",
    "nan",
    "inf",
    "9" * 25,
    "0x1",
    "²",
    "é",
    "\0",
    '"',
    '"a,b"',
    "#",
    "%",
    "{}",
]
CELLS = st.sampled_from(
    [*"012301230123ab", "007", "NA", "1,5", "$3", "train", "total", "=1", "#1", "1.0", *EDGE_CASE_TOKENS]
)
COLUMN_NAMES = st.sampled_from(
    ["source", "target", "weight", "id", "label", "split", "train_mask", "age", "userId", "item", "a=b", "0", "1", ""]
)
TOKENS = st.sampled_from([*"0123123", "10", "011", "111", *EDGE_CASE_TOKENS])
PAJEK_SECTIONS = st.sampled_from(
    ["*Vertices 3", "*Edges", "*Arcs", "*Matrix", "*Edgeslist", "*Vertices", "*Partition a"]
)
MATRIX_MARKET_BANNERS = st.tuples(
    st.sampled_from(["coordinate", "array"]),
    st.sampled_from(["real", "pattern", "integer", "complex"]),
    st.sampled_from(["general", "symmetric", "skew-symmetric"]),
).map(lambda qualifiers: f"%%MatrixMarket matrix {' '.join(qualifiers)}")
LINES = st.lists(TOKENS, max_size=4).map(" ".join)


@st.composite
def draw_table_text(draw):
    """Draw delimited text with an optional header and an optional malformed line."""
    column_count = draw(st.integers(1, 4))
    rows = draw(st.lists(st.lists(COLUMN_NAMES, min_size=column_count, max_size=column_count), max_size=1))
    rows += draw(st.lists(st.lists(CELLS, min_size=column_count, max_size=column_count), max_size=6))
    delimiter = draw(st.sampled_from(",,;\t "))
    lines = [delimiter.join(row) for row in rows]
    for malformed_line in draw(st.lists(LINES, max_size=1)):
        lines.insert(draw(st.integers(0, len(lines))), malformed_line)
    newline = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return newline.join(lines)


def assert_valid_graph_or_input_error(*paths, **options):
    try:
        graph = read_graph(*paths, **options)
        data = to_data(graph, directed=False)
    except InputError:
        return
    distinct_id_count = len(set(graph.node_names))
    assert graph.adjacency.shape == (distinct_id_count, distinct_id_count)
    assert data.num_nodes == graph.num_nodes
    assert graph.x is None or np.isfinite(graph.x.max())


def write_file(name, text):
    Path(name).write_bytes(text.encode())
    return name


@FUZZ_SETTINGS
@given(draw_table_text(), st.sampled_from([None, "edges", "table"]))
def test_delimited_text_is_read_or_rejected(text, file_format):
    assert_valid_graph_or_input_error(write_file("table.csv", text), format=file_format)


@FUZZ_SETTINGS
@given(st.none() | draw_table_text(), st.none() | draw_table_text())
def test_node_tables_are_joined_or_rejected(feature_text, label_text):
    edge_path = write_file("edges.csv", "source,target\n0,1\n1,2\n")
    feature_path = write_file("features.csv", feature_text) if feature_text else None
    label_path = write_file("labels.csv", label_text) if label_text else None
    assert_valid_graph_or_input_error(edge_path, feature_path, label_path)


@FUZZ_SETTINGS
@given(st.lists(LINES, max_size=5))
def test_metis_file_is_read_or_rejected(lines):
    assert_valid_graph_or_input_error(write_file("graph.graph", "\n".join(lines)))


@FUZZ_SETTINGS
@given(st.lists(PAJEK_SECTIONS | LINES, max_size=6))
def test_pajek_file_is_read_or_rejected(lines):
    assert_valid_graph_or_input_error(write_file("graph.net", "\n".join(["*Vertices 3", *lines])))


@FUZZ_SETTINGS
@given(MATRIX_MARKET_BANNERS, st.sampled_from(["2 2", "2 2 1", "3 3 2"]) | LINES, st.lists(LINES, max_size=4))
@example("%%MatrixMarket matrix coordinate pattern general", "3 3 2", ["2 3 \0"])
@example("%%MatrixMarket matrix array integer general", "0 2", ["1"])
@example("%%MatrixMarket matrix array real symmetric", "1 9", ["1"] * 9)
@example("%%MatrixMarket matrix array real skew-symmetric", "1 1", ["1"] * 9)
def test_matrix_market_file_is_read_or_rejected(banner, size_line, lines):
    assert_valid_graph_or_input_error(write_file("graph.mtx", "\n".join([banner, size_line, *lines])))


@FUZZ_SETTINGS
@given(st.text("0123456789.eEkKmMgGiBb -", max_size=8) | st.just("9" * 400))
def test_memory_size_is_parsed_or_rejected(text):
    with suppress(InputError):
        assert parse_size("memory", text) >= 1000


@SLOW_FUZZ_SETTINGS
@given(
    st.sampled_from(["hsca", "supervised", "dwgcl", "sublime"]),
    st.sampled_from(
        [
            "method",
            "data",
            "q",
            "seed",
            "width",
            "encoder",
            "partitioner",
            "memory",
            "device",
            "rescale",
            "out",
            "ignore_columns",
        ]
    ),
    st.sampled_from(['""', '"a"', "-1", "1.5", "nan", "true", "[]", "[1]", '["a"]', "{}", "2027-01-01", "9" * 30]),
)
def test_config_file_is_read_or_rejected(method, key, value):
    entries = {"method": f'"{method}"', key: value}
    config_path = write_file("run.toml", "\n".join(" = ".join(entry) for entry in entries.items()))
    with suppress(InputError):
        run_settings = parse_run_settings(["--config", config_path])
        assert run_settings.method.name == method


STORED_FILES = sorted([*(ROOT / "tests/stored").glob("*.npz"), *(ROOT / "tests/stored/store-1").iterdir()])


@SLOW_FUZZ_SETTINGS
@given(st.sampled_from(STORED_FILES), st.data())
def test_stored_file_with_a_corrupt_byte_is_read_or_rejected(original_path, data):
    directory = Path(shutil.copytree(original_path.parent, "copy", ignore=shutil.ignore_patterns("0.5.0")))
    content = bytearray(original_path.read_bytes())
    offset = data.draw(st.integers(0, len(content) - 1))
    content[offset] ^= data.draw(st.integers(1, 255))
    corrupt_path = directory / original_path.name
    corrupt_path.write_bytes(content)
    if (directory / "store.json").exists():
        assert_valid_graph_or_input_error(directory)
    else:
        with suppress(InputError):
            actual = partgcl.load_model(corrupt_path).embeddings_
            expected = partgcl.load_model(original_path).embeddings_
            assert np.array_equal(actual, expected)
    shutil.rmtree(directory)
