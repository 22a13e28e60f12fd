"""A TV problem as callers state it, and its translation to and from a `Grid`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.arrays import blocks
from pdvision.solvers.tv.grid import Grid
from pdvision.solvers.tv.sweeps import Y_SLAB, F

_NEGLIGIBLE_WEIGHT = 1e-18  # Smaller ones would breed denormal numbers, which are slow.
_SHORT_LINE = 32


@dataclass(frozen=True)
class Problem:
    """Minimise ½ Σ (x - image)², or Σ |x - image| if `l1`, plus the weighted TV of x.

    `image` is (*space, channels), with two or three axes of space. The edge from a pixel to the
    next along axis k weighs `weights[k]`, times `edge_weights[k]` at that pixel if given.
    """

    image: NDArray[Any]
    weights: tuple[float, ...]
    edge_weights: NDArray[Any] | None = None
    l1: bool = False
    isotropic: bool = False

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return float(self.image.min()), float(self.image.max())

    @property
    def radius(self) -> float:
        """Half the image's range. A grid holds the image scaled to [-1, 1]."""
        return (self.extremes[1] - self.extremes[0]) / 2

    @property
    def energy_scale(self) -> float:
        return self.radius if self.l1 else self.radius**2

    @cached_property
    def _order(self) -> tuple[int, int, int]:
        """Which axes of the image, seen as a volume, become the grid's slabs, rows and lanes."""
        shape = (1, *self.image.shape[:-1])[-3:]
        lane = 2 if shape[2] >= _SHORT_LINE else 2 - int(np.argmax(shape[::-1]))
        row, slab = sorted(set(range(3)) - {lane}, key=lambda axis: shape[axis])
        return slab, row, lane

    def _as_grid(self, values: NDArray[Any]) -> NDArray[Any]:
        slab, row, lane = self._order
        return (values if values.ndim == 4 else values[None]).transpose(slab, row, 3, lane)

    def write(self, values: NDArray[Any], grid: Grid, plane: int) -> None:
        target = grid.view(grid.plane(plane))
        precision = np.result_type(values.dtype, target.dtype)
        if not 1e-30 < self.radius < 1e30:
            precision = np.dtype(np.float64)
        source = self._as_grid(values)
        for part in blocks(source):
            # From the least value, which the type holds exactly: a large offset then costs no precision.
            block = np.subtract(source[part], self.extremes[0], dtype=precision)
            block /= precision.type(self.radius)
            np.subtract(block, 1, out=target[part], casting="same_kind")

    def read(self, grid: Grid, plane: NDArray[Any]) -> NDArray[np.floating]:
        result = np.empty(self.image.shape, np.result_type(self.image.dtype, plane.dtype))
        target = self._as_grid(result)
        np.multiply(grid.view(plane), result.dtype.type(self.radius), out=target)
        result += result.dtype.type(self.extremes[0] + self.radius)
        return np.clip(result, *self.extremes, out=result)

    def read_dual(self, grid: Grid) -> NDArray[Any]:
        dual = np.zeros((len(self.weights), *self.image.shape), grid.state.dtype)
        slab, row, lane = self._order
        for index, axis in enumerate((slab, lane, row)[: grid.axes]):
            if axis >= (missing := 4 - self.image.ndim):
                self._as_grid(dual[axis - missing])[:] = grid.view(grid.plane(Y_SLAB + index))
        return dual

    def grid(self, dtype: DTypeLike) -> Grid:
        slabs, rows, channels, width = self._as_grid(self.image).shape
        grid = Grid(
            (slabs, rows, channels, width),
            dtype,
            uniform=self.edge_weights is None,
            isotropic=self.isotropic,
            l1=self.l1,
        )
        self.write(self.image, grid, F)
        slab, row, lane = self._order
        # An image has no third axis; the grid's slabs or rows stand in for it, and have no edges.
        missing = 4 - self.image.ndim
        for target, axis, position in zip(grid.weight_view(), (slab, lane, row), (0, 2, 1), strict=False):
            if axis < missing or (slabs, rows, width)[position] == 1:
                continue
            weight = np.float64(self.weights[axis - missing] / (1 if self.l1 else self.radius))
            if self.edge_weights is None:
                target[:] = weight
            else:
                source = self._as_grid(self.edge_weights[axis - missing][..., None])[:, :, 0]
                inner = tuple(slice(-1 if other == position else None) for other in range(3))
                np.multiply(source[inner], weight, out=target[inner], casting="same_kind")
        grid.weight_view()[1, ..., -1] = 0
        grid.weights[grid.weights < _NEGLIGIBLE_WEIGHT] = 0
        return grid
