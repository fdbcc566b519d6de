"""Seeded random inputs for the tests of HSCA's losses."""

import torch

NUM_GROUPS = 3


def make_pseudo_labels(num_nodes, seed=1, confident_fraction=0.5):
    """Return random pseudo-labels [B] and a random mask [B] of the confident ones."""
    generator = torch.Generator().manual_seed(seed)
    group = torch.randint(NUM_GROUPS, (num_nodes,), generator=generator)
    confident = torch.rand(num_nodes, generator=generator) < confident_fraction
    return group, confident


def make_random_edges(num_nodes, num_edges):
    """Return directed edges [2, E], which may include self-loops and duplicates."""
    return torch.randint(num_nodes, (2, num_edges), generator=torch.Generator().manual_seed(2))


def pad_rows(z, padding_count, scale=1e30):
    """Append ``padding_count`` random rows of magnitude ``scale`` to ``z`` [B, D], and return a leaf tensor."""
    padding = scale * torch.randn(padding_count, z.size(1), generator=torch.Generator().manual_seed(3))
    return torch.cat([z.detach(), padding.to(z)]).requires_grad_()


def make_node_mask(real_count, padding_count):
    """Return the mask [real_count + padding_count] of the real rows."""
    return torch.arange(real_count + padding_count) < real_count


def make_hard_sample_arguments(real_count, padding_count, confident_fraction=0.5):
    """Return the tensor keyword arguments of ``hard_sample_loss`` except the views, without and with padding.

    A third of the padded edges have weight 0. They join arbitrary rows, and are interleaved with the real edges.
    """
    num_nodes = real_count + padding_count
    group, confident = make_pseudo_labels(num_nodes, confident_fraction=confident_fraction)
    is_real_edge = torch.arange(2 * real_count) % 3 > 0
    edge_index = make_random_edges(num_nodes, len(is_real_edge))
    edge_index[:, is_real_edge] %= real_count
    edge_weight = torch.linspace(0.5, 4, len(is_real_edge), dtype=torch.float64) * is_real_edge
    padded = {"group": group, "confident": confident, "edge_index": edge_index, "edge_weight": edge_weight}
    unpadded = {
        "group": group[:real_count],
        "confident": confident[:real_count],
        "edge_index": edge_index[:, is_real_edge],
        "edge_weight": edge_weight[is_real_edge],
    }
    return unpadded, {**padded, "node_mask": make_node_mask(real_count, padding_count)}
