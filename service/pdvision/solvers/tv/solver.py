"""Solves a TV problem coarse to fine, on any device, until the duality gap proves the tolerance."""

from dataclasses import dataclass, replace
from typing import Literal, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import CPU, Device, DeviceArray, Gpu, device_of
from pdvision.progress import Progress, silent
from pdvision.solvers.tv.backend import FinestGrid
from pdvision.solvers.tv.certificate import DEFAULT_TOLERANCE, allowed_distance
from pdvision.solvers.tv.cpu.staging import StagedGrid
from pdvision.solvers.tv.cuda.grid import GpuGrid
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.schedule import COARSEST_SIDE, Method, Schedule
from pdvision.solvers.tv.search import Search

DEFAULT_ITERATIONS = 20_000
# Of `Problem.scaled_flow`. Below these, float32 and then float64 would round the effect of the weights away.
_LEAST_FOR_FLOAT32, _LEAST_FOR_FLOAT64 = 1e-4, 1e-11
_MOST_WITHOUT_FLATTENING = 1e4  # Above it, the ripples of rounding outweigh any tolerance.
_MOST_VALUES_ON_A_GPU = 2**30  # Its kernels index with 32 bits.
_ROUNDING_OF_ENERGY = 1e-12
# For `rough_dual`. The primal-dual iteration starts slower than relaxation, and a GPU takes more of them.
_ROUGH_PRIMAL_DUAL_EFFORT = 16
_ROUGH_COARSE_PER_REACH, _MOST_ROUGH_COARSE = 5, 200
_FEWEST_ROUGH, _ROUGH_PER_REACH, _MOST_ROUGH = 2, 3, 12


@dataclass(frozen=True)
class Solution:
    """An answer with its proof. `image` lies on the device where the problem's image lay.

    `limit` says what stood in the way: the cap on iterations, or a range too wide for float64's digits.
    """

    image: DeviceArray
    energy: float
    lower_bound: float
    error_bound: float | None
    iterations: int
    converged: bool
    limit: Literal["iterations", "precision"] | None = None


def suits_a_gpu(problem: Problem) -> bool:
    """Return whether a GPU can solve the problem. The others need no iteration, or the CPU's flattening."""
    has_usual_weights = _LEAST_FOR_FLOAT64 <= problem.scaled_flow <= _MOST_WITHOUT_FLATTENING
    return has_usual_weights and problem.image.size < _MOST_VALUES_ON_A_GPU


def gpu_memory(problem: Problem) -> int:
    """Return the most bytes that solving takes on a GPU: a grid in float64 beside one in float32, and the copies."""
    planes = 3 + len(problem.weights)
    edges = 0 if problem.edge_weights is None else problem.edge_weights.size
    return problem.image.size * (12 * planes + 12) + 16 * edges


def _finest_grid(problem: Problem, dtype: DTypeLike, device: Device, progress: Progress) -> FinestGrid:
    if isinstance(device, Gpu) and suits_a_gpu(problem):
        return cast(FinestGrid, GpuGrid.of(problem, dtype, device))  # It is not `serial`, so it lacks those methods.
    return StagedGrid(problem.on_host(), dtype, progress)


def _unchanged(problem: Problem, tolerance: float | None) -> Solution:
    """Return the image itself, for weights too small for any grid. The dual that follows its slopes gives the bound."""
    image = problem.image.astype(np.result_type(problem.image.dtype, np.float32))
    if problem.scaled_flow == 0:
        return Solution(image, 0.0, 0.0, None if problem.l1 else 0.0, 0, True)
    energy = problem.energy(image)
    least_energy = energy * (1 - _ROUNDING_OF_ENERGY)
    if problem.l1:
        return Solution(image, energy, least_energy, None, 0, True)
    flow = problem.largest_flow
    lower_bound = max(least_energy - image.size * flow**2 / 2, 0)
    return Solution(image, energy, lower_bound, flow, 0, tolerance is None or flow <= tolerance, "precision")


def _remeasured(problem: Problem, found: Solution, tolerance: float) -> Solution:
    """Measure a TV-l1 answer whose energy is lost in the grid's resolution. The image itself may be a better one."""
    problem = problem.on_host()
    image, energy = found.image, problem.energy(found.image)
    given = problem.image.astype(found.image.dtype)
    given_energy = problem.energy(given)
    if given_energy < energy:
        image, energy = given, given_energy
    lower_bound = min(found.lower_bound, energy)
    proven = energy - lower_bound <= tolerance * energy
    return Solution(image, energy, lower_bound, None, found.iterations, proven, None if proven else found.limit)


