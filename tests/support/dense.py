"""Dense reference implementations of the losses, which build full matrices and share no code with the package."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.sparse.csgraph import dijkstra

EPSILON = 1e-12
MIN_PROBABILITY = 1e-8
UNREACHABLE_HOP_MARGIN = 10


def nt_xent(z1, z2, temperature, with_positive=True):
    """Return the reference value of ``partgcl.losses.nt_xent``."""
    logits = F.normalize(z1) / temperature @ F.normalize(z2).T
    if not with_positive:
        negatives = logits.masked_fill(torch.eye(len(z1), dtype=torch.bool, device=z1.device), -torch.inf)
        return ((negatives.logsumexp(dim=0) + negatives.logsumexp(dim=1)) / 2 - logits.diagonal()).mean()
    target = torch.arange(len(z1), device=z1.device)
    return (F.cross_entropy(logits, target) + F.cross_entropy(logits.T, target)) / 2


@torch.no_grad()
def compute_hsca_masks(
    similarity, group, confident, top_k, beta=2.0, deviation_weight=2.0, weighting="W", topk_positives=True
):
    """Return the weights W, the positive mask and the deviation mask HE, each [2B, 2B] like ``similarity``.

    The other arguments are those of ``partgcl.losses.hard_sample_loss``.
    """
    num_nodes = len(group)
    k = min(top_k, (num_nodes - 1) // 2)
    is_self = torch.eye(num_nodes, dtype=torch.bool, device=similarity.device)
    is_same_group = group[:, None] == group
    is_positive = torch.eye(2 * num_nodes, dtype=torch.bool, device=similarity.device).roll(num_nodes, 1)
    is_deviating = torch.zeros_like(is_positive)
    for view in (slice(0, num_nodes), slice(num_nodes, 2 * num_nodes)):
        view_similarity = similarity[view, view]
        nearest = view_similarity.masked_fill(is_self, -torch.inf).topk(k, sorted=False).indices
        farthest = view_similarity.masked_fill(is_self, torch.inf).topk(k, largest=False, sorted=False).indices
        is_near = torch.zeros_like(is_self).scatter_(1, nearest, True)
        is_far = torch.zeros_like(is_self).scatter_(1, farthest, True)
        is_deviating[view, view] = (
            ~confident[:, None] & ~confident & ((is_near & ~is_same_group) | (is_far & is_same_group))
        )
        if topk_positives:
            is_positive[view, view] = is_near & is_same_group
    if weighting == "none":
        return torch.ones_like(similarity), is_positive, is_deviating
    scaled = (similarity - similarity.min()) / (similarity.max() - similarity.min()).clamp_min(EPSILON)
    is_confident_pair = (confident[:, None] & confident).repeat(2, 2)
    weight = torch.where(is_confident_pair, (is_same_group.repeat(2, 2).to(scaled.dtype) - scaled).abs() ** beta, 1.0)
    if weighting == "W":
        weight.masked_fill_(is_deviating, deviation_weight)
    return weight, is_positive, is_deviating


def hard_sample_loss(
    z1, z2, group, confident, *, temperature, edge_index=None, edge_weight=None, edge_loss_weight=1.0, **settings
):
    """Return the reference value of ``partgcl.losses.hard_sample_loss``."""
    num_nodes = len(z1)
    normalized = F.normalize(torch.cat([z1, z2]))
    similarity = normalized @ normalized.T  # [2B, 2B]
    weight, is_positive, _ = compute_hsca_masks(similarity, group, confident, **settings)
    exps = torch.exp(weight * similarity / temperature)
    denominator = (exps * ~torch.eye(2 * num_nodes, dtype=torch.bool, device=similarity.device)).sum(dim=1)
    loss = -torch.log((exps * is_positive).sum(dim=1) / denominator).sum()
    if edge_index is not None:
        source, target = edge_index
        if edge_weight is None:
            edge_weight = similarity.new_ones(len(source))
        edge_normalizer = similarity.new_zeros(num_nodes).index_add(0, source, edge_weight)[source] / edge_weight
        anchor = torch.cat([source, source + num_nodes])
        neighbor = torch.cat([target + num_nodes, target])
        edge_losses = denominator[anchor].log() - similarity[anchor, neighbor] / temperature
        loss = loss + edge_loss_weight * (edge_losses / edge_normalizer.repeat(2)).sum()
    return loss / (2 * num_nodes)


def cluster_loss(z1, z2, head, temperature):
    """Return the reference value of ``partgcl.losses.cluster_loss``."""
    assignments1 = torch.softmax(head(F.normalize(z1.T @ z1 / len(z1))), dim=1)  # [D, K]
    assignments2 = torch.softmax(head(F.normalize(z2.T @ z2 / len(z2))), dim=1)
    logits = F.cosine_similarity(assignments1.T[:, None], assignments2.T[None], dim=2) / temperature  # [K, K]
    return -(logits.log_softmax(dim=1).diagonal() + logits.log_softmax(dim=0).diagonal()).sum() / (2 * len(logits))


def compute_dwgcl_hops(adjacency, max_hops):
    """Return the hop distances [B, B] of all node pairs.

    Args:
        adjacency: A SciPy matrix, or a dense tensor, which is searched by matrix multiplication because that is
            faster on a GPU.
        max_hops: Greater distances count as ``max_hops + 1``. If None, which requires a SciPy matrix, unreachable
            pairs get the largest finite distance plus ``UNREACHABLE_HOP_MARGIN``.
    """
    if torch.is_tensor(adjacency):
        reached = torch.eye(len(adjacency), dtype=adjacency.dtype, device=adjacency.device)
        hops = 1 - reached
        for _ in range(max_hops):
            reached = torch.addmm(reached, reached, adjacency).sign_()
            hops += 1 - reached
        return hops
    hops = dijkstra(adjacency, unweighted=True, limit=max_hops or np.inf)
    hops[np.isinf(hops)] = max_hops + 1 if max_hops else hops[np.isfinite(hops)].max() + UNREACHABLE_HOP_MARGIN
    return torch.from_numpy(hops)


def compute_dwgcl_distance(adjacency, profiles, x, max_hops=None, factors=(1, 0.5, 0.75)):
    """Return DwGCL's node distance [B, B] in the dtype of ``x``, with infinity on the diagonal.

    Args:
        adjacency: The graph [B, B], as for ``compute_dwgcl_hops``.
        profiles: Logits [B, K], which are compared by KL divergence.
        x: Features [B, F], which are compared by cosine distance.
        max_hops: As for ``compute_dwgcl_hops``.
        factors: The weights of the KL, hop and cosine terms, each of which is first divided by its maximum.
    """
    log_probs = profiles.double().log_softmax(dim=1)
    divergence = (log_probs.exp() * log_probs).sum(dim=1, keepdim=True) - log_probs.exp() @ log_probs.T
    hops = compute_dwgcl_hops(adjacency, max_hops)
    cosine_distance = 1 - F.normalize(x) @ F.normalize(x).T
    distance = x.new_zeros(len(x), len(x))
    for factor, term in zip(factors, (divergence, hops, cosine_distance), strict=True):
        max_value = float(term.max())
        if max_value > EPSILON:
            distance += term.to(x.dtype) * (factor / max_value)
    return distance.fill_diagonal_(torch.inf)


def select_dwgcl_pairs(distance, pos_end, neg_beg, neg_end):
    """Return the columns of each row at the ranks ``[0, pos_end)`` and at the ranks ``[neg_beg, neg_end)``."""
    order = distance.argsort(dim=1, stable=True)
    return order[:, :pos_end], order[:, neg_beg:neg_end]


def distribution_loss(logits, target_logits, weights, positives, negatives, mu1, mu2):
    """Return the reference value of ``partgcl.losses.distribution.distribution_loss``, with every node an anchor."""
    log_probs = logits.log_softmax(dim=1)
    target_log_probs = target_logits.detach().softmax(dim=1).clamp_min(MIN_PROBABILITY).log()
    kl = (log_probs.exp() * log_probs).sum(dim=1, keepdim=True) - log_probs.exp() @ target_log_probs.T  # [B, B]
    node_losses = kl.diagonal() + mu1 * kl.gather(1, positives).mean(dim=1) - mu2 * kl.gather(1, negatives).mean(dim=1)
    return (weights * node_losses).mean()


def normalize_symmetric(matrix):
    """Return ``D^-1/2 matrix D^-1/2``, where the diagonal matrix D holds the row sums."""
    scale = matrix.sum(dim=1).clamp_min(EPSILON).rsqrt()
    return scale[:, None] * matrix * scale


def compute_sublime_embeddings(learner, x, adjacency, weights, biases, activation):
    """Return the embeddings of SUBLIME's two-layer graph learner: ``"att"``, ``"mlp"``, or otherwise a GCN."""
    if learner == "att":
        return activation(x * weights[0]) * weights[1]
    if learner == "mlp":
        return activation(x @ weights[0] + biases[0]) @ weights[1] + biases[1]
    normalized_adjacency = normalize_symmetric(adjacency + torch.eye(len(x)))
    return normalized_adjacency @ activation(normalized_adjacency @ x @ weights[0]) @ weights[1]


