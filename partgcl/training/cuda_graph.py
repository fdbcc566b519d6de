"""Replays the forward and backward pass of a step as a CUDA graph, with one graph per capacity bucket."""

import copy
import logging
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch_geometric.data import Data

from partgcl.methods.base import Method
from partgcl.methods.fixed_shape import FixedShapeMethod, StepSettings
from partgcl.nn.node_table import find_node_tables
from partgcl.runtime.device import copy_to_device
from partgcl.runtime.graph_capture import GraphRecorder
from partgcl.runtime.state_dict import load_weights
from partgcl.training.step import BatchLoss, GradientFn, backpropagate, compute_eager_gradients, get_batch_weight
from partgcl.training.synchronization import get_state_without_tables

_MAX_BUCKETS = 64
"""Further buckets run without a graph. Only DwGCL's ranks in very small batches make this many."""
_RELATIVE_TOLERANCE = 0.02
"""A GPU adds in no fixed order, which can change a few of a step's discrete choices."""

_logger = logging.getLogger(__name__)


def select_gradient_fn(method: Method) -> GradientFn:
    """Return a ``CapturedStep`` if ``method`` can be captured, and otherwise the eager step."""
    if isinstance(method, FixedShapeMethod) and _can_capture(method):
        return CapturedStep(method)
    return partial(compute_eager_gradients, method)


def _can_capture(method: FixedShapeMethod) -> bool:
    context = method.context
    device = method.device
    if not (GraphRecorder.supports(device) and method.supports_padding and method.adjacency.device == device):
        return False
    # The graphs' memory pool holds a second copy of the largest step.
    estimate = method.config.estimate_memory(context.training_graph)
    step_bytes = estimate.estimate_minimum_bytes(*method.batcher.get_max_counts(context.q))
    return context.budget.block_bytes is None or step_bytes <= context.budget.block_bytes


class _StepResult(NamedTuple):
    loss: Tensor
    gradients: list[Tensor | None]

    def is_close_to(self, expected: "_StepResult") -> bool:
        pairs = [(self.loss, expected.loss), (self._flatten_gradients(), expected._flatten_gradients())]
        return all(
            left.shape == right.shape and bool((left - right).norm() <= _RELATIVE_TOLERANCE * right.norm())
            for left, right in pairs
        )

    def _flatten_gradients(self) -> Tensor:
        return torch.cat([self.loss.new_zeros(1), *(grad.flatten() for grad in self.gradients if grad is not None)])


@dataclass
class _Bucket:
    """The static inputs of one graph, and once it is captured, its replay function and static outputs."""

    batch: Data
    settings: StepSettings
    replay: Callable[[], _StepResult] | None = None

    def load_inputs(self, batch: Data, settings: StepSettings) -> None:
        self.batch.n_id.copy_(copy_to_device(batch.n_id, self.batch.n_id.device))
        for name, value in settings.items():
            if isinstance(value, float):
                self.settings[name].fill_(value)


class CapturedStep:
    """A ``compute_gradients`` function for ``run_step``. The method's tables must be on the device of its weights.

    A bucket's first batch runs eagerly, which initializes kernels and caches. Its second batch captures the graph.
    The first replay of each graph is compared with an eager step. After a mismatch or a failed capture, every step
    runs eagerly.
    """

    def __init__(self, method: FixedShapeMethod) -> None:
        self._method = method
        self._device = method.device
        self._recorder = GraphRecorder(self._device)
        self._tables = find_node_tables(method)
        self._parameters = list(method.parameters())
        self._buckets: dict[Hashable, _Bucket] = {}
        self.is_enabled = True
        self.replay_count = 0

    def __call__(self, batch: Data) -> BatchLoss:
        settings = self._method.begin_step(batch)
        return BatchLoss(self._compute_gradients(batch, settings), get_batch_weight(batch))

    def _compute_gradients(self, batch: Data, settings: StepSettings) -> Tensor:
        padded = self._method.batcher.pad(batch)
        static_settings = tuple(
            (name, float if isinstance(value, float) else value) for name, value in settings.items()
        )
        key = (padded.num_nodes, padded.edge_capacity, padded.is_padded, static_settings)
        bucket = self._buckets.get(key)
        if not self.is_enabled or (bucket is None and len(self._buckets) >= _MAX_BUCKETS):
            return self._run_eagerly(batch, settings)
        if bucket is None:
            bucket = self._buckets[key] = self._create_bucket(padded, settings)
            with self._recorder.use_capture_stream():
                return self._run_eagerly(bucket.batch, bucket.settings)
        if bucket.replay is None:
            return self._capture_and_verify(bucket, padded, settings)
        bucket.load_inputs(padded, settings)
        return self._replay(bucket)

    def _create_bucket(self, batch: Data, settings: StepSettings) -> _Bucket:
        """The static batch has no exact size, so a step cannot freeze one into its graph."""
        n_id = batch.n_id.to(self._device, copy=True)
        static_settings = {
            name: torch.full((), value, device=self._device) if isinstance(value, float) else value
            for name, value in settings.items()
        }
        return _Bucket(Data(n_id=n_id, edge_capacity=batch.edge_capacity, is_padded=batch.is_padded), static_settings)

    def _run_eagerly(self, batch: Data, settings: StepSettings) -> Tensor:
        method = self._method
        return backpropagate(method, lambda: method.compute_step_loss(method.adjacency.select_batch(batch), **settings))

    def _run_and_collect(self, bucket: _Bucket) -> _StepResult:
        loss = self._run_eagerly(bucket.batch, bucket.settings)
        return _StepResult(loss, [parameter.grad for parameter in self._parameters])

    def _replay(self, bucket: _Bucket) -> Tensor:
        assert bucket.replay is not None
        loss, gradients = bucket.replay()
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient
        for table in self._tables.values():  # a replay does not record the rows that other processes must receive
            table.mark_written(bucket.batch.n_id)
        self.replay_count += 1
        return loss.clone()  # the next replay overwrites it

    def _capture_and_verify(self, bucket: _Bucket, batch: Data, settings: StepSettings) -> Tensor:
        """Capture with the bucket's first batch, and verify with ``batch``, which exposes frozen values."""
        n_id = copy_to_device(batch.n_id, self._device)
        try:
            with self._restore_state_on_exit(n_id):
                replay = self._recorder.capture(lambda: self._run_and_collect(bucket))
                bucket.load_inputs(batch, settings)
                actual = copy.deepcopy(replay())
        except RuntimeError as error:
            self._disable(f"its capture failed: {str(error).splitlines()[0]}")
            return self._run_eagerly(batch, settings)
        expected = self._run_and_collect(bucket)
        if actual.is_close_to(expected):
            bucket.replay = replay
        else:
            self._disable("its loss or gradients differ from the eager step's")
        return expected.loss

    def _disable(self, reason: str) -> None:
        _logger.warning("Training continues without CUDA graphs, because %s.", reason)
        self.is_enabled = False
        self._buckets.clear()

    @contextmanager
    def _restore_state_on_exit(self, n_id: Tensor) -> Iterator[None]:
        """Undo a step on the nodes ``n_id``: its random numbers, its table rows and its other state."""
        method = self._method
        tables = self._tables
        rows = {key: table.pull(n_id) for key, table in tables.items()}
        state = copy.deepcopy(get_state_without_tables(method))
        try:
            with self._recorder.fork_rng():
                yield
        finally:
            load_weights(method, state, tables)
            for key, table in tables.items():
                table.push(n_id, rows[key])
