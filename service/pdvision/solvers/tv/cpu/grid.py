"""One TV problem and its iterate, laid out for the kernels, as `backend.py` asks."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.solvers.simd import LANES, aligned_zeros, whole_vectors
from pdvision.solvers.tv.cpu import relaxation, sweeps, transfer
from pdvision.solvers.tv.cpu.plateaus import flatten
from pdvision.threads import THREADS, run_parts

_VALUES_PER_THREAD, _UPDATES_PER_THREAD = 24_000, 1_400_000  # Below these, waking a thread costs more than it saves.
_STEPS_IN_A_PASS = 4  # A pass over memory takes as long as this many steps within the cache.
_WAVEFRONT_BYTES = 800_000


class CpuGrid:
    """Values are indexed (slab, row, channel, lane). An image's rows are the slabs, of one row each.

    Lines are padded with zeros to whole vectors. Zero weights cut the padding off from the image.
    """

    updates_per_chunk = 500_000_000
    serial = True

    def __init__(
        self, shape: tuple[int, int, int, int], dtype: DTypeLike, *, uniform: bool, isotropic: bool, l1: bool
    ) -> None:
        self.shape, self.uniform = shape, uniform
        slabs, rows, channels, width = shape
        self.axes = 3 if rows > 1 else 2
        padded = whole_vectors(width)
        # The spare vectors absorb reads past a line, and keep the planes in different cache sets.
        plane = -(-slabs * rows * channels * padded // 1024) * 1024 + 11 * LANES
        weight_plane = padded if uniform else slabs * rows * padded
        self.layout = sweeps.Layout(
            slabs, rows, channels, padded, plane, weight_plane, 0 if uniform else padded, isotropic, l1
        )
        self.state = aligned_zeros((sweeps.Y_SLAB + self.axes) * plane, dtype)
        self.weights = aligned_zeros(self.axes * weight_plane, dtype)
        self.size = slabs * rows * channels * width
        self.dtype, self.longest_side, self.relaxed = self.state.dtype, max(shape), False

    def plane(self, index: int) -> NDArray[Any]:
        return self.state[index * self.layout.plane : (index + 1) * self.layout.plane]

    def view(self, plane: NDArray[Any]) -> NDArray[Any]:
        """A flat plane without its padding."""
        slabs, rows, channels, padded = self.layout[:4]
        return plane[: slabs * rows * channels * padded].reshape(slabs, rows, channels, padded)[..., : self.shape[3]]

    def weight_view(self) -> NDArray[Any]:
        """(axis, slab, row, lane), the axes in the order of the dual planes."""
        lines = (1, 1) if self.uniform else self.shape[:2]
        return self.weights.reshape(self.axes, *lines, -1)[..., : self.shape[3]]

    def statistics(self) -> tuple[float, float]:
        f, weights = self.view(self.plane(sweeps.F)), self.weight_view()
        sample = f[:: max(1, len(f) // 16)]
        roughness = np.abs(sample[..., 1:] - sample[..., :-1]).mean() if f.shape[3] > 1 else 0
        return float(weights[:, :: max(1, weights.shape[1] // 16)].mean(dtype=np.float64)), float(roughness)

    def start_at_image(self) -> None:
        self.plane(sweeps.X)[:] = self.plane(sweeps.X_BAR)[:] = self.plane(sweeps.F)

    def coarser(self) -> CpuGrid:
        slabs, rows, channels, width = self.shape
        shape = ((slabs + 1) // 2, (rows + 1) // 2, channels, (width + 1) // 2)
        half = CpuGrid(
            shape, self.state.dtype, uniform=self.uniform, isotropic=self.layout.isotropic, l1=self.layout.l1
        )
        transfer.restrict_image(self.state, self.layout, width, half.state, half.layout)
        if self.uniform:
            half.weight_view()[:] = self.weight_view()[: half.axes, ..., :1] / 2
            half.weight_view()[1, ..., -1] = 0
        else:
            transfer.restrict_weights(self.weights, self.layout, width, half.weights, half.layout)
        return half

    def start_from(self, half: CpuGrid, primal: bool) -> None:
        width = self.shape[3] if primal else 0
        self._in_bands(transfer.prolong, half.state, half.layout, self.state, self.weights, self.layout, width)

    def _cuts(self, steps: int) -> list[int]:
        """Where the threads' bands of slabs begin and end."""
        slabs, worthwhile = (
            self.shape[0],
            min(self.size // _VALUES_PER_THREAD, self.size * steps // _UPDATES_PER_THREAD),
        )
        parts = max(1, min(THREADS, worthwhile, slabs // 4))
        return [slabs * part // parts for part in range(parts + 1)]

    def _in_bands(self, work: Any, *arguments: Any, after: tuple[Any, ...] = (), steps: int = _STEPS_IN_A_PASS) -> None:
        cuts = self._cuts(steps)
        run_parts(lambda part: work(*arguments, cuts[part], cuts[part + 1], *after), len(cuts) - 1)

    def iterate(self, steps: NDArray[np.float64]) -> None:
        if self.relaxed:  # Relaxation keeps no x_bar.
            self.plane(sweeps.X_BAR)[:], self.relaxed = self.plane(sweeps.X), False
        self._in_wavefronts(sweeps.iterate, steps)

    def relax(self, first: int, count: int) -> None:
        """`count` iterations that follow on `first`. They end calmly, so few long calls do more than many short."""
        phases = np.zeros((2 * count, LANES), self.state.dtype)
        relaxation.schedule(phases, 2 * first, max(self.shape))
        self._in_bands(relaxation.follow_dual, self.state, self.layout)
        self._in_wavefronts(relaxation.relax, phases)
        self.relaxed = True

    def _in_wavefronts(self, work: Any, steps: NDArray[Any]) -> None:
        """The result does not depend on the number of threads."""
        cuts, problem = self._cuts(len(steps)), (self.state, self.weights, self.layout)
        depth = min(max(_WAVEFRONT_BYTES * self.layout.slabs // self.state.nbytes, 6), 40)
        if len(cuts) > 2:
            depth = min(depth, cuts[1] // 2)
        rounds = -(-len(steps) // depth)
        for index in range(rounds):
            chunk = steps[len(steps) * index // rounds : len(steps) * (index + 1) // rounds]
            if len(cuts) == 2:
                work(*problem, chunk, 0, cuts[1], 0)
                continue

            def wedges(part: int, chunk: NDArray[Any] = chunk) -> None:
                for cut in (cuts[part],) if part else (0, cuts[-1]):
                    work(*problem, chunk, cut, cut, 1)

            self._in_bands(work, *problem, chunk, after=(-1,), steps=len(steps))
            run_parts(wedges, len(cuts) - 1)

    def measure(self, primal: NDArray[Any] | None = None) -> tuple[float, float, float]:
        sums, primal = np.empty((self.layout.slabs, 3)), self.plane(sweeps.X) if primal is None else primal
        self._in_bands(sweeps.measure, self.state, self.weights, self.layout, primal, after=(sums,))
        energy, dual, flux = sums.sum(0).tolist()
        return energy, dual, flux

    def flatten(self) -> NDArray[Any]:
        return flatten(self.state, self.weights, self.layout, self.shape[3])