def build_knn_graph(embeddings, k):
    """Return a matrix [B, B] of the non-negative cosine similarities of each row to its ``k`` nearest other rows."""
    cosines = F.normalize(embeddings) @ F.normalize(embeddings).T
    nearest = cosines.detach().clone().fill_diagonal_(-torch.inf).topk(min(k, len(cosines) - 1)).indices
    return cosines.relu() * torch.zeros_like(cosines).scatter_(1, nearest, 1)


def build_sublime_graph(proposal):
    """Symmetrize ``proposal`` [B, B], add self-loops, and normalize the result."""
    return normalize_symmetric((proposal + proposal.T) / 2 + torch.eye(len(proposal), device=proposal.device))


def sublime_loss(x, learned, anchor, layers, projector, temperature, mask_rate=0.0, drop_edge=0.0, dropout=0.0):
    """Return SUBLIME's contrastive loss between the learned graph and the anchor graph.

    Args:
        x: Features [B, F].
        learned: The normalized learned adjacency [B, B].
        anchor: The normalized anchor adjacency [B, B].
        layers: Two modules whose ``weight`` and ``bias`` define the GCN that encodes both views.
        projector: The projection head.
        temperature: The temperature of NT-Xent.
        mask_rate: The fraction of feature columns that are zeroed in each view.
        drop_edge: The dropout probability of the adjacency entries.
        dropout: The dropout probability of the hidden layer.
    """
    views = []
    for adjacency in (learned, anchor):
        column_mask = torch.randperm(x.size(1), device=x.device) >= int(mask_rate * x.size(1))
        adjacency = F.dropout(adjacency, drop_edge)
        masked_x = x * column_mask
        hidden = F.dropout((adjacency @ masked_x @ layers[0].weight + layers[0].bias).relu(), dropout)
        views.append(projector(adjacency @ (hidden @ layers[1].weight) + layers[1].bias))
    return nt_xent(*views, temperature)


def multiply_coo(rows, columns, values, x, row_count):
    """Return the reference value of ``partgcl.ops.coo_matmul.multiply_coo``, in float64."""
    matrix = torch.zeros(row_count, len(x), dtype=torch.float64)
    return matrix.index_put_((rows, columns), values.double(), accumulate=True) @ x.double()


def compute_coo_dots(rows, columns, a, b):
    """Return the reference value of ``partgcl.ops.coo_matmul.compute_coo_dots``, in float64."""
    return (a.double() @ b.double().T)[rows, columns]
