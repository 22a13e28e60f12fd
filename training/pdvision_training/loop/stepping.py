"""Takes training steps without reading from the device. A GPU replays each as one CUDA graph."""

import collections
import warnings
from collections.abc import Hashable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pdvision_training.loop.trainable import Batch, Trainable
from pdvision_training.optimisers import Optimiser

_STEPS_BEFORE_CAPTURE = 3  # In these, cuDNN and cuBLAS choose their kernels and get their workspaces.
_MOST_STEPS_AHEAD = 2  # How far the host may run ahead of the GPU. Each waiting batch holds pinned memory.


class Stepper:
    """Runs each step as it comes."""

    def __init__(self, trainable: Trainable, optimiser: Optimiser) -> None:
        self._trainable = trainable
        self._optimiser = optimiser
        self.loss_sum = torch.zeros((), dtype=torch.float64, device=trainable.device)

    def step(self, batch: Batch, learning_rate: float) -> None:
        """Train on one batch, and add its loss to `loss_sum`."""
        self._optimiser.set_rate(learning_rate)
        self._run(batch._replace(tensors=[self._uploaded(tensor) for tensor in batch.tensors]))
        self._optimiser.follow_bases()

    def _uploaded(self, tensor: Tensor) -> Tensor:
        if tensor.is_cpu and self.loss_sum.is_cuda:  # Only from pinned memory does a copy leave the host free.
            tensor = tensor.contiguous().pin_memory()
        return tensor.to(self.loss_sum.device, non_blocking=True)

    def _run(self, batch: Batch) -> None:
        self._descend(batch)

    def _descend(self, batch: Batch) -> None:
        loss = self._trainable.loss(batch)
        loss.backward()
        self._optimiser.apply_gradients()
        self.loss_sum += loss.detach()


class _Graph(NamedTuple):
    """A captured step, and the tensors from which it reads its batch."""

    graph: Any
    inputs: list[Tensor]


class GraphStepper(Stepper):
    """Captures a step for each shape of batch, and replays it. That saves thousands of launches a step."""

    def __init__(self, trainable: Trainable, optimiser: Optimiser) -> None:
        super().__init__(trainable, optimiser)
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()  # The graphs share it, since nothing in it outlives a step.
        self._graphs: dict[Hashable, _Graph] = {}
        self._counts: collections.Counter[Hashable] = collections.Counter()
        self._unfinished: collections.deque[Any] = collections.deque()
        self._can_capture = True

    def _run(self, batch: Batch) -> None:
        key = tuple(tensor.shape for tensor in batch.tensors), batch.levels
        self._counts[key] += 1
        if self._can_capture and key not in self._graphs and self._counts[key] > _STEPS_BEFORE_CAPTURE:
            self._capture(key, batch)
        if key in self._graphs:
            self._replay(self._graphs[key], batch)
        else:
            self._descend_on_own_stream(batch)
        self._unfinished.append(torch.cuda.current_stream().record_event())
        if len(self._unfinished) > _MOST_STEPS_AHEAD:
            self._unfinished.popleft().synchronize()

    def _descend_on_own_stream(self, batch: Batch) -> None:
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._descend(batch)
        torch.cuda.current_stream().wait_stream(self._stream)

    def _capture(self, key: Hashable, batch: Batch) -> None:
        """Record a step, without running it."""
        inputs = [tensor.clone() for tensor in batch.tensors]
        graph = torch.cuda.CUDAGraph()
        try:
            # A failed capture does not leave its stream, so the outer context does.
            with torch.cuda.stream(self._stream), torch.cuda.graph(graph, pool=self._pool, stream=self._stream):
                self._descend(batch._replace(tensors=inputs))
        except RuntimeError as error:
            warnings.warn(f"Training goes on without CUDA graphs, which is slower: {error}", stacklevel=1)
            self._can_capture = False
            self._trainable.model.zero_grad()
        else:
            self._graphs[key] = _Graph(graph, inputs)

    @staticmethod
    def _replay(captured: _Graph, batch: Batch) -> None:
        for place, tensor in zip(captured.inputs, batch.tensors, strict=True):
            place.copy_(tensor)
        captured.graph.replay()


def stepper_for(trainable: Trainable, optimiser: Optimiser) -> Stepper:
    """Return the fastest stepper that suits the trainable and its device."""
    kind = GraphStepper if trainable.device == "cuda" and trainable.is_replayable else Stepper
    return kind(trainable, optimiser)
