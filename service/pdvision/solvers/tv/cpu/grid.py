"""One TV problem and its iterate on the CPU: the `Grid` of `backend.py`, in the arrays of `layout.py`."""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress
from pdvision.solvers.simd import aligned_zeros, whole_vectors
from pdvision.solvers.tv.cpu import lines, plateaus, relaxation, sweeps, transfer
from pdvision.solvers.tv.cpu.layout import ALONG_LANES, X_BAR, Y_SLAB, F, Layout, X, plane_stride
from pdvision.solvers.wavefronts import Wavefronts

_SLABS_SAMPLED = 16


class CpuGrid:
    """A grid of the shape (slabs, rows, channels, width). In a `uniform` one all rows have the same weights."""

    most_iterations_at_once = sys.maxsize  # Its own methods call `progress`.
    serial = True

    def __init__(
        self,
        shape: tuple[int, int, int, int],
        dtype: DTypeLike,
        progress: Progress,
        *,
        uniform: bool,
        isotropic: bool,
        l1: bool,
    ) -> None:
        slabs, rows, channels, width = shape
        self.shape = shape
        self.width = width
        self.uniform = uniform
        self.axes = 3 if rows > 1 else 2
        self.size = slabs * rows * channels * width
        self.longest_side = max(shape)
        self.dtype = np.dtype(dtype)
        self.progress = progress
        self.follows_dual = False  # Whether x follows from the dual, as under the methods that keep no x_bar.

        padded = whole_vectors(width)
        self.suits_lines = rows == 1 and min(slabs, width) >= lines.SHORTEST_SIDE
        stored_slabs = whole_vectors(slabs) if self.suits_lines else slabs
        plane = plane_stride(stored_slabs * rows * channels * padded)
        weight_line = 0 if uniform else padded
        weight_plane = padded if uniform else slabs * rows * padded
        self.layout = Layout(slabs, rows, channels, padded, plane, weight_plane, weight_line, isotropic, l1)
        self.state = aligned_zeros((Y_SLAB + self.axes) * plane, dtype)
        self.weights = aligned_zeros(self.axes * weight_plane, dtype)
        self._wavefronts = Wavefronts(slabs, self.size, self.state.nbytes, progress)

    def plane(self, index: int) -> NDArray[Any]:
        """Return one flat plane of the state."""
        return self.state[index * self.layout.plane : (index + 1) * self.layout.plane]

    def view(self, plane: NDArray[Any]) -> NDArray[Any]:
        """Return a flat plane in the grid's shape, without its padding."""
        slabs, rows, channels, padded = self.layout[:4]
        return plane[: slabs * rows * channels * padded].reshape(slabs, rows, channels, padded)[..., : self.width]

    def weight_view(self) -> NDArray[Any]:
        """Return the weights as (axis, slab, row, lane). A uniform grid has them for one slab and one row."""
        slabs, rows = (1, 1) if self.uniform else self.shape[:2]
        return self.weights.reshape(self.axes, slabs, rows, -1)[..., : self.width]

    def statistics(self) -> tuple[float, float]:
        stride = max(self.layout.slabs // _SLABS_SAMPLED, 1)
        weight = float(self.weight_view()[:, ::stride].mean(dtype=np.float64))
        if self.width == 1:
            return weight, 0.0
        sample = self.view(self.plane(F))[::stride]
        return weight, float(np.abs(sample[..., 1:] - sample[..., :-1]).mean())

    def start_at_image(self) -> None:
        self.plane(X)[:] = self.plane(F)
        self.plane(X_BAR)[:] = self.plane(F)

    def coarser(self) -> CpuGrid:
        slabs, rows, channels, width = self.shape
        shape = ((slabs + 1) // 2, (rows + 1) // 2, channels, (width + 1) // 2)
        layout = self.layout
        half = CpuGrid(shape, self.dtype, self.progress, uniform=self.uniform, isotropic=layout.isotropic, l1=layout.l1)
        self.progress(0)
        transfer.restrict_image(self.state, layout, width, half.state, half.layout)
        if self.uniform:
            half.weight_view()[:] = self.weight_view()[: half.axes, ..., :1] / 2
            half.weight_view()[ALONG_LANES, ..., -1] = 0
        else:
            self.progress(0)
            transfer.restrict_weights(self.weights, layout, width, half.weights, half.layout)
        return half

    def start_from(self, half: CpuGrid, primal: bool) -> None:
        grids = (half.state, half.layout, self.state, self.weights, self.layout)
        self._wavefronts.in_bands(partial(transfer.prolong, *grids, self.width if primal else 0))

    def iterate(self, steps: NDArray[np.float64]) -> None:
        if self.follows_dual:
            self.plane(X_BAR)[:] = self.plane(X)
            self.follows_dual = False
        self._wavefronts.run(partial(sweeps.iterate, self.state, self.weights, self.layout), steps)

    def relax(self, first: int, count: int) -> None:
        relaxation.relax(self.state, self.weights, self.layout, self.width, first, count, self.progress)
        self.follows_dual = True

    def solve_lines(self, first: int, count: int) -> None:
        weights = self.weight_view()[:, :, 0]
        lines.solve_lines(self.state, weights, self.layout, self.width, first, count, self.progress)
        self.follows_dual = True

    def measure(self, primal: NDArray[Any] | None = None) -> tuple[float, float, float]:
        if primal is None:
            primal = self.plane(X)
        sums_of_slabs = np.empty((self.layout.slabs, 3))
        self._wavefronts.in_bands(partial(sweeps.measure, self.state, self.weights, self.layout, primal, sums_of_slabs))
        energy, dual, flux = sums_of_slabs.sum(0).tolist()
        return energy, dual, flux

    def flatten(self, ripple: float) -> NDArray[Any]:
        return plateaus.flatten(self.state, self.weights, self.layout, ripple, self.follows_dual, self.progress)
