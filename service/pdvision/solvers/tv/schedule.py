"""Which method a TV problem gets, with its step sizes, its coarse-to-fine start and the times to check its gap.

The constants were tuned on BSDS training photos.
"""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.tv.backend import Grid
from pdvision.solvers.tv.problem import Problem

COARSEST_SIDE = 64
_LEAST_ROUGHNESS = 1e-3
_L1_REACH_PER_WEIGHT = 4
_LONGEST_REACH = 20  # Wider details shorten the primal step no further.
_L1_STEP_PER_ROUGHNESS = 4
_ROF_INVERSE_STEP_PER_REACH, _ROF_INVERSE_STEP_PER_ITERATION = 1.8, 0.35
_HIGHEST_ROF_STEP_FLOOR = 0.3

# The method of lines takes about as many rounds at any weight.
_COARSE_ROUNDS = 8
_ROUNDS_AT_WEIGHT_1, _ROUNDS_EXPONENT = 16, 0.1
_ROUNDS_WERE_TUNED_AT = 2e-3  # the tolerance, in the grid's units
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 30
_RELAXATIONS_PER_ROUND = 3  # A grid that is too small for lines relaxes.

# The other methods take the more iterations the further smoothing reaches.
_COARSE_ITERATIONS_PER_REACH, _MOST_COARSE_ITERATIONS = 20, 200
_COARSER_GRID_EFFORT = 1.5  # A grid gets this many times the iterations of the next finer one.
_FIRST_CHECK = 24
# A coarse start pays from this reach on, and so does the method of lines.
_LEAST_REACH_FOR_DUAL_METHODS, _LEAST_REACH_FOR_PRIMAL_DUAL = 1.3, 1


class Method(Enum):
    """The first two solve only anisotropic ROF on the CPU, and keep the dual alone."""

    LINES = auto()
    RELAXATION = auto()
    PRIMAL_DUAL = auto()


@dataclass(frozen=True)
class Schedule:
    """The way to solve one grid. `weight` is its mean weight, and `roughness` its mean step between neighbours."""

    weight: float
    roughness: float
    l1: bool
    method: Method

    @classmethod
    def of(cls, problem: Problem, grid: Grid, has_start: bool = False) -> "Schedule":
        """Return the schedule that suits the problem on that grid."""
        weight, roughness = grid.statistics()
        schedule = cls(weight, max(roughness, _LEAST_ROUGHNESS), problem.l1, Method.PRIMAL_DUAL)
        if not grid.serial or problem.l1 or problem.isotropic or has_start:
            return schedule
        if grid.suits_lines and schedule.reach > _LEAST_REACH_FOR_DUAL_METHODS:
            return replace(schedule, method=Method.LINES)
        return replace(schedule, method=Method.RELAXATION)

    @property
    def reach(self) -> float:
        """About how many pixels wide the details are that smoothing removes."""
        if self.l1:
            return _L1_REACH_PER_WEIGHT * self.weight
        return math.sqrt(self.weight / self.roughness)

    @property
    def coarse_iterations(self) -> float:
        """How many `start` should take."""
        if self.method is Method.LINES:
            return _COARSE_ROUNDS
        return min(_COARSE_ITERATIONS_PER_REACH * self.reach, _MOST_COARSE_ITERATIONS)

    def iterations_to_first_check(self, tolerance: float) -> int:
        """Return how many iterations may prove a tolerance in the grid's units."""
        if self.method is not Method.LINES:
            return _FIRST_CHECK
        rounds = _ROUNDS_AT_WEIGHT_1 * self.weight**_ROUNDS_EXPONENT
        rounds *= math.sqrt(_ROUNDS_WERE_TUNED_AT / tolerance) if tolerance else _MOST_ROUNDS
        return round(min(max(rounds, _FEWEST_ROUNDS), _MOST_ROUNDS))

    def start(self, grid: Grid, iterations: float, progress: Progress) -> None:
        """Start the grid from so many iterations at half the size, if smoothing reaches that far."""
        is_primal_dual = self.method is Method.PRIMAL_DUAL
        least_reach = _LEAST_REACH_FOR_PRIMAL_DUAL if is_primal_dual else _LEAST_REACH_FOR_DUAL_METHODS
        if self.reach <= least_reach or grid.longest_side < COARSEST_SIDE:
            grid.start_at_image()
            return
        half = grid.coarser()
        half_schedule = replace(self, weight=self.weight / 2)
        if self.method is Method.LINES and not half.suits_lines:
            half_schedule = replace(half_schedule, method=Method.RELAXATION)
            iterations *= _RELAXATIONS_PER_ROUND
        effort = 1 if half_schedule.method is Method.LINES else _COARSER_GRID_EFFORT
        half_schedule.start(half, iterations * effort, progress)
        for first in range(0, int(iterations), half.most_iterations_at_once):
            progress(0)
            half_schedule.advance(half, first, min(half.most_iterations_at_once, int(iterations) - first))
        grid.start_from(half, primal=is_primal_dual)

    def advance(self, grid: Grid, first: int, count: int) -> None:
        """Take `count` iterations, which follow on `first` earlier ones."""
        if self.method is Method.LINES:
            grid.solve_lines(first, count)
        elif self.method is Method.RELAXATION:
            grid.relax(first, count)
        else:
            grid.iterate(self.steps(grid, first, count))

    def steps(self, grid: Grid, first: int, count: int) -> NDArray[np.float64]:
        """Return sigma, the primal step and theta for each iteration, with sigma · tau · |gradient|² ≤ 1.

        The wider the details, the smaller tau. For ROF it then falls as 1/n, the accelerated scheme, to a floor set by
        the grid's size: constant steps converge linearly, which makes tight tolerances reachable.
        """
        reach = min(self.reach, _LONGEST_REACH)
        if self.l1:
            taus = np.full(count + 1, _L1_STEP_PER_ROUGHNESS * self.roughness / max(reach, 1))
        else:
            numbers = np.arange(first, first + count + 1)
            taus = 1 / (_ROF_INVERSE_STEP_PER_REACH * max(reach, 0.5) + _ROF_INVERSE_STEP_PER_ITERATION * numbers)
            taus = np.maximum(taus, min(2 / grid.longest_side, _HIGHEST_ROF_STEP_FLOOR))
        tau, next_tau = taus[:-1], taus[1:]
        sigma = 1 / (4 * grid.axes * tau)
        primal_step = tau if self.l1 else tau / (1 + tau)
        return np.stack([sigma, primal_step, next_tau / tau], axis=1)
