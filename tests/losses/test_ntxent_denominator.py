"""Tests of the NT-Xent loss with and without the positive pair in its denominator."""

import math

import pytest
import torch
import torch.nn.functional as F
from support.helpers import assert_same_loss, make_views

from partgcl.losses import nt_xent


def test_identical_embeddings_give_log_of_denominator_term_count():
    z = torch.ones(9, 3)
    assert nt_xent(z, z) == pytest.approx(math.log(9))
    assert nt_xent(z, z, with_positive=False) == pytest.approx(math.log(8))


@pytest.mark.parametrize("kept_blocks", [0, 2])
def test_loss_without_positive_matches_dense_in_value_and_gradient(kept_blocks):
    views = make_views(23)
    z1, z2 = views
    logits = F.normalize(z1) @ F.normalize(z2).T / 0.2
    losses_with_positive = torch.cat([rows.logsumexp(dim=1) - logits.diagonal() for rows in (logits, logits.T)])
    expected = losses_with_positive.expm1().log().mean()
    assert_same_loss(nt_xent(z1, z2, with_positive=False, block_rows=7, kept_blocks=kept_blocks), expected, views)


def test_loss_without_positive_matches_closed_form_at_low_temperature():
    assert nt_xent(torch.eye(4), torch.eye(4), 0.05, with_positive=False) == pytest.approx(-18.901, abs=1e-3)


def test_loss_without_positive_is_zero_for_single_node():
    z1, z2 = make_views(23)
    assert nt_xent(z1[:1], z2[:1], with_positive=False).item() == 0
