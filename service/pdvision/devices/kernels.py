"""Our own CUDA kernels: their source, and launching them."""

import functools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from pdvision.devices.cuda import Gpu

_COMMON = Path(__file__).with_name("common.cuh")
_BLOCK_THREADS = 256  # As `store_block_sums` expects.
_SUMMED_PER_BLOCK = 1024
_MOST_SUMMING_BLOCKS = 2048  # Enough to fill any GPU. The host adds a row for each.


def blocks_for(count: int, each: int) -> int:
    """Return how many blocks of `each` items hold `count` items."""
    return -(-count // each)


def kernel_source(path: Path, **defines: object) -> str:
    """Return a `.cu` file as it is compiled: after the defines and `common.cuh`."""
    lines = [f"#define {name} {value}\n" for name, value in defines.items()]
    return "".join([*lines, _COMMON.read_text(encoding="utf-8"), path.read_text(encoding="utf-8")])


def _kernel_argument(value: Any) -> Any:
    """Python's numbers become C's int and float, and None a null pointer. NumPy's numbers keep their type."""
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
    """The kernels of one `.cu` file. NVRTC compiles it at the first launch, and CuPy caches that on disk."""

    def __init__(self, gpu: "Gpu", path: Path, **defines: object) -> None:
        self._gpu = gpu
        module = gpu.xp.RawModule(code=kernel_source(path, **defines))
        self._function = functools.cache(module.get_function)

    def launch(self, name: str, grid: tuple[int, ...], block: tuple[int, ...], *arguments: Any) -> None:
        """Queue a kernel on the device's stream."""
        with self._gpu.launch_stream:
            self._function(name)(grid, block, tuple(map(_kernel_argument, arguments)))

    def for_each(self, name: str, count: int, *arguments: Any) -> None:
        """Launch a thread for each of `count` items. The kernel takes that number first."""
        self.launch(name, (blocks_for(count, _BLOCK_THREADS),), (_BLOCK_THREADS,), np.int64(count), *arguments)

    def sums(self, name: str, count: int, terms: int, *arguments: Any) -> list[float]:
        """Return the totals of a kernel that strides over `count` items, and ends in `store_block_sums`."""
        blocks = min(blocks_for(count, _SUMMED_PER_BLOCK), _MOST_SUMMING_BLOCKS)
        block_sums = self._gpu.empty((blocks, terms), np.float64)
        self.launch(name, (blocks,), (_BLOCK_THREADS,), np.int64(count), *arguments, block_sums)
        return self._gpu.download(block_sums).sum(0).tolist()
