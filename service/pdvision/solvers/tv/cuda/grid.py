"""One TV problem and its iterate on a GPU: the `FinestGrid` of `backend.py`, and its coarser copies."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import DeviceArray, Gpu, blocks_for
from pdvision.solvers.tv.backend import NEGLIGIBLE_WEIGHT
from pdvision.solvers.tv.problem import Problem

KERNELS = Path(__file__).with_name("kernels.cu")
_X, _X_BAR, _FLOWS = range(3)  # The planes of the state. There is a flow for each axis.
# As `iterate_tile` has them.
_TILE = 48
_THREADS_OF_A_TILE = (32, 8)
_ITERATIONS_PER_LAUNCH = 8
_TALLEST = 65_535 * _TILE  # A launch has no more rows of blocks.
_UPDATES_AT_ONCE = 10_000_000_000  # A few tenths of a second's worth.


class GpuGrid:
    """The problem at the size `space`, with one weight for each axis unless the problem has edge weights."""

    serial = False
    suits_lines = False

    def __init__(
        self, problem: Problem, space: tuple[int, ...], weights: list[float], dtype: DTypeLike, gpu: Gpu
    ) -> None:
        self._problem = problem
        self._space = space
        self._weights = weights
        self._gpu = gpu
        self._channels = problem.image.shape[-1]
        self._pixels = math.prod(space)
        self.dtype = np.dtype(dtype)
        self.axes = len(space)
        self.size = self._channels * self._pixels
        self.longest_side = max(space)
        self.most_iterations_at_once = max(_UPDATES_AT_ONCE // self.size, _ITERATIONS_PER_LAUNCH)

        self._kernels = gpu.kernels(KERNELS, REAL="float" if self.dtype == np.float32 else "double")
        self._f = gpu.empty((self.size,), dtype)
        self._state = gpu.zeros((_FLOWS + self.axes, self.size), dtype)
        self._next_state: DeviceArray = None  # Tiles read one state and write another.
        self._edges: DeviceArray = None if problem.edge_weights is None else gpu.empty((self.axes, self._pixels), dtype)
        # What the kernels call GRID. They see an image as a volume of one slice.
        volume = (1, *space)[-3:]
        volume_weights = [np.float64(weight) for weight in (0, *weights)[-3:]]
        self._grid = (self._channels, *volume, self.axes, self._edges, *volume_weights)

    @classmethod
    def of(cls, problem: Problem, dtype: DTypeLike, gpu: Gpu) -> "GpuGrid":
        """Return the finest grid of a problem."""
        weights = [weight if weight >= NEGLIGIBLE_WEIGHT else 0 for weight in problem.scaled_weights]
        grid = cls(problem, problem.image.shape[:-1], weights, dtype, gpu)
        grid._stage_image(problem.image, grid._f, None)
        if problem.edge_weights is not None:
            for axis, weight in enumerate(problem.scaled_weights):
                source = gpu.upload_source(problem.edge_weights[axis])
                numbers = np.float64(weight), np.float64(NEGLIGIBLE_WEIGHT)
                grid._kernels.for_each("stage_weights", grid._pixels, *source, *numbers, grid._edges[axis])
        return grid

    def _stage_image(self, image: DeviceArray, plane: DeviceArray, second_plane: DeviceArray) -> None:
        source = self._gpu.upload_source(image)
        scale = np.float64(self._problem.extremes[0]), np.float64(self._problem.radius)
        self._kernels.for_each("stage_image", self.size, *source, self._channels, *scale, plane, second_plane)

    def statistics(self) -> tuple[float, float]:
        weights, steps, edges = self._kernels.sums("statistics", self._pixels, 3, *self._grid, self._f)
        return weights / max(edges, 1), steps / max(edges * self._channels, 1)

    def coarser(self) -> "GpuGrid":
        space = tuple((side + 1) // 2 for side in self._space)
        half = GpuGrid(self._problem, space, [weight / 2 for weight in self._weights], self.dtype, self._gpu)
        self._kernels.for_each("restrict_problem", half._pixels, *self._grid, self._f, half._f, half._edges)
        return half

    def start_at_image(self) -> None:
        self._kernels.for_each("start_at_image", self.size, self._f, self._state)

    def start_from(self, half: "GpuGrid", primal: bool) -> None:
        self._kernels.for_each("prolong", self._pixels, *self._grid, half._state, self._state)

    def _fits_in_registers(self) -> bool:
        if self.axes != 2 or self._space[0] > _TALLEST or self.dtype != np.float32:
            return False
        has_one_ball = self._channels == 1 and self._edges is None and len(set(self._weights)) == 1
        return has_one_ball or not self._problem.isotropic

    def _iterate_in_tiles(self, steps: NDArray[np.float64]) -> None:
        if self._next_state is None:
            self._next_state = self._gpu.empty(self._state.shape)
        name = "iterate_uniform" if self._edges is None else "iterate_weighted"
        table = self._gpu.upload(steps.astype(np.float32))
        height, width = self._space
        blocks = (blocks_for(width, _TILE), blocks_for(height, _TILE), self._channels)
        problem = (*self._grid, self._problem.isotropic, self._problem.l1)
        for first in range(0, len(steps), _ITERATIONS_PER_LAUNCH):
            count = min(_ITERATIONS_PER_LAUNCH, len(steps) - first)
            arrays = (self._f, self._state, self._next_state)
            self._kernels.launch(name, blocks, _THREADS_OF_A_TILE, *problem, table[first], count, *arrays)
            self._state, self._next_state = self._next_state, self._state

    def iterate(self, steps: NDArray[np.float64]) -> None:
        if self._fits_in_registers():
            self._iterate_in_tiles(steps)
            return
        launch = self._kernels.for_each
        for sigma, primal_step, theta in steps:
            launch("ascend", self._pixels, *self._grid, self._problem.isotropic, sigma, self._state)
            launch("descend", self._pixels, *self._grid, self._problem.l1, primal_step, theta, self._f, self._state)

    def measure(self, primal: None = None) -> tuple[float, float, float]:
        kind = self._problem.isotropic, self._problem.l1
        energy, dual, flux = self._kernels.sums("measure", self._pixels, 3, *self._grid, *kind, self._f, self._state)
        return energy, dual, flux

    def set_primal(self, image: DeviceArray) -> None:
        self._stage_image(image, self._state[_X], self._state[_X_BAR])

    def in_float64(self) -> "GpuGrid":
        self._next_state = None
        precise = GpuGrid.of(self._problem, np.float64, self._gpu)
        precise._kernels.for_each("widen", self._state.size, self._state, precise._state)
        return precise

    def image(self, primal: None = None) -> DeviceArray:
        self._next_state = None
        problem = self._problem
        result = self._gpu.empty(problem.image.shape, np.result_type(problem.image.dtype, self.dtype))
        low, high = problem.extremes
        scale = np.float64(low), np.float64(problem.radius), np.float64(high)
        is_float64 = result.dtype == np.float64
        self._kernels.for_each("unstage_image", self.size, self._state, self._channels, *scale, is_float64, result)
        return result

    def dual(self) -> NDArray[Any]:
        flows = self._gpu.download(self._state[_FLOWS:]).reshape(self.axes, self._channels, *self._space)
        return np.moveaxis(flows, 1, -1)
