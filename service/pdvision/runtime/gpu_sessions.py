"""The sessions that all models have open on a GPU, within that GPU's budget.

Each has cuDNN and cuBLAS handles of its own, and so serves one thread at a time. Opening one and its first run take
seconds, during which only those threads wait that need the same session.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pdvision.devices import DeviceArray, Gpu
from pdvision.devices.memory import is_out_of_memory
from pdvision.progress import waiting
from pdvision.runtime.sessions import CUDA, open_session, opened_once, run_options, trivial_graph

HANDLE_BYTES = 64_000_000  # Of one session: cuBLAS alone takes a workspace of 32 MiB on an H100.


class Graph(NamedTuple):
    """What a session is opened from. `key` tells it from all others, and `size` is about its length in bytes."""

    key: Hashable
    size: int
    serialised: Callable[[], bytes]
    tf32: bool = False

    @classmethod
    def of(cls, serialised: bytes, tf32: bool = False) -> "Graph":
        """Return a graph that serves every size."""
        return cls(serialised, len(serialised), lambda: serialised, tf32)


@dataclass
class _Slot:
    size: int
    session: Any = None
    in_use: bool = False


class GpuSessions:
    """Opens sessions as they are needed, and closes those that were used longest ago to make room."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        is_cuda = gpu.onnx_provider[0] == CUDA
        self._place = "cuda" if is_cuda else "cpu"
        self._arena = "gpu:0" if is_cuda else "cpu:0"
        self._slots: OrderedDict[Hashable, _Slot] = OrderedDict()  # The last was used last.
        self._changed = threading.Condition()
        gpu.cache_releasers.append(self._release_all)

    def _close_idle_until(self, most_bytes: int) -> bool:
        """Return whether the sessions now take at most that much."""
        total = sum(slot.size for slot in self._slots.values())
        for key in [key for key, slot in self._slots.items() if not slot.in_use]:
            if total > most_bytes:
                with self._gpu.synchronising():  # As destroying a handle does.
                    total -= self._slots.pop(key).size
        return total <= most_bytes

    def _claim(self, graph: Graph) -> _Slot:
        size = HANDLE_BYTES + 2 * graph.size  # cuDNN may keep the weights in a second layout.
        room = self._gpu.budget.for_sessions
        if size > room:
            raise MemoryError("The model is larger than the GPU's budget for sessions.")
        with self._changed:
            while graph.key not in self._slots or self._slots[graph.key].in_use:
                if graph.key not in self._slots and self._close_idle_until(room - size):
                    self._slots[graph.key] = _Slot(size)
                else:
                    self._changed.wait()
            self._slots.move_to_end(graph.key)
            self._slots[graph.key].in_use = True
            return self._slots[graph.key]

    @contextmanager
    def _session(self, graph: Graph) -> Iterator[Any]:
        slot = self._claim(graph)
        try:
            if slot.session is None:
                serialised = graph.serialised()
                with self._gpu.synchronising():  # As onnxruntime's constructor does.
                    slot.session = open_session(serialised, self._gpu, thin=True, tf32=graph.tf32)
            yield slot.session
        finally:
            with self._changed:
                slot.in_use = False
                if slot.session is None:
                    del self._slots[graph.key]
                self._changed.notify_all()

    def _bind(self, bind: Callable[..., None], arrays: Mapping[str, DeviceArray]) -> None:
        for name, values in arrays.items():
            bind(name, self._place, 0, np.dtype(values.dtype).type, values.shape, values.data.ptr)

    def run(
        self, graph: Graph, feeds: Mapping[str, DeviceArray], shapes: Mapping[str, tuple[int, ...]] | None, memory: int
    ) -> dict[str, DeviceArray]:
        """Return the outputs of the given `shapes` on the GPU or, without shapes, all outputs on the host.

        The feeds are on the GPU, and the run takes about `memory` bytes there.
        """
        gpu = self._gpu
        options = run_options(self._arena if memory > gpu.budget.kept_by_a_pool else None)
        feeds = {name: gpu.xp.ascontiguousarray(values) for name, values in feeds.items()}
        outputs = {name: gpu.empty(shape) for name, shape in (shapes or {}).items()}
        with waiting(), self._session(graph) as session:
            binding = session.io_binding()
            self._bind(binding.bind_input, feeds)
            self._bind(binding.bind_output, outputs)
            host_outputs = [output.name for output in session.get_outputs()] if shapes is None else []
            for name in host_outputs:
                binding.bind_output(name, "cpu")
            session.run_with_iobinding(binding, options)
            if host_outputs:
                outputs = dict(zip(host_outputs, binding.copy_outputs_to_cpu(), strict=True))
            del binding, session  # From here on, another thread may close it.
        return outputs

    def _release_all(self) -> None:
        """Close the idle sessions, and free the unused part of onnxruntime's pool."""
        with self._changed:
            self._close_idle_until(0)
        try:
            self.run(Graph.of(trivial_graph()), {"x": self._gpu.zeros((1,))}, None, self._gpu.budget.kept_by_a_pool + 1)
        except Exception as error:
            if not is_out_of_memory(error):
                raise


sessions_on: Callable[[Gpu], GpuSessions] = opened_once(GpuSessions)
