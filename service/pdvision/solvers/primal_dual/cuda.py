"""The solver's kernels on a GPU."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pdvision.devices import DeviceArray, Gpu
from pdvision.solvers.primal_dual.backend import Map, Prox, Taps

KERNELS = Path(__file__).with_name("kernels.cu")


class GpuBackend:
    """The `Backend` of a GPU."""

    updates_per_chunk = 2_000_000_000
    most_taps = math.inf

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def _on_gpu(self, values: DeviceArray | None, dtype: Any) -> DeviceArray | None:
        return None if values is None else self._gpu.upload(values).astype(dtype, order="C", copy=False)

    def _launcher(self, dtype: Any) -> Callable[..., None]:
        return self._gpu.kernels(KERNELS, REAL="float" if dtype == np.float32 else "double").for_each

    def stencil(self, taps: Taps, dtype: Any) -> Map:
        launch = self._launcher(dtype)
        table = self._gpu.upload(taps.table)
        weights = self._gpu.upload(taps.weights.astype(dtype))
        neighbours = self._on_gpu(taps.neighbours, np.int32)

        def apply(source: DeviceArray, target: DeviceArray, add: bool) -> None:
            components, channels, pixels = target.shape
            arrays = (np.int64(pixels), components, source, target)
            launch("stencil", channels * pixels, *arrays, len(taps.table), table, weights, neighbours, int(add))

        return apply

    def step(self, prox: Prox, moves: DeviceArray | None, size: float, dtype: Any) -> Callable[..., None]:
        launch = self._launcher(dtype)
        data = self._on_gpu(prox.data, dtype)
        free = self._on_gpu(moves, np.uint8)

        def take(value: DeviceArray, force: DeviceArray, relaxation: float) -> None:
            components, channels, pixels = value.shape
            numbers = np.array([size, prox.a, prox.b, relaxation], dtype)
            launch("step", pixels, components, channels, value, force, prox.kind, data, free, *numbers)

        return take
