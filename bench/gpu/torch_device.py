"""PyTorch at its best on a GPU, and what stands in for that in a rehearsal."""

from collections.abc import Callable
from typing import Any

import torch

Tensor = Any


class Device:
    def __init__(self, rehearse: bool) -> None:
        self.is_gpu = not rehearse
        self.name = "cuda" if self.is_gpu else "cpu"
        torch.backends.cudnn.benchmark = True

    def allow_tf32(self, allowed: bool) -> None:
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed

    def awaited(self, work: Callable[[], object]) -> Callable[[], None]:
        wait = torch.cuda.current_stream().synchronize if self.is_gpu else lambda: None

        def run() -> None:
            work()
            wait()

        return run

    def capture(self, work: Callable[[], Tensor]) -> tuple[Callable[[], None], Tensor]:
        """A function that replays `work` as a CUDA graph and waits, and the tensor it fills."""
        if not self.is_gpu:
            return self.awaited(work), work()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            for _ in range(3):
                work()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            result = work()
        replay = self.awaited(graph.replay)
        replay()
        return replay, result
