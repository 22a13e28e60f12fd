"""A PD-CNN at one depth on one device: from normalised planes `f` and weights `lam` to the planes' change."""

import functools
import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
import onnx

from pdvision.devices import DeviceArray, Gpu, Speedup
from pdvision.progress import waiting
from pdvision.runtime.card import Card
from pdvision.runtime.gpu_sessions import Graph, sessions_on
from pdvision.runtime.padding import FREE, PaddedGraph, padded, padded_side
from pdvision.runtime.sessions import BLOCK, open_session, opened_once, run_session
from pdvision.threads import THREADS, free_threads, run_parts

# In standard deviations. A hot pixel or a star beyond this would overflow an 8-bit graph, so its tile runs in floats.
INT8_REACH = 10.0
_PIXELS_PER_THREAD = 2**16  # Of a batch on the CPU. More would leave the cache.
_LARGEST_BATCHED_PLANE = 2**18  # The threads share the work of a larger one well, in less memory.
_GPU_BATCH_PIXELS = 2**20  # This many keep a GPU busy.
_GPU_BATCH_SIZES = (1, 4, 16, 64)  # They are few, since each needs a session of its own.


def cpu_batch_size(space: tuple[int, ...], count: int) -> int:
    """Return how many of `count` planes of that size the CPU takes in one run."""
    pixels = math.prod(space)
    if pixels > _LARGEST_BATCHED_PLANE:
        return 1
    return min(THREADS * max(_PIXELS_PER_THREAD // pixels, 1), count)


def _gpu_batch_sizes(space: tuple[int, ...]) -> list[int]:
    most = _GPU_BATCH_PIXELS // math.prod(map(padded_side, space)) if len(space) == 2 else 1
    return [size for size in _GPU_BATCH_SIZES if size <= max(most, 1)]


def gpu_batch_size(space: tuple[int, ...], count: int) -> int:
    """Return how many of `count` planes of that size a GPU takes in one run."""
    return max(size for size in _gpu_batch_sizes(space) if size <= count)


class Network(Protocol):
    def batch_size(self, space: tuple[int, ...], count: int) -> int:
        """Return how many of `count` planes of that size the next run should take."""

    def change(self, f: DeviceArray, lam: DeviceArray, memory: int) -> DeviceArray:
        """Return the change of (batch, colours, *space) planes. A run of little `memory` keeps it for the next."""


class CpuNetwork:
    """Gives each thread planes of its own if there are enough, which is faster than sharing each operator."""

    def __init__(self, float_graph: Callable[[], bytes], int8_graph: bytes | None, card: Card) -> None:
        thin = all(card.recipe["network"][width] < BLOCK for width in ("channels", "features"))
        self._in_floats = opened_once(lambda threads: open_session(float_graph(), thin=thin, threads=threads))
        self._in_integers = None
        if int8_graph:
            self._in_integers = opened_once(lambda threads: open_session(int8_graph, thin=thin, threads=threads))

    def _run(self, f: DeviceArray, lam: DeviceArray, threads: int, memory: int) -> DeviceArray:
        fits_integers = max(f.max(), -f.min()) <= INT8_REACH
        session = self._in_integers if self._in_integers and fits_integers else self._in_floats
        return run_session(session(threads), {"f": f, "lam": lam}, memory)["change"]

    def batch_size(self, space: tuple[int, ...], count: int) -> int:
        return cpu_batch_size(space, count)

    def change(self, f: DeviceArray, lam: DeviceArray, memory: int) -> DeviceArray:
        threads = free_threads()
        if threads == 1 or len(f) < threads:
            return self._run(f, lam, threads, memory)
        planes, weights = np.array_split(f, threads), np.array_split(lam, threads)
        return np.concatenate(run_parts(lambda part: self._run(planes[part], weights[part], 1, memory), threads))


class GpuVolumeNetwork:
    """One session serves every size: padding three axes would cost more than cuDNN's planning does."""

    def __init__(self, graph: onnx.ModelProto, card: Card, gpu: Gpu) -> None:
        self._graph = Graph.of(graph.SerializeToString(), card.cuda_precision == "tf32")
        self._gpu = gpu

    def batch_size(self, space: tuple[int, ...], count: int) -> int:
        return 1

    def change(self, f: DeviceArray, lam: DeviceArray, memory: int) -> DeviceArray:
        return sessions_on(self._gpu).run(self._graph, {"f": f, "lam": lam}, {"change": f.shape}, memory)["change"]


class GpuImageNetwork:
    """Runs at padded sizes. Jobs that wait for it with images of one size run as one batch."""

    def __init__(self, graph: onnx.ModelProto, card: Card, gpu: Gpu) -> None:
        self._gpu = gpu
        self._weights_are_maps = not card.needs.denoises
        inputs = {
            "f": (1, card.colours, FREE, FREE),
            "lam": (1, 2, FREE, FREE) if self._weights_are_maps else (1, 1, 1, 1),
        }
        self._graph = PaddedGraph(graph, inputs, gpu, tf32=card.cuda_precision == "tf32")

    def batch_size(self, space: tuple[int, ...], count: int) -> int:
        return gpu_batch_size(space, count) if Speedup.BATCHES in self._gpu.speedups else 1

    def _run(self, f: DeviceArray, lam: DeviceArray, memory: int) -> DeviceArray:
        batch, colours, height, width = f.shape
        feeds = {"f": padded(f), "lam": padded(lam) if self._weights_are_maps else lam}
        outputs = self._graph.run(feeds, (height, width), {"change": (batch, colours, FREE, FREE)}, memory)
        return outputs["change"][:, :, :height, :width]

    def _run_together(self, jobs: list[tuple[DeviceArray, DeviceArray]], memory_each: int) -> list[DeviceArray]:
        f, lam = (self._gpu.xp.concatenate(arrays) for arrays in zip(*jobs, strict=True))
        change = self._run(f, lam, len(jobs) * memory_each)
        return [change[index : index + 1] for index in range(len(jobs))]

    def change(self, f: DeviceArray, lam: DeviceArray, memory: int) -> DeviceArray:
        space = f.shape[2:]
        sizes = _gpu_batch_sizes(space)
        if len(f) > 1 or len(sizes) == 1 or Speedup.BATCHES not in self._gpu.speedups:
            return self._run(f, lam, memory)
        with waiting():
            run_batch = functools.partial(self._run_together, memory_each=memory)
            return self._gpu.batcher.run((self, space), (f, lam), run_batch, sizes)
