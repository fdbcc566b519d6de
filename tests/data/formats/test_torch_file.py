"""Tests the reader of files that torch.save wrote."""

from pathlib import Path

import pytest
import torch
from support.format_files import CodeExecutingPickle
from torch_geometric.data import Data

from partgcl import InputError
from partgcl.data import read_graph


def test_pickled_code_is_not_executed():
    torch.save(Data(edge_index=torch.tensor([[0], [1]]), x=CodeExecutingPickle()), "data.pt")
    with pytest.raises(InputError, match="mkdir"):
        read_graph("data.pt")
    assert not Path("ran").exists()
