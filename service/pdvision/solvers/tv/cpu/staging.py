"""A problem as callers state it, to and from the finest grid."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.arrays import blocks
from pdvision.solvers.tv.backend import NEGLIGIBLE_WEIGHT
from pdvision.solvers.tv.cpu.grid import CpuGrid
from pdvision.solvers.tv.cpu.sweeps import X_BAR, Y_SLAB, F, X
from pdvision.solvers.tv.problem import Problem

_SHORT_LINE = 32


class StagedGrid(CpuGrid):
    def __init__(self, problem: Problem, dtype: DTypeLike) -> None:
        self._problem = problem
        # Which axes of the image, seen as a volume, become the grid's slabs, rows and lanes.
        shape = (1, *problem.image.shape[:-1])[-3:]
        self._lane = 2 if shape[2] >= _SHORT_LINE else 2 - int(np.argmax(shape[::-1]))
        self._row, self._slab = sorted(set(range(3)) - {self._lane}, key=lambda axis: shape[axis])
        self._missing = 4 - problem.image.ndim  # An image's third axis, for which slabs or rows stand in.
        slabs, rows, channels, width = self._as_grid(problem.image).shape
        kind = {"uniform": problem.edge_weights is None, "isotropic": problem.isotropic, "l1": problem.l1}
        super().__init__((slabs, rows, channels, width), dtype, **kind)
        self._write(problem.image, F)
        self._write_weights()

    def _as_grid(self, values: NDArray[Any]) -> NDArray[Any]:
        return (values if values.ndim == 4 else values[None]).transpose(self._slab, self._row, 3, self._lane)

    def _write(self, values: NDArray[Any], plane: int) -> None:
        problem, target = self._problem, self.view(self.plane(plane))
        precision = np.result_type(values.dtype, target.dtype)
        if not 1e-30 < problem.radius < 1e30:
            precision = np.dtype(np.float64)
        source = self._as_grid(values)
        for part in blocks(source):
            # From the least value, which the type holds exactly: a large offset then costs no precision.
            block = np.subtract(source[part], problem.extremes[0], dtype=precision)
            block /= precision.type(problem.radius)
            np.subtract(block, 1, out=target[part], casting="same_kind")

    def _write_weights(self) -> None:
        problem, sides = self._problem, (*self.shape[:2], self.shape[3])
        axes = (self._slab, self._lane, self._row)
        for target, axis, position in zip(self.weight_view(), axes, (0, 2, 1), strict=False):
            if axis < self._missing or sides[position] == 1:
                continue
            weight = np.float64(problem.scaled_weights[axis - self._missing])
            if problem.edge_weights is None:
                target[:] = weight
            else:
                source = self._as_grid(problem.edge_weights[axis - self._missing][..., None])[:, :, 0]
                inner = tuple(slice(-1 if other == position else None) for other in range(3))
                np.multiply(source[inner], weight, out=target[inner], casting="same_kind")
        self.weight_view()[1, ..., -1] = 0
        self.weights[self.weights < NEGLIGIBLE_WEIGHT] = 0

    def set_primal(self, image: NDArray[Any]) -> None:
        self._write(image, X)
        self.plane(X_BAR)[:] = self.plane(X)

    def in_float64(self) -> "StagedGrid":
        precise = StagedGrid(self._problem, np.float64)
        precise.state[X * self.layout.plane :] = self.state[X * self.layout.plane :]
        precise.relaxed = self.relaxed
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
        for index, axis in enumerate((self._slab, self._lane, self._row)[: self.axes]):
            if axis >= self._missing:
                self._as_grid(dual[axis - self._missing])[:] = self.view(self.plane(Y_SLAB + index))
        return dual
