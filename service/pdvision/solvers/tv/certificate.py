"""What the duality gap of a grid proves, with allowance for rounding."""

import math
from dataclasses import dataclass

from pdvision.solvers.tv.backend import FinestGrid
from pdvision.solvers.tv.problem import RESOLUTION_IN_ROUNDINGS, Problem

DEFAULT_TOLERANCE = 1e-3  # Of the image's range for ROF, and of the energy for TV-l1.
_GRID_RANGE = 2
_LOOSEST_TOLERANCE = 1e9  # In the grid's units. The square of a looser one could overflow.
_ROUNDING_OF_SUMS = 1e-14


@dataclass(frozen=True)
class Certificate:
    """An iterate's energy and a lower bound, in the grid's units. The bounds hold for the data as given.

    `tolerance` is the caller's: for ROF an RMS distance in the image's values, and for TV-l1 a share of the energy.
    """

    problem: Problem
    tolerance: float | None
    energy: float
    dual: float
    rounding: float  # How far it may have raised `dual`.
    resolution: float  # How far the grid's image may lie from the given one.
    size: int

    @classmethod
    def of(cls, problem: Problem, tolerance: float | None, grid: FinestGrid) -> "Certificate":
        """Measure the grid's iterate."""
        energy, dual, flux = grid.measure()
        resolution = problem.resolution(grid.dtype)
        # A dual that is too long by a few roundings is feasible once shrunk, and by concavity loses no more than that
        # share of its value. A rounding of f changes the value by its product with div y.
        one_rounding = max(resolution / RESOLUTION_IN_ROUNDINGS, _ROUNDING_OF_SUMS)
        rounding = one_rounding * (8 * abs(dual) + 4 * flux)
        return cls(problem, tolerance, energy, dual, rounding, resolution, grid.size)

    @property
    def lower_bound(self) -> float:
        return min(max(self.dual - self.rounding, 0.0), self.energy)

    @property
    def gap(self) -> float:
        return self.energy - self.lower_bound

    @property
    def distance(self) -> float:
        """ROF's RMS distance to the minimiser, which moves no further than the image does."""
        return math.sqrt(2 * self.gap / self.size) + self.resolution

    def _allowed_and_unresolved(self) -> tuple[float, float]:
        """Return the error that the tolerance allows, and how much of it the grid's resolution takes."""
        if self.problem.l1:
            share = DEFAULT_TOLERANCE if self.tolerance is None else self.tolerance
            return share * self.energy, self.size * self.resolution
        return allowed_distance(self.problem, self.tolerance), self.resolution

    @property
    def is_resolved(self) -> bool:
        """Whether the grid's resolution leaves room to prove the tolerance."""
        allowed, unresolved = self._allowed_and_unresolved()
        return unresolved <= allowed / 2

    @property
    def wanted_gap(self) -> float:
        """The gap that proves the tolerance, if that `is_resolved`."""
        allowed, unresolved = self._allowed_and_unresolved()
        rest = max(allowed - unresolved, allowed / 2)
        return rest if self.problem.l1 else self.size * rest**2 / 2

    @property
    def excess(self) -> float:
        """The gap over the wanted one."""
        if self.wanted_gap == 0:
            return math.inf if self.gap else 0.0
        return self.gap / self.wanted_gap


def allowed_distance(problem: Problem, tolerance: float | None) -> float:
    """Return ROF's tolerance in the grid's units."""
    if tolerance is None:
        return _GRID_RANGE * DEFAULT_TOLERANCE
    return min(tolerance / problem.radius, _LOOSEST_TOLERANCE)


def default_tolerance(problem: Problem) -> float:
    """Return ROF's default tolerance, in the image's values."""
    return allowed_distance(problem, None) * problem.radius
