"""Solves a TV problem coarse to fine, on any device, until the duality gap proves the tolerance."""

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import CPU, Device, Gpu
from pdvision.progress import Progress, silent
from pdvision.solvers.tv.backend import FinestGrid
from pdvision.solvers.tv.cpu.staging import StagedGrid
from pdvision.solvers.tv.cuda.grid import GpuGrid
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.schedule import COARSEST_SIDE, Schedule, chunk

DEFAULT_ITERATIONS = 20_000
_DEFAULT_TOLERANCE = 1e-3
_RELAXED_ITERATIONS = 140  # Relaxation starts four times as fast, but the primal-dual iteration ends faster.
# The weights of a pixel, in the grid's units: below these, float32 and then float64 would round their effect away.
_LEAST_FOR_FLOAT32, _LEAST_FOR_FLOAT64 = 1e-4, 1e-11
_MOST_WITHOUT_FLATTENING = 1e4  # Above it, the ripples of rounding outweigh any tolerance.


@dataclass(frozen=True)
class Solution:
    """`limit` says what stood in the way: the cap on iterations, or a range too wide for float64's digits."""

    image: NDArray[np.floating]
    energy: float
    lower_bound: float
    error_bound: float | None
    iterations: int
    converged: bool
    limit: Literal["iterations", "precision"] | None = None


class _Certificate(NamedTuple):
    """In the grid's units, where the image's range is 2. The bounds hold for the data as given."""

    energy: float
    dual: float
    rounding: float  # How far it may have raised `dual`.
    resolution: float  # How far the grid's image may lie from the given one.
    size: int

    @classmethod
    def of(cls, problem: Problem, grid: FinestGrid) -> "_Certificate":
        """A dual that is too long by a few roundings is feasible once shrunk, and by concavity loses no more than that
        share of its value. A rounding of f changes the value by its product with div y.
        """
        energy, dual, flux = grid.measure()
        resolution = problem.resolution(grid.dtype)
        rounding = max(resolution / 6, 1e-14) * (8 * abs(dual) + 4 * flux)  # The sums round too.
        return cls(energy, dual, rounding, resolution, grid.size)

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

    def wanted(self, problem: Problem, tolerance: float | None) -> tuple[float, bool]:
        """The gap that proves the tolerance, and whether the grid's resolution leaves room for a proof."""
        if problem.l1:
            allowed = (_DEFAULT_TOLERANCE if tolerance is None else tolerance) * self.energy
            blur = self.size * self.resolution
            return max(allowed - blur, allowed / 2), 2 * blur <= allowed
        allowed = 2 * _DEFAULT_TOLERANCE if tolerance is None else min(tolerance / problem.radius, 1e9)
        return self.size * max(allowed - self.resolution, allowed / 2) ** 2 / 2, 2 * self.resolution <= allowed


def _grid(problem: Problem, dtype: DTypeLike, device: Device) -> FinestGrid:
    if isinstance(device, Gpu) and suits_a_gpu(problem):
        return cast(FinestGrid, GpuGrid.of(problem, dtype, device))  # It is not `serial`, so it lacks those methods.
    return StagedGrid(problem, dtype)


def _scaled_flow(problem: Problem) -> float:
    return problem.largest_flow / (1 if problem.l1 else problem.radius) if problem.radius else 0


def default_tolerance(problem: Problem) -> float:
    """ROF's."""
    return 2 * _DEFAULT_TOLERANCE * problem.radius


def suits_a_gpu(problem: Problem) -> bool:
    """The rest need no iteration, or the CPU's flattening, or indices past 32 bits."""
    return _LEAST_FOR_FLOAT64 <= _scaled_flow(problem) <= _MOST_WITHOUT_FLATTENING and problem.image.size < 2**30


def gpu_memory(problem: Problem) -> int:
    """The most bytes that solving takes on a GPU, in float64 beside float32."""
    axes, edges = len(problem.weights), 0 if problem.edge_weights is None else problem.edge_weights.size
    return problem.image.size * (12 * (3 + axes) + 12) + 16 * edges


def _unchanged(problem: Problem, tolerance: float | None) -> Solution:
    """For weights of too little effect for a grid. The dual that follows the image's slopes gives the bound."""
    image = problem.image.astype(np.result_type(problem.image.dtype, np.float32))
    if not _scaled_flow(problem):
        return Solution(image, 0.0, 0.0, None if problem.l1 else 0.0, 0, True)
    energy, flow = problem.energy(image), problem.largest_flow
    if problem.l1:
        return Solution(image, energy, energy * (1 - 1e-12), None, 0, True)
    lower_bound = max(energy * (1 - 1e-12) - image.size * flow**2 / 2, 0)
    return Solution(image, energy, lower_bound, flow, 0, tolerance is None or flow <= tolerance, "precision")


