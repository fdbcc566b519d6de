"""Tests of the encoding of SUBLIME's views."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from sublime_inputs import FULL_BATCH, SUPPORTED_ENCODERS, build_trainer, normalize_with_self_loops, to_dense
from support.encoders import assert_close

from partgcl.methods.sublime.view_encoder import mask_columns
from partgcl.ops.sparse_matrix import SparseMatrix


@pytest.mark.parametrize("encoder", SUPPORTED_ENCODERS)
def test_embeddings_match_encoder_on_output_graph(encoder):
    trainer = build_trainer(encoder=encoder, **FULL_BATCH)
    trainer.train_epoch()
    method = trainer.method.eval()
    output = method.predict()
    matrix = sp.csr_array(normalize_with_self_loops(to_dense(output.graph)).numpy())
    expected = method.model.encoder(method.model.x.values, SparseMatrix.from_scipy(matrix))
    assert_close(torch.from_numpy(output.embeddings), expected)
    assert (method.predict().embeddings == output.embeddings).all()


@pytest.mark.parametrize("to_array", [torch.tensor, lambda x: SparseMatrix.from_scipy(sp.csr_array(x))])
def test_mask_columns_zeroes_fraction_of_columns_and_does_not_modify_input(to_array):
    x = to_array(np.ones((3, 50), np.float32))
    column_sums = to_dense(mask_columns(x, 0.45)).sum(dim=0)
    assert sorted(column_sums.tolist()) == [0] * 22 + [3] * 28
    assert to_dense(x).sum() == 150
