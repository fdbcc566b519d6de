"""The calls to torch's CUDA graph interface."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch

T = TypeVar("T")


class GraphRecorder:
    """Captures functions on the CUDA ``device``.

    The graphs share one memory pool, so a replay's result is valid only until the next replay of any of them.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()

    @staticmethod
    def supports(device: torch.device) -> bool:
        return device.type == "cuda"

    @contextmanager
    def use_capture_stream(self) -> Iterator[None]:
        """Run a warm-up on the stream of the captures, for which cuBLAS allocates a workspace on first use."""
        main_stream = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(main_stream)
        with torch.cuda.stream(self._stream):
            yield
        main_stream.wait_stream(self._stream)

    def capture(self, function: Callable[[], T]) -> Callable[[], T]:
        """Record ``function`` without running it. Each call of the result runs it, and returns the same tensors."""
        graph = torch.cuda.CUDAGraph()
        # The outer stream context restores the current stream even if the capture fails.
        with (
            torch.cuda.device(self._device),
            torch.cuda.stream(self._stream),
            torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"),
            _raise_on_synchronization(),
        ):
            result = function()

        def replay() -> T:
            graph.replay()
            return result

        return replay

    @contextmanager
    def fork_rng(self) -> Iterator[None]:
        """Restore the random state of the device on exit."""
        with torch.random.fork_rng([self._device]):
            yield


@contextmanager
def _raise_on_synchronization() -> Iterator[None]:
    """torch then raises before CUDA invalidates the capture, after which the random generator would be unusable."""
    previous_mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it calls the mode a prototype
        torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(previous_mode)
