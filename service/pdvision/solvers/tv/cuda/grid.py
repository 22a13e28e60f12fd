"""One TV problem and its iterate on a GPU, as `backend.py` asks."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import DeviceArray, Gpu, blocks_for
from pdvision.solvers.tv.backend import NEGLIGIBLE_WEIGHT
from pdvision.solvers.tv.problem import Problem

KERNELS = Path(__file__).with_name("kernels.cu")
_TILE, _ITERATIONS_A_LAUNCH = 48, 8
_TALLEST = 65_535 * _TILE  # A launch has no more rows of blocks.


class GpuGrid:
    updates_per_chunk = 10_000_000_000
    serial = False

    def __init__(
        self, problem: Problem, space: tuple[int, ...], weights: list[float], dtype: DTypeLike, gpu: Gpu
    ) -> None:
        self._problem, self._space, self._weights, self._gpu = problem, space, weights, gpu
        self._channels, self._pixels, self.dtype = problem.image.shape[-1], math.prod(space), np.dtype(dtype)
        self.axes, self.size, self.longest_side = len(space), self._channels * self._pixels, max(space)
        self._kernels = gpu.kernels(KERNELS, REAL="float" if self.dtype == np.float32 else "double")
        self._f, self._state = gpu.empty((self.size,), dtype), gpu.zeros((2 + self.axes, self.size), dtype)
        self._edges: DeviceArray = None if problem.edge_weights is None else gpu.empty((self.axes, self._pixels), dtype)
        self._spare: DeviceArray = None
        uniform = map(np.float64, [0, *weights][-3:])
        self._grid = (self._channels, *(1, *space)[-3:], self.axes, self._edges, *uniform)

    @classmethod
    def of(cls, problem: Problem, dtype: DTypeLike, gpu: Gpu) -> "GpuGrid":
        weights = [weight * (weight >= NEGLIGIBLE_WEIGHT) for weight in problem.scaled_weights]
        grid = cls(problem, problem.image.shape[:-1], weights, dtype, gpu)
        grid._stage(problem.image, grid._f, None)
        for axis, along in enumerate(() if problem.edge_weights is None else problem.edge_weights):
            numbers = map(np.float64, (problem.scaled_weights[axis], NEGLIGIBLE_WEIGHT))
            grid._kernels.for_each("stage_weights", along.size, *gpu.upload_source(along), *numbers, grid._edges[axis])
        return grid

    def _stage(self, image: NDArray[Any], plane: DeviceArray, twin: DeviceArray) -> None:
        scale = map(np.float64, (self._problem.extremes[0], self._problem.radius))
        source = self._gpu.upload_source(image)
        self._kernels.for_each("stage_image", self.size, *source, self._channels, *scale, plane, twin)

    def statistics(self) -> tuple[float, float]:
        weights, steps, edges = self._kernels.sums("statistics", self._pixels, 3, *self._grid, self._f)
        return weights / max(edges, 1), steps / max(edges * self._channels, 1)

    def coarser(self) -> "GpuGrid":
        space, weights = tuple((side + 1) // 2 for side in self._space), [weight / 2 for weight in self._weights]
        half = GpuGrid(self._problem, space, weights, self.dtype, self._gpu)
        self._kernels.for_each("restrict_problem", half._pixels, *self._grid, self._f, half._f, half._edges)
        return half

    def start_at_image(self) -> None:
        self._kernels.for_each("start_at_image", self.size, self._f, self._state)

    def start_from(self, half: "GpuGrid", primal: bool) -> None:
        self._kernels.for_each("prolong", self._pixels, *self._grid, half._state, self._state)

    @property
    def _fits_in_registers(self) -> bool:
        one_ball = self._channels == 1 and self._edges is None and len(set(self._weights)) == 1
        image = self.axes == 2 and self._space[0] <= _TALLEST
        return image and self.dtype == np.float32 and (one_ball or not self._problem.isotropic)

    def _iterate_in_tiles(self, steps: NDArray[np.float64]) -> None:
        if self._spare is None:
            self._spare = self._gpu.empty(self._state.shape)
        name, table = (
            "iterate_uniform" if self._edges is None else "iterate_weighted",
            self._gpu.upload(steps.astype(np.float32)),
        )
        blocks = (blocks_for(self._space[1], _TILE), blocks_for(self._space[0], _TILE), self._channels)
        problem = (*self._grid, self._problem.isotropic, self._problem.l1)
        for first in range(0, len(steps), _ITERATIONS_A_LAUNCH):
            chunk = table[first], min(_ITERATIONS_A_LAUNCH, len(steps) - first)
            self._kernels.launch(name, blocks, (32, 8), *problem, *chunk, self._f, self._state, self._spare)
            self._state, self._spare = self._spare, self._state

    def iterate(self, steps: NDArray[np.float64]) -> None:
        if self._fits_in_registers:
            return self._iterate_in_tiles(steps)
        for sigma, *primal in steps:
            self._kernels.for_each("ascend", self._pixels, *self._grid, self._problem.isotropic, sigma, self._state)
            self._kernels.for_each(
                "descend", self._pixels, *self._grid, self._problem.l1, *primal, self._f, self._state
            )

    def measure(self, primal: None = None) -> tuple[float, float, float]:
        flags = self._problem.isotropic, self._problem.l1
        energy, dual, flux = self._kernels.sums("measure", self._pixels, 3, *self._grid, *flags, self._f, self._state)
        return energy, dual, flux

    def set_primal(self, image: NDArray[Any]) -> None:
        self._stage(image, self._state[0], self._state[1])

    def in_float64(self) -> "GpuGrid":
        self._spare = None
        precise = GpuGrid.of(self._problem, np.float64, self._gpu)
        precise._kernels.for_each("widen", self._state.size, self._state, precise._state)
        return precise

    def image(self, primal: None = None) -> NDArray[np.floating]:
        problem, self._spare = self._problem, None
        result = self._gpu.empty(problem.image.shape, np.result_type(problem.image.dtype, self.dtype))
        scale = map(np.float64, (problem.extremes[0], problem.radius, problem.extremes[1]))
        wide = result.dtype == np.float64
        self._kernels.for_each("unstage_image", self.size, self._state, self._channels, *scale, wide, result)
        return self._gpu.download(result)

    def dual(self) -> NDArray[Any]:
        return np.moveaxis(self._gpu.download(self._state[2:]).reshape(self.axes, self._channels, *self._space), 1, -1)