def _remeasured(problem: Problem, found: Solution, tolerance: float) -> Solution:
    """For TV-l1 whose energy is lost in the grid's resolution. The image itself may then be the better answer."""
    candidates = found.image, problem.image.astype(found.image.dtype)
    energy, image = min(((problem.energy(x), x) for x in candidates), key=lambda pair: pair[0])
    lower_bound = min(found.lower_bound, energy)
    proven = energy - lower_bound <= tolerance * energy
    return Solution(image, energy, lower_bound, None, found.iterations, proven, None if proven else found.limit)


def solve(
    problem: Problem,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    start: NDArray[Any] | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Solution:
    """`tolerance` is the RMS distance to the minimiser or, for l1, the gap as a share of the energy.

    Iterations are counted on the full-size grid; a low cap shortens the coarse start too. They run in
    float32 until rounding stands between the gap and a positive tolerance, and then in float64.
    """
    if _scaled_flow(problem) < _LEAST_FOR_FLOAT64:
        return _unchanged(problem, tolerance)

    limit = max_iterations or DEFAULT_ITERATIONS
    grid = _grid(problem, np.float64 if _scaled_flow(problem) < _LEAST_FOR_FLOAT32 else np.float32, device)
    schedule = Schedule.of(problem, grid, start is not None)
    schedule.start(grid, min(20 * schedule.reach, 200, limit), progress)
    if start is not None:
        grid.set_primal(start)

    done, earlier, next_flattening = 0, -math.inf, 0 if schedule.relaxes else 100
    while True:
        if done >= _RELAXED_ITERATIONS or grid.dtype != np.float32:
            schedule = schedule._replace(relaxes=False)
        count = min(max(done // 5, 24), chunk(grid), limit - done)
        schedule.advance(grid, done, count)
        done += count

        best, proof = None, _Certificate.of(problem, grid)
        wanted, resolved = proof.wanted(problem, tolerance)
        # Once the dual has nearly arrived, the gap is ripples.
        arrived, earlier = (proof.dual - earlier) * done / count < 1.5 * wanted, proof.dual
        if grid.serial and arrived and done >= next_flattening and proof.gap > wanted:
            flat = grid.flatten()
            flat_energy = grid.measure(flat)[0]
            next_flattening = done + max(done // 4, 40) if flat_energy < proof.energy else 2 * done
            if flat_energy < proof.energy:
                best, proof = flat, proof._replace(energy=flat_energy)
                wanted, resolved = proof.wanted(problem, tolerance)
            del flat

        may_widen = tolerance != 0 and grid.dtype == np.float32
        if done == limit or (proof.gap <= wanted and (resolved or not may_widen)):
            break
        progress(min(max(done / limit, math.sqrt(wanted / proof.gap) if proof.gap else 0), 1.0))
        ripple = 0 if problem.l1 else 2e-7 * grid.size * (1 + min(schedule.weight, 100))
        if may_widen and (proof.gap < 4 * proof.rounding + ripple or not resolved):
            grid = grid.in_float64()

    converged, scale = proof.gap <= wanted and resolved, problem.energy_scale
    found = Solution(
        grid.image(best),
        proof.energy * scale,
        proof.lower_bound * scale,
        None if problem.l1 else problem.radius * proof.distance,
        done,
        converged,
        None if converged else "iterations" if done == limit else "precision",
    )
    if problem.l1 and not proof.wanted(problem, tolerance or None)[1]:
        return _remeasured(problem, found, _DEFAULT_TOLERANCE if tolerance is None else tolerance)
    return found


def rough_dual(problem: Problem, device: Device = CPU, progress: Progress = silent) -> NDArray[np.float32]:
    """(axes, *space, channels), over `problem.radius`: the flow along each edge after a few iterations."""
    if not _scaled_flow(problem):
        return np.zeros((len(problem.weights), *problem.image.shape), np.float32)
    grid = _grid(problem, np.float32, device)
    schedule = Schedule.of(problem, grid)
    effort = 1 if schedule.relaxes else 16  # The plain iteration starts slower, and a GPU takes more of them.
    schedule.start(grid, min(5 * effort * schedule.reach, 200), progress)
    progress(0)
    schedule.advance(grid, 0, effort * int(min(2 + 3 * schedule.reach, 12)))
    return grid.dual()


def energy_of(problem: Problem, candidate: NDArray[Any], device: Device = CPU) -> float:
    """The energy of an answer found by other means, which must lie within the image's range."""
    if _scaled_flow(problem) < _LEAST_FOR_FLOAT32:
        return problem.energy(candidate)
    grid = _grid(problem, np.float32, device)
    grid.set_primal(candidate)
    return grid.measure()[0] * problem.energy_scale


def compile_kernels() -> None:
    """A small problem that reaches every kernel, in both precisions."""
    image = np.random.default_rng(0).random((COARSEST_SIDE, COARSEST_SIDE, 1))
    problem = Problem(image, (2, 2), np.ones((2, *image.shape[:2])))
    solve(problem, max_iterations=1)
    for dtype in (np.float32, np.float64):
        grid = StagedGrid(problem, dtype)
        grid.iterate(Schedule.of(problem, grid).steps(grid, 0, 1))
        grid.measure(grid.flatten())
