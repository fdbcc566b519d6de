"""Tests of HSCA's cluster loss."""

import math

import pytest
import torch
from support import dense
from support.helpers import assert_same_loss, make_views

from partgcl.losses import cluster_loss


def test_cluster_loss_matches_dense():
    views = make_views(20)
    head = torch.nn.Linear(5, 3).double()
    expected = dense.cluster_loss(*views, head, 0.5)
    assert_same_loss(cluster_loss(*views, head, 0.5), expected, [*views, *head.parameters()])


def test_cluster_loss_is_log_k_for_parallel_columns():
    head = torch.nn.Linear(5, 7).double()
    torch.nn.init.zeros_(head.weight)
    assert cluster_loss(*make_views(20), head).item() == pytest.approx(math.log(7))


def test_fast_path_for_wide_views_matches_second_moment_path():
    views = make_views(5, width=9)
    head = torch.nn.Linear(9, 3).double()
    expected = cluster_loss(*views, torch.nn.Sequential(head))  # only a plain nn.Linear takes the fast path
    assert_same_loss(cluster_loss(*views, head), expected, [*views, *head.parameters()])
