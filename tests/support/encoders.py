"""Builds small built-in encoders and runs them on partition batches."""

import scipy.sparse as sp
import torch

from partgcl import partition
from partgcl.data import Graph
from partgcl.nn.builtin_encoder import BuiltinEncoder
from partgcl.nn.config import EncoderName, NetworkConfig
from partgcl.runtime.device import CPU
from partgcl.samplers.node_batches import NodeBatcher
from support.helpers import make_planted_graph

ENCODERS = EncoderName.__args__
PLANTED_GRAPH = make_planted_graph(80)
GRAPH = Graph(
    PLANTED_GRAPH.edge_index[:, (PLANTED_GRAPH.edge_index != 5).all(axis=0)], x=PLANTED_GRAPH.x
)  # node 5 is isolated
SPARSE_GRAPH = Graph(GRAPH.edge_index, x=sp.random_array((80, 200), density=0.03, rng=0).tocsr())


def build_encoder(graph=GRAPH, is_perturbed=False, **settings):
    """Return a seeded encoder with 3 output channels. ``settings`` are fields of ``NetworkConfig``."""
    torch.manual_seed(0)
    config = NetworkConfig(**{"width": 8, "dropout": 0, "rescale": False} | settings)
    encoder = BuiltinEncoder(config, graph, 3, CPU, is_perturbed=is_perturbed)
    for parameter in encoder.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)  # so that no bias is 0
    encoder.reset_history()
    return encoder


def make_batches(encoder, part_count, q, partitioner="random"):
    """Return the ``BatchGraph`` objects of one epoch, each with ``q`` of ``part_count`` parts."""
    assignment = partition(encoder.inputs.graph, part_count, partitioner=partitioner).assignment
    batcher = NodeBatcher(assignment, encoder.adjacency.row_lengths)
    return [encoder.adjacency.select_batch(batcher.merge(ids.tolist())) for ids in torch.randperm(part_count).split(q)]


def compute_outputs(encoder, *arguments):
    """Return the outputs [N, 3] of one epoch, in node order. ``arguments`` are passed to ``make_batches``."""
    batches = make_batches(encoder, *arguments)
    outputs = torch.cat([encoder(batch) for batch in batches])
    n_id = torch.cat([batch.nodes for batch in batches])
    return outputs[n_id.argsort()]


def compute_gradients(outputs, parameters):
    """Return the gradients of a fixed linear combination of ``outputs`` with respect to ``parameters``."""
    coefficients = torch.arange(outputs.numel()).view_as(outputs).cos()
    return torch.autograd.grad((outputs * coefficients).sum(), list(parameters))


def assert_close(actual, expected):
    """Compare with a tolerance for float32 sums that are evaluated in different orders."""
    torch.testing.assert_close(actual, expected, atol=2e-4, rtol=2e-4)
