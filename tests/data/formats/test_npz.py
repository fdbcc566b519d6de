"""Tests reading and validating .npz archives in partgcl's layout."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from support.format_files import DIRECTED_EDGE_INDEX as EDGE_INDEX
from support.format_files import DIRECTED_FEATURES as X
from support.format_files import DIRECTED_LABELS as Y
from support.format_files import save_npz, to_csr_arrays

import partgcl
from partgcl import InputError
from partgcl.data import read_graph


@pytest.mark.parametrize("feature_arrays", [{"x": X}, to_csr_arrays("x", X), {"X": X.astype(">f8")}])
def test_load_returns_undirected_data_with_every_array(feature_arrays):
    data = partgcl.load(save_npz(edge_index=EDGE_INDEX, y=Y, train_mask=Y == 1, **feature_arrays))
    assert data.num_nodes == 5
    assert data.edge_index.tolist() == [[0, 1, 2, 1, 2, 3], [1, 2, 3, 0, 1, 2]]
    assert data.x.to_dense().tolist() == X.tolist()
    assert data.y.tolist() == Y.tolist()
    assert data.x.dtype == torch.float32
    assert data.edge_index.dtype == torch.int64
    assert data.train_mask.dtype == torch.bool
    assert data.validate()


def test_labels_and_features_are_optional():
    graph = read_graph(save_npz(edge_index=EDGE_INDEX, x=X))
    assert graph.y is None
    assert graph.num_classes == 0
    assert graph.num_nodes == 5
    assert read_graph(save_npz(edge_index=EDGE_INDEX, y=Y)).num_classes == 2
    assert read_graph(save_npz(edge_index=EDGE_INDEX.T)).num_nodes == 4


@pytest.mark.parametrize(
    ("arrays", "expected_message"),
    [
        ({"x": X}, "no array named edge_index"),
        ({"edge_index": [[0], [5]], "x": X}, "node 5, which does not exist"),
        ({"edge_index": [[0], [-1]], "x": X}, "node -1, which does not exist"),
        ({"edge_index": [[0.5], [1]]}, "must contain integers"),
        ({"edge_index": np.zeros((3, 3))}, "shape"),
        ({"edge_index": EDGE_INDEX, "x": np.where(X == 3, np.nan, X)}, "NaN.*node 3, column 0"),
        ({"edge_index": EDGE_INDEX, **to_csr_arrays("x", np.where(X == 3, np.inf, X))}, "infinite.*node 3, column 0"),
        ({"edge_index": EDGE_INDEX, **to_csr_arrays("x", X), "x_indices": [0, 1, 0, 9]}, "corrupt"),
        ({"edge_index": EDGE_INDEX, "x_data": [1.0]}, "missing.* x_indices"),
        ({"edge_index": EDGE_INDEX, "x": X, "y": Y[:3]}, "each of the 5 nodes"),
        ({"edge_index": EDGE_INDEX, "y": np.array([{}] * 5)}, "non-object arrays"),
    ],
)
def test_invalid_array_raises_input_error(arrays, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_graph(save_npz(**arrays))


def test_unsupported_compression_raises_input_error():
    with zipfile.ZipFile("lzma.npz", "w", zipfile.ZIP_LZMA) as archive, archive.open("edge_index.npy", "w") as member:
        np.save(member, EDGE_INDEX)
    with pytest.raises(InputError, match="compression"):
        read_graph("lzma.npz")


def flip_bits(content, offset):
    return content[:offset] + bytes([content[offset] ^ 0x55]) + content[offset + 1 :]


def test_truncated_or_corrupt_archive_raises_input_error_or_is_read_correctly():
    np.savez_compressed("valid.npz", edge_index=EDGE_INDEX, x=X)
    valid_content = Path("valid.npz").read_bytes()
    truncated_contents = [valid_content[:length] for length in range(0, len(valid_content), 7)]
    corrupt_contents = [flip_bits(valid_content, offset) for offset in range(len(valid_content))]
    error_count = 0
    for content in truncated_contents + corrupt_contents:
        Path("invalid.npz").write_bytes(content)
        try:
            graph = read_graph("invalid.npz")
        except InputError:
            error_count += 1
        else:
            assert graph.edge_index.tolist() == EDGE_INDEX.tolist()
            assert graph.x is None or graph.x.tolist() == X.tolist()
    assert error_count > len(valid_content) / 2
