"""The solver's kernels on a GPU."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray, Gpu
from pdvision.solvers.primal_dual.backend import Map, Prox, Taps

KERNELS = Path(__file__).with_name("kernels.cu")


class GpuBackend:
    """The `Backend` of a GPU."""

    updates_per_chunk = 2_000_000_000
    most_taps = math.inf

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu

    def put(self, values: NDArray[Any]) -> DeviceArray:
        return self._gpu.upload(values)

    def get(self, buffer: DeviceArray) -> NDArray[Any]:
        return self._gpu.download(buffer)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> DeviceArray:
        return self._gpu.zeros(shape, dtype)

    def _put_if_given(self, values: NDArray[Any] | None, dtype: Any) -> DeviceArray:
        return None if values is None else self.put(values.astype(dtype))

    def _launcher(self, dtype: Any) -> Callable[..., None]:
        return self._gpu.kernels(KERNELS, REAL="float" if dtype == np.float32 else "double").for_each

    def stencil(self, taps: Taps, dtype: Any) -> Map:
        launch = self._launcher(dtype)
        table = self.put(taps.table)
        weights = self.put(taps.weights.astype(dtype))
        neighbours = self._put_if_given(taps.neighbours, np.int32)

        def apply(source: DeviceArray, target: DeviceArray, add: bool) -> None:
            components, channels, pixels = target.shape
            arrays = (np.int64(pixels), components, source, target)
            launch("stencil", channels * pixels, *arrays, len(taps.table), table, weights, neighbours, int(add))

        return apply

    def step(self, prox: Prox, moves: NDArray[np.bool_] | None, size: float, dtype: Any) -> Callable[..., None]:
        launch = self._launcher(dtype)
        data = self._put_if_given(prox.data, dtype)
        free = self._put_if_given(moves, np.uint8)

        def take(value: DeviceArray, force: DeviceArray, relaxation: float) -> None:
            components, channels, pixels = value.shape
            numbers = np.array([size, prox.a, prox.b, relaxation], dtype)
            launch("step", pixels, components, channels, value, force, prox.kind, data, free, *numbers)

        return take
