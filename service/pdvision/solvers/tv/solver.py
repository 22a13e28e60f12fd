"""Solves a TV problem coarse to fine, until the duality gap proves the tolerance."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.tv.grid import Grid
from pdvision.solvers.tv.problem import Problem
from pdvision.solvers.tv.sweeps import X_BAR, F, X

DEFAULT_ITERATIONS = 20_000
_CHUNK_UPDATES = 500_000_000  # A few tenths of a second between two calls of `progress`.
_COARSEST_SIDE = 64
_RELAXED_ITERATIONS = 90  # Relaxation starts four times as fast, but the primal-dual iteration ends faster.


@dataclass(frozen=True)
class Solution:
    image: NDArray[np.floating]
    energy: float
    lower_bound: float
    error_bound: float | None
    iterations: int
    converged: bool


class _Character(NamedTuple):
    """What the step sizes are chosen by: the mean weight, and the mean step between neighbours."""

    weight: float
    roughness: float
    l1: bool
    relaxes: bool

    @classmethod
    def of(cls, grid: Grid, has_start: bool = False) -> "_Character":
        f = grid.view(grid.plane(F))
        sample = f[:: max(1, len(f) // 16)]
        roughness = np.abs(sample[..., 1:] - sample[..., :-1]).mean() if f.shape[3] > 1 else 0
        weights = grid.weight_view()
        weight = weights[:, :: max(1, weights.shape[1] // 16)].mean(dtype=np.float64)
        # Relaxation keeps the dual alone, so it could not go on from an image.
        relaxes = not (grid.layout.l1 or grid.layout.isotropic or has_start)
        return cls(float(weight), max(float(roughness), 1e-3), grid.layout.l1, relaxes)

    @property
    def reach(self) -> float:
        """About how many pixels wide the details are that smoothing removes."""
        return 4 * self.weight if self.l1 else math.sqrt(self.weight / self.roughness)

    def halved(self) -> "_Character":
        return self._replace(weight=self.weight / 2)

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
            tau = np.maximum(tau, min(2 / max(grid.shape), 0.3))
        steps = np.empty((count, 3))
        now = tau[:-1]
        steps[:, 0], steps[:, 2] = 1 / (4 * grid.axes * now), tau[1:] / now
        steps[:, 1] = now if self.l1 else now / (1 + now)
        return steps


def _chunk(grid: Grid) -> int:
    return max(_CHUNK_UPDATES // grid.size, 6)


def _start(grid: Grid, character: _Character, iterations: float, progress: Progress) -> None:
    """From the solution of the same problem at half the size, if smoothing reaches that far."""
    if character.reach <= (1.3 if character.relaxes else 1) or max(grid.shape) < _COARSEST_SIDE:
        grid.plane(X)[:] = grid.plane(X_BAR)[:] = grid.plane(F)
        return
    half, halved = grid.coarser(), character.halved()
    _start(half, halved, iterations * 1.5, progress)
    for first in range(0, int(iterations), _chunk(half)):
        progress(0)
        halved.advance(half, first, min(_chunk(half), int(iterations) - first))
    grid.start_from(half, primal=not character.relaxes)


def _in_float64(problem: Problem, grid: Grid) -> Grid:
    precise = problem.grid(np.float64)
    precise.state[X * grid.layout.plane :] = grid.state[X * grid.layout.plane :]
    return precise


def _gap_wanted(problem: Problem, tolerance: float | None, energy: float) -> float:
    """In the grid's units, where the image's range is 2."""
    if problem.l1:
        return (1e-3 if tolerance is None else tolerance) * energy
    error = 2e-3 if tolerance is None else min(tolerance / problem.radius, 1e9)
    return problem.image.size * error**2 / 2


def _is_trivial(problem: Problem) -> bool:
    return problem.radius == 0 or not any(problem.weights)


def solve(
    problem: Problem,
    *,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    start: NDArray[Any] | None = None,
    progress: Progress = silent,
) -> Solution:
    """`tolerance` is the RMS distance to the minimiser or, for l1, the gap as a share of the energy.

    Iterations are counted on the full-size grid; a low cap shortens the coarse start too. They run in
    float32 until rounding stands between the gap and a positive tolerance, and then in float64.
    """
    if _is_trivial(problem):
        unchanged = problem.image.astype(np.result_type(problem.image.dtype, np.float32))
        return Solution(unchanged, 0.0, 0.0, None if problem.l1 else 0.0, 0, True)

    limit = max_iterations or DEFAULT_ITERATIONS
    grid = problem.grid(np.float32)
    character = _Character.of(grid, start is not None)
    _start(grid, character, min(20 * character.reach, 200, limit), progress)
    if start is not None:
        problem.write(start, grid, X)
        grid.plane(X_BAR)[:] = grid.plane(X)

    done, dual, next_flattening = 0, -math.inf, 0 if character.relaxes else 100
    while True:
        if character.relaxes and (done >= _RELAXED_ITERATIONS or grid.state.dtype != np.float32):
            character = character._replace(relaxes=False)
            grid.plane(X_BAR)[:] = grid.plane(X)
        count = min(max(done // 5, 24), _chunk(grid), limit - done)
        character.advance(grid, done, count)
        done += count

        best = grid.plane(X)
        earlier, (energy, dual, rounding) = dual, grid.measure(best)
        wanted = _gap_wanted(problem, tolerance, energy)
        # Once the dual has nearly arrived, the gap is ripples.
        arrived = (dual - earlier) * done / count < 1.5 * wanted
        if arrived and done >= next_flattening and energy - dual + rounding > wanted:
            flat = grid.flattened()
            flat_energy = grid.measure(flat)[0]
            next_flattening = done + max(done // 4, 40) if flat_energy < energy else 2 * done
            if flat_energy < energy:
                best, energy = flat, flat_energy
                wanted = _gap_wanted(problem, tolerance, energy)
            del flat
        lower_bound = min(max(dual - rounding, 0.0), energy)
        gap = energy - lower_bound
        if gap <= wanted or done == limit:
            break

        progress(min(max(done / limit, math.sqrt(wanted / gap)), 1.0))
        ripple = 0 if problem.l1 else 2e-7 * grid.size * (1 + min(character.weight, 100))
        if tolerance != 0 and grid.state.dtype == np.float32 and gap < 4 * rounding + ripple:
            grid = _in_float64(problem, grid)

    scale = problem.energy_scale
    error_bound = None if problem.l1 else problem.radius * math.sqrt(2 * gap / grid.size)
    return Solution(problem.read(grid, best), energy * scale, lower_bound * scale, error_bound, done, gap <= wanted)


def rough_dual(problem: Problem) -> NDArray[np.float32]:
    """(axes, *space, channels), over `problem.radius`: the flow along each edge after a few iterations."""
    if _is_trivial(problem):
        return np.zeros((len(problem.weights), *problem.image.shape), np.float32)
    grid = problem.grid(np.float32)
    character = _Character.of(grid)
    _start(grid, character, min(5 * character.reach, 200), silent)
    character.advance(grid, 0, int(min(2 + 3 * character.reach, 12)))
    return problem.read_dual(grid)


def energy_of(problem: Problem, candidate: NDArray[Any]) -> float:
    """The energy of an answer found by other means, which must lie within the image's range."""
    if _is_trivial(problem):
        misfit = np.abs(np.subtract(candidate, problem.image, dtype=np.float64))
        return float(misfit.sum() if problem.l1 else np.square(misfit).sum() / 2)
    grid = problem.grid(np.float32)
    problem.write(candidate, grid, X)
    return grid.measure(grid.plane(X))[0] * problem.energy_scale


def compile_kernels() -> None:
    """A small problem that reaches every kernel, in both precisions."""
    image = np.random.default_rng(0).random((_COARSEST_SIDE, _COARSEST_SIDE, 1))
    problem = Problem(image, (2, 2), np.ones((2, *image.shape[:2])))
    solve(problem, max_iterations=1)
    for dtype in (np.float32, np.float64):
        grid = problem.grid(dtype)
        grid.iterate(_Character.of(grid).steps(grid, 0, 1))
        grid.measure(grid.flattened())
