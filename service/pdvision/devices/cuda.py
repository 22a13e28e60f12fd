"""An NVIDIA GPU, through CuPy."""

import functools
import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices.cpu import CPU, DEVICE_BY_ARRAY_TYPE, Device, DeviceArray, T
from pdvision.progress import Progress, silent

_COMMON = Path(__file__).with_name("common.cuh")
_USABLE_SHARE = 0.85  # Of the free memory. The rest is for cuDNN's workspaces and the allocators' gaps.
_KEPT_BYTES = 512_000_000  # Freed memory stays in the pool up to this much, since allocating anew is slow.
# What `value_at` of common.cuh reads, by its number there.
_SOURCE_TYPES = ("uint8", "uint16", "int16", "float32", "float64")


def blocks_for(count: int, each: int) -> int:
    return -(-count // each)


def kernel_source(path: Path, **defines: object) -> str:
    lines = [f"#define {name} {value}\n" for name, value in defines.items()]
    return "".join([*lines, _COMMON.read_text(encoding="utf-8"), path.read_text(encoding="utf-8")])


def _kernel_argument(value: Any) -> Any:
    """Python's numbers become C's int and float, and None a null pointer. numpy's numbers keep their type."""
    if isinstance(value, np.generic):
        return value
    if value is None:
        return np.uint64(0)
    if isinstance(value, int):
        return np.int32(value)
    if isinstance(value, float):
        return np.float32(value)
    if not value.flags.c_contiguous:
        raise ValueError("A kernel sees only an array's address, so the array must be contiguous.")
    return value


class Kernels:
    """Those of one `.cu` file. NVRTC compiles it at the first launch, and CuPy caches that on disk."""

    def __init__(self, module: Any, gpu: "Gpu") -> None:
        self._function, self._gpu = functools.cache(module.get_function), gpu

    def launch(self, name: str, grid: tuple[int, ...], block: tuple[int, ...], *arguments: Any) -> None:
        with self._gpu.stream:
            self._function(name)(grid, block, tuple(map(_kernel_argument, arguments)))

    def for_each(self, name: str, count: int, *arguments: Any) -> None:
        """A thread for each of `count` items. The kernel takes that number first."""
        self.launch(name, (blocks_for(count, 256),), (256,), np.int64(count), *arguments)

    def sums(self, name: str, count: int, terms: int, *arguments: Any) -> list[float]:
        """Of a kernel that strides over `count` items, and ends in `store_block_sums`."""
        rows = self._gpu.empty((min(blocks_for(count, 1024), 2048), terms), np.float64)
        self.launch(name, rows.shape[:1], (256,), np.int64(count), *arguments, rows)
        return self._gpu.download(rows).sum(0).tolist()


class Gpu(Device):
    """Kernels, copies and onnxruntime all use one stream, so each sees what was queued before it."""

    name = "cuda"

    def __init__(self, cupy: Any) -> None:
        self._cupy, self.stream = cupy, cupy.cuda.Stream()
        self.capacity = int(_USABLE_SHARE * cupy.cuda.runtime.memGetInfo()[0])
        self._reserved, self._changed = 0, threading.Condition()
        self.kernels = functools.cache(self._compile)
        self.xp = cupy
        DEVICE_BY_ARRAY_TYPE[cupy.ndarray] = self

    @property
    def ndimage(self) -> Any:
        return importlib.import_module("cupyx.scipy.ndimage")

    @property
    def fft(self) -> Any:
        return importlib.import_module("cupyx.scipy.fft")

    @property
    def onnx_provider(self) -> tuple[str, dict[str, Any]]:
        return "CUDAExecutionProvider", {
            "user_compute_stream": str(self.stream.ptr),
            "cudnn_conv_algo_search": "HEURISTIC",  # The default benchmarks every convolution of every new session.
            "use_tf32": "0",
        }

    def _compile(self, path: Path, **defines: object) -> Kernels:
        return Kernels(self._cupy.RawModule(code=kernel_source(path, **defines)), self)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        with self.stream:
            return self._cupy.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        with self.stream:
            return self._cupy.zeros(shape, dtype)

    def upload(self, values: NDArray[Any]) -> DeviceArray:
        if isinstance(values, self.xp.ndarray):
            return values
        copy = self.empty(values.shape, values.dtype.newbyteorder("="))
        with self.stream:
            copy.set(np.asarray(values, copy.dtype, order="C"))
        return copy

    def upload_source(self, values: NDArray[Any]) -> tuple[DeviceArray, int]:
        """In their own type if kernels read it, which keeps the copy small, and with that type's number."""
        if isinstance(values, self.xp.ndarray):
            readable = values.dtype if values.dtype.name in _SOURCE_TYPES else np.dtype(np.float64)
            with self.stream:
                return self.xp.ascontiguousarray(values, readable), _SOURCE_TYPES.index(readable.name)
        # Kernels flush float32's denormal numbers to zero.
        tiny = values.dtype == np.float32 and np.abs(values.flat[:: values.size // 1000 + 1]).max() < 1e-20
        if values.dtype.name not in _SOURCE_TYPES or tiny:
            values = values.astype(np.float64)
        return self.upload(values), _SOURCE_TYPES.index(values.dtype.name)

    def download(self, values: DeviceArray) -> NDArray[Any]:
        if isinstance(values, np.ndarray):
            return values
        with self.stream:
            return values.get()

    @contextmanager
    def _reservation(self, memory: int, progress: Progress) -> Iterator[None]:
        if memory > self.capacity:
            raise MemoryError
        while True:
            with self._changed:
                if self._changed.wait_for(lambda: self._reserved + memory <= self.capacity, 0.1):
                    self._reserved += memory
                    break
            progress(0)  # Outside the lock, since it may wait for the very work that holds the memory.
        try:
            yield
        finally:
            with self._changed:
                self._reserved -= memory
                self._changed.notify_all()

    def run(self, work: Callable[[Device], T], memory: int, progress: Progress = silent) -> tuple[T, Device]:
        """Waits while other work holds the memory. Work that cannot fit, or runs out after all, gets the CPU."""
        pool = self._cupy.get_default_memory_pool()
        with suppress(MemoryError), self._reservation(memory, progress), self.stream:
            result = work(self)
            if pool.free_bytes() > _KEPT_BYTES:
                pool.free_all_blocks()
            return result, self
        pool.free_all_blocks()
        return work(CPU), CPU


def open_gpu() -> Gpu:
    """Raises whatever CuPy does without a driver or a GPU."""
    return Gpu(importlib.import_module("cupy"))