def _solution(problem: Problem, tolerance: float | None, search: Search, limit: int) -> Solution:
    """Return what a finished search has found, in the problem's units."""
    proof = search.proof
    found = Solution(
        image=search.grid.image(search.best),
        energy=proof.energy * problem.energy_scale,
        lower_bound=proof.lower_bound * problem.energy_scale,
        error_bound=None if problem.l1 else problem.radius * proof.distance,
        iterations=search.done,
        converged=proof.excess <= 1 and proof.is_resolved,
    )
    if not found.converged:
        found = replace(found, limit="iterations" if search.done == limit else "precision")
    if problem.l1 and not replace(proof, tolerance=tolerance or None).is_resolved:
        return _remeasured(problem, found, DEFAULT_TOLERANCE if tolerance is None else tolerance)
    return found


def solve(
    problem: Problem,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    start: DeviceArray | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Solution:
    """Minimise the problem's energy, from the image `start` if one is given.

    `tolerance` is the RMS distance to the minimiser or, for l1, the gap as a share of the energy. Iterations are
    counted on the full-size grid; a low cap shortens the coarse start too. They run in float32 until rounding stands
    between the gap and a positive tolerance, and then in float64.
    """
    if problem.scaled_flow < _LEAST_FOR_FLOAT64:
        found = _unchanged(problem.on_host(), tolerance)
    else:
        limit = max_iterations or DEFAULT_ITERATIONS
        dtype = np.float64 if problem.scaled_flow < _LEAST_FOR_FLOAT32 else np.float32
        grid = _finest_grid(problem, dtype, device, progress)
        schedule = Schedule.of(problem, grid, has_start=start is not None)
        schedule.start(grid, min(schedule.coarse_iterations, limit), progress)
        if start is not None:
            grid.set_primal(start)
        first_count = schedule.iterations_to_first_check(allowed_distance(problem, tolerance))
        search = Search(problem, tolerance, grid, schedule)
        del grid  # The search may replace it.
        search.run(first_count, limit, progress)
        found = _solution(problem, tolerance, search, limit)
    home = device_of(problem.image)
    if device_of(found.image) is home:
        return found
    return replace(found, image=home.upload(device_of(found.image).download(found.image)))


def rough_dual(problem: Problem, device: Device = CPU, progress: Progress = silent) -> NDArray[np.float32]:
    """Return the flow along each edge after a few iterations: (axes, *space, channels), over `problem.radius`."""
    if problem.scaled_flow == 0:
        return np.zeros((len(problem.weights), *problem.image.shape), np.float32)
    grid = _finest_grid(problem, np.float32, device, progress)
    schedule = replace(Schedule.of(problem, grid), method=Method.RELAXATION if grid.serial else Method.PRIMAL_DUAL)
    effort = 1 if grid.serial else _ROUGH_PRIMAL_DUAL_EFFORT
    schedule.start(grid, min(effort * _ROUGH_COARSE_PER_REACH * schedule.reach, _MOST_ROUGH_COARSE), progress)
    progress(0)
    schedule.advance(grid, 0, effort * int(min(_FEWEST_ROUGH + _ROUGH_PER_REACH * schedule.reach, _MOST_ROUGH)))
    return grid.dual()


def energy_of(problem: Problem, candidate: DeviceArray, device: Device = CPU) -> float:
    """Return the energy of an answer found by other means, which must lie within the image's range."""
    if problem.scaled_flow < _LEAST_FOR_FLOAT32:
        return problem.energy(candidate)
    grid = _finest_grid(problem, np.float32, device, silent)
    grid.set_primal(candidate)
    return grid.measure()[0] * problem.energy_scale


def compile_kernels() -> None:
    """Run every kernel on a small problem, in both precisions."""
    image = np.random.default_rng(0).random((COARSEST_SIDE, COARSEST_SIDE, 1))
    problem = Problem(image, (2, 2), np.ones((2, *image.shape[:2])))
    for dtype in (np.float32, np.float64):
        grid = StagedGrid(problem, dtype)
        grid.start_from(grid.coarser(), primal=True)
        grid.solve_lines(0, 1)
        grid.relax(0, 1)
        grid.iterate(Schedule.of(problem, grid).steps(grid, 0, 1))
        grid.measure(grid.flatten(0.0))
