"""Solves Poisson's equation on the pixels of a hole, in time that follows their number."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from pdvision.progress import Progress
from pdvision.solvers.patches.window import Floats, Window, bounding_box
from pdvision.solvers.restoration.conjugate_gradients import conjugate_gradients

_LEAST_PULL = 1e-6  # It keeps the system definite where a part of the hole borders on nothing known.
_DIRECT_BELOW = 5000  # pixels
_STEPS = 10  # of conjugate gradients
_DAMPING = 0.8  # of Jacobi's iteration
_OVERCORRECTION = 1.8  # Blocks of equal values bend too little, so a coarse correction comes out too small.


class HoleGraph:
    """A hole's pixels and their four neighbours, as places in the flattened window. The window must be framed."""

    def __init__(self, window: Window) -> None:
        hole = window.hole
        self.pixels = np.flatnonzero(hole)
        self.steps = (-hole.shape[1], -1, 1, hole.shape[1])
        inside = hole[bounding_box(hole, 1)]
        self._rows, self._columns = np.nonzero(inside)
        numbers = np.full(inside.shape, -1, np.int32)
        numbers[inside] = np.arange(len(self.pixels))
        sides = (numbers[:-2, 1:-1], numbers[1:-1, :-2], numbers[1:-1, 2:], numbers[2:, 1:-1])
        # (steps, pixels): each neighbour's number in the hole or -1, and whether it is known.
        self.neighbours = np.array([side[inside[1:-1, 1:-1]] for side in sides])
        self.on_rim = np.array([window.known.ravel()[self.pixels + step] for step in self.steps])

    def solve(self, right_side: Floats, progress: Progress, pull: float = _LEAST_PULL) -> Floats:
        """Return the (pixels, channels) values whose differences to their neighbours add up to `right_side`.

        Known pixels count as 0. A `pull` towards 0 makes the values fade within 1 / √pull pixels.
        """
        count = len(self.pixels)
        is_inner = self.neighbours.T >= 0
        starts = np.concatenate([[0], is_inner.sum(1).cumsum()]).astype(np.int32)
        links = sparse.csr_array((np.ones(starts[-1], np.float32), self.neighbours.T[is_inner], starts), (count, count))
        degrees = (is_inner.sum(1) + self.on_rim.sum(0) + pull).astype(np.float32)
        laplacian = (sparse.diags_array(degrees) - links).tocsr()
        return _Multigrid(laplacian, self._rows, self._columns).solve(right_side, progress)


class _Multigrid:
    """Inverts a Laplacian on scattered pixels: a small one exactly, and a large one roughly, by blocks of 2 × 2."""

    def __init__(self, matrix: sparse.csr_array, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> None:
        self._matrix = matrix
        self._coarser: _Multigrid | None = None
        if len(rows) < _DIRECT_BELOW:
            self._factors = splu(matrix.astype(float).tocsc(), "MMD_AT_PLUS_A", options={"SymmetricMode": True})
            return
        is_block = np.zeros((rows.max() // 2 + 1, columns.max() // 2 + 1), bool)
        is_block[rows // 2, columns // 2] = True
        blocks = (is_block.cumsum().reshape(is_block.shape) - 1)[rows // 2, columns // 2]
        self._spread = sparse.csr_array((np.ones(len(rows), np.float32), blocks, np.arange(len(rows) + 1)))
        self._step = _DAMPING / matrix.diagonal()[:, None]
        self._coarser = _Multigrid((self._spread.T @ matrix @ self._spread).tocsr(), *np.nonzero(is_block))

    def solve(self, right_side: Floats, progress: Progress) -> Floats:
        """Return the solution for (pixels, channels) right-hand sides."""
        if self._coarser is None:
            return self._cycle(right_side)

        def apply(values: Floats) -> Floats:
            progress(0)
            return self._matrix @ values

        return conjugate_gradients(apply, np.zeros_like(right_side), right_side, _STEPS, self._cycle)

    def _cycle(self, right_side: Floats) -> Floats:
        if self._coarser is None:
            return self._factors.solve(right_side.astype(float)).astype(np.float32, order="C")
        values = self._step * right_side
        coarse = self._coarser._cycle(self._spread.T @ (right_side - self._matrix @ values))
        values += self._spread @ (_OVERCORRECTION * coarse)
        values += self._step * (right_side - self._matrix @ values)
        return values
