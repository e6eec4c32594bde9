"""Gradient steps for small networks on a GPU, where launching their kernels is most of the cost."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


class GraphedSteps:
    """Each call trains every network on one batch, side by side. They must share no weights.

    The first step is recorded as a CUDA graph, and later batches of its size replay it.
    """

    def __init__(
        self, losses: Sequence[Callable[[Tensor], Tensor]], optimizer: torch.optim.Optimizer
    ) -> None:
        self._losses, self._optimizer = losses, optimizer
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, batch: Tensor) -> None:
        with torch.cuda.device(batch.device):
            if self._graph is None:
                self._record(batch)
            elif len(batch) == len(self._batch):
                self._batch.copy_(batch)
                self._graph.replay()
            else:
                self._side_by_side(batch)

    def _record(self, batch: Tensor) -> None:
        self._batch, self._streams = batch.clone(), [torch.cuda.Stream() for _ in self._losses]
        self._side_by_side(self._batch)  # Recording runs nothing, and needs a step before it.
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, stream=torch.cuda.Stream()):
            self._side_by_side(self._batch)

    def _side_by_side(self, batch: Tensor) -> None:
        self._optimizer.zero_grad()
        main = torch.cuda.current_stream()
        for loss, stream in zip(self._losses, self._streams, strict=True):
            stream.wait_stream(main)
            with torch.cuda.stream(stream):
                loss(batch).backward()
        for stream in self._streams:
            main.wait_stream(stream)
        self._optimizer.step()
