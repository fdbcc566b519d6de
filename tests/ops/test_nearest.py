"""Nearest-neighbor search among the rows of a batch."""

import pytest
import torch
import torch.nn.functional as F
from support.code_paths import CODE_PATHS, select_code_path

from partgcl.ops.nearest import find_nearest_ids


@pytest.mark.parametrize(("row_count", "padding_count", "k"), [(1, 0, 3), (4, 0, 9), (90, 0, 5), (90, 7, 5), (3, 6, 5)])
@pytest.mark.parametrize("code_path", CODE_PATHS)
def test_nearest_ids_match_dense_ranking(code_path, row_count, padding_count, k, use_portable_kernels):
    device = select_code_path(code_path, use_portable_kernels)
    total_count = row_count + padding_count
    x = F.normalize(torch.randn(total_count, 6, generator=torch.Generator().manual_seed(0)))
    node_mask = torch.arange(total_count) < row_count
    scores = (x @ x.T).masked_fill(~node_mask, -2).fill_diagonal_(-3)
    ids = find_nearest_ids(
        x.to(device).requires_grad_(), k, node_mask.to(device) if padding_count else None, 7 * 8 * total_count
    ).cpu()
    assert ids.dtype == torch.int64
    assert (ids.sort().values.diff() > 0).all()
    torch.testing.assert_close(scores.detach().gather(1, ids), scores.topk(min(k, total_count - 1)).values)


def test_padding_does_not_change_ties_on_the_host():
    x = torch.eye(3).repeat(20, 1)
    padded_ids = find_nearest_ids(x, 4, torch.arange(60) < 50)
    assert torch.equal(padded_ids[:50], find_nearest_ids(x[:50], 4))


def test_nearest_ids_run_on_the_meta_device():
    x = torch.empty(50, 6, device="meta")
    ids = find_nearest_ids(x, 5, torch.empty(50, dtype=torch.bool, device="meta"), max_block_bytes=4000)
    assert (ids.shape, ids.device) == ((50, 5), x.device)
