"""Carries a problem, as callers state it, to the CPU's finest grid, and the result back."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.arrays import blocks
from pdvision.devices import DeviceArray, device_of
from pdvision.progress import Progress, silent
from pdvision.solvers.tv.backend import NEGLIGIBLE_WEIGHT
from pdvision.solvers.tv.cpu.grid import CpuGrid
from pdvision.solvers.tv.cpu.layout import ALONG_LANES, X_BAR, Y_SLAB, F, X
from pdvision.solvers.tv.problem import Problem

_SHORT_LINE = 32  # Shorter lines would leave the vectors mostly empty.
_FLOAT32_RADII = 1e-30, 1e30  # Beyond these, scaling would overflow in float32.


def _slab_row_and_lane_axes(space: tuple[int, ...]) -> tuple[int, int, int]:
    """Return which of a volume's three axes become the grid's slabs, rows and lanes."""
    lane = 2
    if space[lane] < _SHORT_LINE:
        lane = max((2, 1, 0), key=lambda axis: space[axis])
    row, slab = sorted((axis for axis in range(3) if axis != lane), key=lambda axis: space[axis])
    return slab, row, lane


class StagedGrid(CpuGrid):
    """The `FinestGrid` of the CPU. It sees an image as a volume of one slice."""

    def __init__(self, problem: Problem, dtype: DTypeLike, progress: Progress = silent) -> None:
        self._problem = problem
        self._volume_space = (1, *problem.image.shape[:-1])[-3:]
        self._slab_axis, self._row_axis, self._lane_axis = _slab_row_and_lane_axes(self._volume_space)
        slabs, rows, channels, width = self._as_grid(problem.image).shape
        super().__init__(
            (slabs, rows, channels, width),
            dtype,
            progress,
            uniform=problem.edge_weights is None,
            isotropic=problem.isotropic,
            l1=problem.l1,
        )
        self._write(problem.image, F)
        self._write_weights()

    def _as_grid(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return a view of a (*space, channels) array as (slab, row, channel, lane)."""
        volume = values if values.ndim == 4 else values[None]
        return volume.transpose(self._slab_axis, self._row_axis, 3, self._lane_axis)

    def _axes_with_edges(self) -> list[tuple[int, int]]:
        """Return each axis that is longer than a pixel, by its number in the grid and in the problem."""
        added_axes = 3 - len(self._problem.weights)
        in_grid_order = (self._slab_axis, self._lane_axis, self._row_axis)
        return [(own, axis - added_axes) for own, axis in enumerate(in_grid_order) if self._volume_space[axis] > 1]

    def _write(self, values: NDArray[Any], plane: int) -> None:
        """Scale the values as the problem's image is scaled to [-1, 1], and put them in a plane."""
        problem = self._problem
        source = self._as_grid(values)
        target = self.view(self.plane(plane))
        precision = np.result_type(values.dtype, target.dtype)
        if not _FLOAT32_RADII[0] < problem.radius < _FLOAT32_RADII[1]:
            precision = np.dtype(np.float64)
        for part in blocks(source):
            self.progress(0)
            # From the least value, which the type holds exactly: a large offset then costs no precision.
            block = np.subtract(source[part], problem.extremes[0], dtype=precision)
            block /= precision.type(problem.radius)
            np.subtract(block, 1, out=target[part], casting="same_kind")

    def _write_weights(self) -> None:
        problem = self._problem
        # The last edge weight along each axis belongs to no edge, and may hold anything.
        without_last = (np.s_[:-1], np.s_[:, :, :-1], np.s_[:, :-1])
        for own_axis, axis in self._axes_with_edges():
            self.progress(0)
            target = self.weight_view()[own_axis]
            weight = np.float64(problem.scaled_weights[axis])
            if problem.edge_weights is None:
                target[:] = weight
            else:
                source = self._as_grid(problem.edge_weights[axis][..., None])[:, :, 0]
                used = without_last[own_axis]
                np.multiply(source[used], weight, out=target[used], casting="same_kind")
        self.weight_view()[ALONG_LANES, ..., -1] = 0
        self.weights[self.weights < NEGLIGIBLE_WEIGHT] = 0

    def set_primal(self, image: DeviceArray) -> None:
        self._write(device_of(image).download(image), X)
        self.plane(X_BAR)[:] = self.plane(X)

    def in_float64(self) -> "StagedGrid":
        precise = StagedGrid(self._problem, np.float64, self.progress)
        iterate = slice(X * self.layout.plane, None)
        precise.state[iterate] = self.state[iterate]
        precise.follows_dual = self.follows_dual
        return precise

    def image(self, primal: NDArray[Any] | None = None) -> NDArray[np.floating]:
        problem = self._problem
        result = np.empty(problem.image.shape, np.result_type(problem.image.dtype, self.dtype))
        plane = self.view(self.plane(X) if primal is None else primal)
        with np.errstate(over="ignore"):
            np.multiply(plane, result.dtype.type(problem.radius), out=self._as_grid(result))
            result += result.dtype.type(problem.extremes[0] + problem.radius)
        return np.clip(result, *problem.extremes, out=result)

    def dual(self) -> NDArray[Any]:
        dual = np.zeros((len(self._problem.weights), *self._problem.image.shape), self.dtype)
        for own_axis, axis in self._axes_with_edges():
            self._as_grid(dual[axis])[:] = self.view(self.plane(Y_SLAB + own_axis))
        return dual
