"""Emulates a CUDA graph on the CPU: fixed operations on fixed memory, with every Python value frozen at capture."""

from contextlib import nullcontext

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_HOST_READS = {torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default}


def _get_tensors(values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


class _Recording(TorchDispatchMode):
    """Runs operations, and stores each with aliases of its tensors, and a copy of whatever it overwrites."""

    def __init__(self):
        super().__init__()
        self.operations = []
        self.overwritten = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in _HOST_READS:
            raise RuntimeError(f"{operation} is not permitted during a capture")
        kwargs = kwargs or {}
        if operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        inputs = tree_map_only(torch.Tensor, torch.detach, (args, kwargs))
        is_mutable = operation._schema.is_mutable
        if is_mutable:
            self.overwritten += [
                (tensor.detach(), tensor.clone()) for tensor in _get_tensors(kwargs.get("out", args[0]))
            ]
        result = operation(*args, **kwargs)
        outputs = [] if is_mutable else [tensor.detach() for tensor in _get_tensors(result)]
        self.operations.append((operation, inputs, outputs))
        return result


class EmulatedGraphRecorder:
    """Has the interface of ``GraphRecorder``."""

    def __init__(self, device):
        self.use_capture_stream = nullcontext

    @staticmethod
    def supports(device):
        return True

    def fork_rng(self):
        return torch.random.fork_rng([])

    def capture(self, function):
        recording = _Recording()
        try:
            with self.fork_rng(), recording:
                result = function()
        finally:  # a real capture runs nothing
            for tensor, previous in reversed(recording.overwritten):
                tensor.data.copy_(previous)

        @torch.no_grad()
        def replay():
            for operation, (args, kwargs), outputs in recording.operations:
                for output, value in zip(outputs, _get_tensors(operation(*args, **kwargs)), strict=False):
                    output.data.copy_(value)
            return result

        return replay
