"""Tests that a CUDA graph of the losses reads the node count and ``top_k`` when it is replayed."""

import pytest
import torch
from support.gpu_comparison import GPU, move_tensors
from support.helpers import make_views
from support.loss_inputs import make_hard_sample_arguments

from partgcl.losses import cluster_loss, hard_sample_loss, nt_xent


@pytest.mark.gpu
@pytest.mark.parametrize("has_triton", [True, False])
def test_replay_matches_eager_call_on_another_batch(has_triton, monkeypatch):
    if not has_triton:
        monkeypatch.setattr("partgcl.runtime.device._is_triton_available", lambda device: False)
    views = [z.detach().to(GPU).requires_grad_() for z in make_views(128, 32, torch.float32)]
    head = torch.nn.Linear(32, 4).to(GPU)
    arguments = move_tensors({**make_hard_sample_arguments(90, 38)[1], "top_k": torch.tensor(5.0)}, GPU)

    def compute_results():
        loss = hard_sample_loss(*views, temperature=0.4, **arguments)
        loss = loss + nt_xent(*views, node_mask=arguments["node_mask"])
        loss = loss + cluster_loss(*views, head, node_mask=arguments["node_mask"])
        return [loss.detach(), *torch.autograd.grad(loss, views)]

    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        compute_results()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        replayed_results = compute_results()
    arguments["node_mask"][:110] = True
    arguments["confident"].logical_not_()
    arguments["top_k"].fill_(9)
    graph.replay()
    torch.testing.assert_close(replayed_results, compute_results())
