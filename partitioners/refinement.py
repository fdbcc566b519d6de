"""Lowers the edge cut of a partition, after Jet (Gilbert, Madduri, Boman and Rajamanickam, 2024).

Each iteration moves many nodes at once regardless of the part sizes, some at a loss, and then restores the balance.
"""

import numpy as np

from partgcl.partitioners.level import NO_LABEL, UNLIMITED_SIZE, Level, Moves
from partgcl.runtime.jit import jit_compile_nogil

_MAX_ITERATIONS = 30
_MAX_STALLED_ITERATIONS = 2
_MIN_RELATIVE_IMPROVEMENT = 0.002
_MAX_RELATIVE_LOSS = 0.25
"""A move is a candidate if its loss is below this fraction of the node's edge weight inside its part."""
_REBALANCE_ROUNDS = 3


def refine_parts(
    level: Level, parts: np.ndarray, num_parts: int, max_size: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the parts, int32 [N], with the lowest cut found from ``parts``, which is overwritten.

    No part exceeds ``max_size`` input nodes, unless the nodes of ``level`` are too large to allow that.
    """
    all_nodes = np.arange(level.num_nodes)
    total_weight = level.weights.sum(dtype=np.float64) if len(level.weights) else len(level.indices)
    is_locked = np.zeros(level.num_nodes, bool)
    best_parts = parts
    best_cut = np.inf
    stalled_count = 0
    for _ in range(_MAX_ITERATIONS):
        sizes = level.sum_sizes(parts, num_parts)
        _rebalance_parts(level, parts, sizes, max_size, rng)
        moves = level.find_moves(all_nodes, parts, sizes, UNLIMITED_SIZE, int(rng.integers(2**31)))
        cut = total_weight - moves.internal_weights.sum(dtype=np.float64)
        stalled_count = 0 if cut < (1 - _MIN_RELATIVE_IMPROVEMENT) * best_cut else stalled_count + 1
        if cut < best_cut:
            best_parts = parts.copy()
            best_cut = cut
        if stalled_count == _MAX_STALLED_ITERATIONS:
            break
        is_locked = _select_moves(level, parts, moves, is_locked)
        np.copyto(parts, moves.targets, where=is_locked)
    return best_parts


def _select_moves(level: Level, parts: np.ndarray, moves: Moves, is_locked: np.ndarray) -> np.ndarray:
    """Return the mask [N] of the candidates whose move is no loss after the moves of all candidates of higher gain."""
    is_candidate = (
        (moves.targets != NO_LABEL) & ~is_locked & (moves.gains > -_MAX_RELATIVE_LOSS * moves.internal_weights)
    )
    candidates = np.flatnonzero(is_candidate)
    priorities = np.where(is_candidate, moves.gains, np.float32(-np.inf))
    is_selected = np.zeros(level.num_nodes, bool)
    level.pool.map_ranges(
        lambda indices: _confirm_moves(
            *level.csr_arrays, candidates[indices], parts, moves.targets, priorities, is_selected
        ),
        level.degrees[candidates],
    )
    return is_selected


def _rebalance_parts(
    level: Level, parts: np.ndarray, sizes: np.ndarray, max_size: int, rng: np.random.Generator
) -> None:
    """Move the nodes of least loss per input node out of parts above ``max_size``, in ``parts`` and ``sizes``."""
    for round_index in range(_REBALANCE_ROUNDS):
        if sizes.max() <= max_size:
            return
        nodes = np.flatnonzero((sizes > max_size)[parts])
        moves = level.find_moves(nodes, parts, sizes, max_size, int(rng.integers(2**31)))
        order = np.argsort(-moves.gains / level.node_sizes[nodes], kind="stable")
        _evict_nodes(
            nodes[order],
            moves.targets[order],
            level.node_sizes,
            max_size,
            np.argsort(sizes, kind="stable"),
            round_index == _REBALANCE_ROUNDS - 1,
            parts,
            sizes,
            sizes - max_size,
        )


@jit_compile_nogil
def _confirm_moves(
    indptr: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    candidates: np.ndarray,
    parts: np.ndarray,
    targets: np.ndarray,
    priorities: np.ndarray,
    is_selected: np.ndarray,
) -> None:
    """Set ``is_selected`` for ``candidates``. See ``_select_moves``."""
    is_weighted = len(weights) > 0
    for node in candidates:
        gain = 0.0
        priority = priorities[node]
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            neighbor = np.uint32(indices[edge])
            moves_first = (priorities[neighbor] > priority) | ((priorities[neighbor] == priority) & (neighbor < node))
            part = targets[neighbor] if moves_first else parts[neighbor]
            sign = np.int32(part == targets[node]) - np.int32(part == parts[node])
            gain += sign * (weights[edge] if is_weighted else np.float32(1))
        is_selected[node] = gain >= 0


@jit_compile_nogil
def _evict_nodes(
    nodes: np.ndarray,
    targets: np.ndarray,
    node_sizes: np.ndarray,
    max_size: int,
    fallback_parts: np.ndarray,
    is_last_round: bool,
    parts: np.ndarray,
    sizes: np.ndarray,
    excess: np.ndarray,
) -> None:
    """Move ``nodes`` in order, each while its part has ``excess``.

    A node without a target moves to the first of ``fallback_parts`` that has space. A node whose target has become
    full does so in the last round, and otherwise waits for the next.
    """
    fallback_index = 0
    for index in range(len(nodes)):
        node = nodes[index]
        source = parts[node]
        size = node_sizes[node]
        if excess[source] <= 0:
            continue
        target = targets[index]
        if target == NO_LABEL or (is_last_round and sizes[target] + size > max_size):
            while fallback_index + 1 < len(sizes) and sizes[fallback_parts[fallback_index]] + size > max_size:
                fallback_index += 1
            target = fallback_parts[fallback_index]
        if sizes[target] + size <= max_size:
            sizes[source] -= size
            sizes[target] += size
            parts[node] = target
        elif is_last_round:
            continue
        excess[source] -= size
