"""Which iteration a TV problem gets, with which step sizes, and its coarse-to-fine start."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.tv.backend import Grid
from pdvision.solvers.tv.problem import Problem

COARSEST_SIDE = 64


def chunk(grid: Grid) -> int:
    """The most iterations between two calls of `progress`."""
    return max(grid.updates_per_chunk // grid.size, 6)


class Schedule(NamedTuple):
    """`weight` is the mean weight, and `roughness` the mean step between neighbours."""

    weight: float
    roughness: float
    l1: bool
    relaxes: bool

    @classmethod
    def of(cls, problem: Problem, grid: Grid, has_start: bool = False) -> "Schedule":
        weight, roughness = grid.statistics()
        # Relaxation keeps the dual alone, so it could not go on from an image.
        relaxes = grid.serial and not (problem.l1 or problem.isotropic or has_start)
        return cls(weight, max(roughness, 1e-3), problem.l1, relaxes)

    @property
    def reach(self) -> float:
        """About how many pixels wide the details are that smoothing removes."""
        return 4 * self.weight if self.l1 else math.sqrt(self.weight / self.roughness)

    def start(self, grid: Grid, iterations: float, progress: Progress) -> None:
        """From the solution of the same problem at half the size, if smoothing reaches that far."""
        if self.reach <= (1.3 if self.relaxes else 1) or grid.longest_side < COARSEST_SIDE:
            return grid.start_at_image()
        half, halved = grid.coarser(), self._replace(weight=self.weight / 2)
        halved.start(half, iterations * 1.5, progress)
        for first in range(0, int(iterations), chunk(half)):
            progress(0)
            halved.advance(half, first, min(chunk(half), int(iterations) - first))
        grid.start_from(half, primal=not self.relaxes)

    def advance(self, grid: Grid, first: int, count: int) -> None:
        if self.relaxes:
            grid.relax(first, count)
        else:
            grid.iterate(self.steps(grid, first, count))

    def steps(self, grid: Grid, first: int, count: int) -> NDArray[np.float64]:
        """(sigma, primal step, theta) for each iteration, with sigma * tau * |gradient|² <= 1.

        The wider the details, the smaller tau. For ROF it then falls as 1/n, the accelerated scheme,
        to a floor set by the grid's size: constant steps converge linearly, which makes tight
        tolerances reachable. The factors were tuned on BSDS training photos.
        """
        if self.l1:
            tau = np.full(count + 1, 4 * self.roughness / min(max(self.reach, 1), 20))
        else:
            tau = 1 / (1.8 * min(max(self.reach, 0.5), 20) + 0.35 * np.arange(first, first + count + 1))
            tau = np.maximum(tau, min(2 / grid.longest_side, 0.3))
        steps = np.empty((count, 3))
        now = tau[:-1]
        steps[:, 0], steps[:, 2] = 1 / (4 * grid.axes * now), tau[1:] / now
        steps[:, 1] = now if self.l1 else now / (1 + now)
        return steps
