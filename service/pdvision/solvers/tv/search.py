"""Advances a problem's finest grid, and checks its gap from time to time, until that proves the tolerance."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pdvision.progress import Progress
from pdvision.solvers.tv.backend import FinestGrid
from pdvision.solvers.tv.certificate import Certificate
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.schedule import Method, Schedule

# Relaxation starts fastest, but the other methods end faster. Only the primal-dual iteration is sure to converge.
_MOST_RELAXATIONS_BEFORE_LINES = 72
_MOST_RELAXATIONS = 140
_MOST_ROUNDS_OF_LINES = 1000

# Under the method of lines the gap falls about as the inverse cube of the rounds, so the check is timed to pass.
_GAP_EXPONENT = 3
_ROUNDS_TO_SPARE = 1.1
_LEAST_GROWTH, _MOST_GROWTH = 1.3, 2.5  # of the rounds, from check to check
_ROUNDS_IN_A_FLATTENING = 14  # what it costs

# The other methods are checked at fixed times.
_LEAST_BETWEEN_CHECKS = 24
_CHECK_GROWTH = 0.2
_FIRST_PRIMAL_DUAL_FLATTENING = 100
_LEAST_BETWEEN_FLATTENINGS = 40
_DUAL_HAS_ARRIVED = 1.5  # Once as many iterations again would raise it by less than this many wanted gaps.

# A step between neighbours is surely a ripple below so many wanted gaps of one value, and below the largest.
_RIPPLE_IN_GAPS, _LARGEST_RIPPLE = 100, 2e-4
_FLOAT32_RIPPLE = 2e-7  # The gap that rounding leaves at each value, for each unit of weight.
_HEAVIEST_RIPPLES = 100  # At higher weights, flattening removes them.


class Search:
    """One run of the solver. `best` is the flattened iterate where that is better, and `proof` its certificate."""

    def __init__(self, problem: Problem, tolerance: float | None, grid: FinestGrid, schedule: Schedule) -> None:
        self._problem = problem
        self._tolerance = tolerance
        self._schedule = schedule
        self.grid = grid
        self.done = 0
        self.best: Any = None
        self.proof: Certificate
        self._earlier_dual = -math.inf
        self._next_flattening = _FIRST_PRIMAL_DUAL_FLATTENING if schedule.method is Method.PRIMAL_DUAL else 0

    def run(self, first_count: int, limit: int, progress: Progress) -> None:
        """Take `first_count` iterations, and then as many as the tolerance needs, up to `limit` in all."""
        count = first_count
        while True:
            count = min(count, self.grid.most_iterations_at_once, limit - self.done)
            self._schedule.advance(self.grid, self.done, count)
            self.done += count
            self._check(count)
            may_widen = self._tolerance != 0 and self.grid.dtype == np.float32
            if self.done == limit or (self.proof.excess <= 1 and (self.proof.is_resolved or not may_widen)):
                return
            progress(min(max(self.done / limit, 1 / math.sqrt(max(self.proof.excess, 1))), 1.0))
            count = self._iterations_to_next_check()
            self.best = None
            if may_widen and self._is_hidden_by_rounding():
                self.grid = self.grid.in_float64()
            self._schedule = replace(self._schedule, method=self._method_to_go_on())

    def _method_to_go_on(self) -> Method:
        method = self._schedule.method
        if method is Method.LINES and self.done >= _MOST_ROUNDS_OF_LINES:
            return Method.PRIMAL_DUAL
        if method is not Method.RELAXATION:
            return method
        if self.grid.suits_lines and self.done >= _MOST_RELAXATIONS_BEFORE_LINES:
            return Method.LINES
        if not self.grid.suits_lines and (self.done >= _MOST_RELAXATIONS or self.grid.dtype != np.float32):
            return Method.PRIMAL_DUAL
        return method

    def _check(self, count: int) -> None:
        """Measure the iterate of the last `count` iterations, and its flattened form if that may pay."""
        self.proof = Certificate.of(self._problem, self._tolerance, self.grid)
        dual_rise = (self.proof.dual - self._earlier_dual) * self.done / count
        self._earlier_dual = self.proof.dual
        if not self.grid.serial or self.proof.excess <= 1:
            return
        if self._schedule.method is Method.LINES:
            if self.proof.wanted_gap > 0 and self._rounds_to_proof() > _ROUNDS_IN_A_FLATTENING:
                self._flatten()
        elif self.done >= self._next_flattening and dual_rise < _DUAL_HAS_ARRIVED * self.proof.wanted_gap:
            self._flatten()
            if self.best is None:
                self._next_flattening = 2 * self.done
            else:
                self._next_flattening = self.done + max(self.done // 4, _LEAST_BETWEEN_FLATTENINGS)

    def _flatten(self) -> None:
        ripple = min(_RIPPLE_IN_GAPS * self.proof.wanted_gap / self.grid.size, _LARGEST_RIPPLE)
        flat = self.grid.flatten(ripple)
        energy = self.grid.measure(flat)[0]
        if energy < self.proof.energy:
            self.best = flat
            self.proof = replace(self.proof, energy=energy)

    def _rounds_to_proof(self) -> float:
        return self.done * (_ROUNDS_TO_SPARE * self.proof.excess ** (1 / _GAP_EXPONENT) - 1)

    def _iterations_to_next_check(self) -> int:
        if self._schedule.method is not Method.LINES:
            return max(int(self.done * _CHECK_GROWTH), _LEAST_BETWEEN_CHECKS)
        fewest, most = self.done * (_LEAST_GROWTH - 1), self.done * (_MOST_GROWTH - 1)
        return math.ceil(min(max(self._rounds_to_proof(), fewest), most))

    def _is_hidden_by_rounding(self) -> bool:
        """Return whether float32's rounding stands between the gap and the tolerance."""
        floor = 4 * self.proof.rounding
        if not self._problem.l1:
            floor += _FLOAT32_RIPPLE * self.grid.size * (1 + min(self._schedule.weight, _HEAVIEST_RIPPLES))
        return self.proof.gap < floor or not self.proof.is_resolved
