"""An NVIDIA GPU, through CuPy."""

import functools
import importlib
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import pinned
from pdvision.devices.batching import Batcher
from pdvision.devices.cpu import CPU, DEVICE_BY_ARRAY_TYPE, Device, DeviceArray, T
from pdvision.devices.kernels import Kernels
from pdvision.devices.memory import Budget, is_out_of_memory
from pdvision.errors import SetupError
from pdvision.progress import Progress, silent

_log = logging.getLogger("pdvision")
_DEFAULT_SHARE = 0.85  # Of the free memory. The rest is for cuDNN's workspaces and the allocators' gaps.
CONTEXT_BYTES = 600_000_000  # About what CUDA and its libraries take for a process.
_LEAST_BUDGET = 1_500_000_000  # Less leaves no room for a network's session.
# What `value_at` of common.cuh reads, by its number there.
_SOURCE_TYPES = ("uint8", "uint16", "int16", "float32", "float64")
_NEARLY_DENORMAL = 1e-20


class Speedup(StrEnum):
    """What only makes a GPU faster, so that the self-test can switch it off."""

    PINNED_COPIES = "pinned copies"
    GRAPHS = "CUDA graphs"
    BATCHES = "batches"


class Gpu(Device):
    """A GPU whose kernels, copies and networks all use one stream, so that each sees what was queued before it."""

    name = "cuda"
    block_values = 2**25

    def __init__(self, cupy: Any) -> None:
        self.xp = cupy
        self.stream = cupy.cuda.Stream()
        self._free_at_start = cupy.cuda.runtime.memGetInfo()[0]
        self.budget = Budget(int(_DEFAULT_SHARE * self._free_at_start))
        self.speedups = set(Speedup)
        self.batcher = Batcher()
        self.kernels = functools.cache(functools.partial(Kernels, self))
        # Each frees memory that is only kept for later, and is called when the GPU has run out.
        self.cache_releasers: list[Callable[[], None]] = []
        self._recording = threading.local()
        self._gate = threading.Lock()
        self._synchronising = 0  # The threads within `synchronising`.
        DEVICE_BY_ARRAY_TYPE[cupy.ndarray] = self

    @property
    def ndimage(self) -> Any:
        return importlib.import_module("cupyx.scipy.ndimage")

    @property
    def fft(self) -> Any:
        return importlib.import_module("cupyx.scipy.fft")

    @property
    def special(self) -> Any:
        return importlib.import_module("cupyx.scipy.special")

    @property
    def onnx_provider(self) -> tuple[str, dict[str, Any]]:
        return "CUDAExecutionProvider", {
            "has_user_compute_stream": "1",
            "user_compute_stream": str(self.stream.ptr),
            "cudnn_conv_algo_search": "HEURISTIC",  # The default benchmarks every convolution of every new session.
            "use_tf32": "0",
        }

    def limit_memory(self, total: int) -> None:
        """Set the bytes that the whole process may take on the GPU. Call it before any job runs."""
        available = self._free_at_start + CONTEXT_BYTES
        if not _LEAST_BUDGET <= total <= available:
            needed = f"from {_LEAST_BUDGET / 1e6:,.0f} MB to the {available / 1e6:,.0f} MB that are free on the GPU"
            raise SetupError(f"--gpu-memory is {total / 1e6:,.0f} MB, and must be {needed}.")
        self.budget = Budget(total - CONTEXT_BYTES)
        # Past this, a job whose estimate was too low runs out, and takes nothing from another process.
        self.xp.get_default_memory_pool().set_limit(size=self.budget.for_jobs + self.budget.kept_by_a_pool)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        with self.stream:
            return self.xp.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        with self.stream:
            return self.xp.zeros(shape, dtype)

    def _is_worth_pinning(self, values: DeviceArray) -> bool:
        return Speedup.PINNED_COPIES in self.speedups and values.nbytes >= pinned.PIECE_BYTES

    def upload(self, values: DeviceArray) -> DeviceArray:
        if isinstance(values, self.xp.ndarray):
            return values
        values = np.asarray(values, values.dtype.newbyteorder("="), order="C")
        copy = self.empty(values.shape, values.dtype)
        with self.stream:
            if self._is_worth_pinning(values):
                pinned.copy_to_device(self.xp, values, copy)
            else:
                copy.set(values)  # CUDA has read pageable memory by the time that this returns.
        return copy

    def upload_source(self, values: DeviceArray) -> tuple[DeviceArray, int]:
        """Return the values on the GPU in a type that `value_at` reads, their own if possible, and its number."""
        dtype = values.dtype.name if values.dtype.name in _SOURCE_TYPES else "float64"
        if dtype == "float32" and isinstance(values, np.ndarray):
            sample = values.flat[:: values.size // 1000 + 1]
            if np.abs(sample).max() < _NEARLY_DENORMAL:  # Kernels would flush such numbers to zero.
                dtype = "float64"
                values = values.astype(dtype)
        with self.stream:
            return self.xp.ascontiguousarray(self.upload(values), dtype), _SOURCE_TYPES.index(dtype)

    def download(self, values: DeviceArray) -> NDArray[Any]:
        if isinstance(values, np.ndarray):
            return values
        with self.stream:
            if not self._is_worth_pinning(values):
                return values.get()
            copy = np.empty(values.shape, values.dtype)
            pinned.copy_to_host(self.xp, self.xp.ascontiguousarray(values), copy)
            return copy

    @property
    def launch_stream(self) -> Any:
        """The stream for our own kernels: the device's, unless the calling thread records a graph."""
        return getattr(self._recording, "stream", self.stream)

    @contextmanager
    def synchronising(self) -> Iterator[None]:
        """Mark a block that waits for the whole device, which CUDA forbids while any thread records a graph."""
        with self._gate:
            self._synchronising += 1
        try:
            yield
        finally:
            with self._gate:
                self._synchronising -= 1

    def _record(self, launches: Callable[[], None]) -> Any:
        """Return the launches as a CUDA graph, without running them, or None if nothing can be recorded now."""
        with self._gate:
            if self._synchronising:
                return None
            # On the shared stream, other threads' work would be recorded too.
            stream = self.xp.cuda.Stream(non_blocking=True)
            stream.begin_capture()
            self._recording.stream = stream
            try:
                launches()
            finally:
                del self._recording.stream
                graph = stream.end_capture()
            return graph

    def replayed(self, launches: Callable[[], None]) -> Callable[[], None]:
        if Speedup.GRAPHS not in self.speedups:
            return launches
        has_run = False
        graph = None

        def replay() -> None:
            nonlocal has_run, graph
            if has_run and graph is None:  # The first call has loaded the kernels, which a recording cannot.
                graph = self._record(launches)
            has_run = True
            if graph is None:
                launches()
            else:
                graph.launch(self.stream)

        return replay

    def check_health(self) -> str | None:
        if self.fault is None:
            try:
                self.xp.cuda.runtime.memGetInfo()  # Like every call, it repeats a fatal error. It waits for no kernel.
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    self.fault = str(error)
                    _log.error("The GPU has failed, and only a new process can use it again: %s", self.fault)
        return self.fault

    def _release_caches(self) -> None:
        self.xp.get_default_memory_pool().free_all_blocks()
        for release in self.cache_releasers:
            release()

    def _run_here(self, work: Callable[[Device], T], memory: int, progress: Progress) -> T:
        with self.budget.reservation(memory, progress), self.stream:
            result = work(self)
            pool = self.xp.get_default_memory_pool()
            if pool.free_bytes() > self.budget.kept_by_a_pool:
                pool.free_all_blocks()
            return result

    def run(self, work: Callable[[Device], T], memory: int, progress: Progress = silent) -> tuple[T, Device]:
        """Run `work` once there is memory for it. If it cannot fit, runs out, or the GPU fails, use the CPU."""
        if self.fault is None and memory <= self.budget.for_jobs:
            try:
                return self._run_here(work, memory, progress), self
            except Exception as error:
                if not (self.check_health() or is_out_of_memory(error)):
                    raise
            if self.fault is None:  # Only now is the error gone, whose traceback held the work's arrays.
                self._release_caches()
        return work(CPU), CPU


def open_gpu() -> Gpu:
    """Return the first visible GPU. Raises whatever CuPy does without a driver or a GPU."""
    return Gpu(importlib.import_module("cupy"))
