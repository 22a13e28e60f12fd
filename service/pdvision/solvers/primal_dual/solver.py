"""Runs the primal-dual iteration until the duality gap proves the tolerance, or the energy settles."""

import math
from typing import NamedTuple

import numpy as np

from pdvision.devices import CPU, Device
from pdvision.progress import Progress, silent
from pdvision.solvers.primal_dual.domains import Domain
from pdvision.solvers.primal_dual.functions import Norm
from pdvision.solvers.primal_dual.iteration import GeneralIteration, Iteration
from pdvision.solvers.primal_dual.operators import Stencil, Tap
from pdvision.solvers.primal_dual.problem import Array, Problem, Term, Variable

DEFAULT_TOLERANCE = 1e-3
DEFAULT_ITERATIONS = 5000
_FINEST_IN_FLOAT32 = 1e-4  # A lower tolerance needs float64.
_ROUNDING = 1e-13  # The energy that rounding gives to each value of an exact answer.


class Solution(NamedTuple):
    """The best iterate, with its energy and a lower bound on the optimum's.

    `converged` is None without a bound. The run then ends once the energy has `settled`, which proves nothing.
    """

    primal: list[Array]
    energy: float
    lower_bound: float | None
    iterations: int
    converged: bool | None
    settled: bool


def precision_for(tolerance: float | None) -> type[np.floating]:
    """Return the type of floats in which the iteration can reach that tolerance."""
    if tolerance is not None and 0 < tolerance < _FINEST_IN_FLOAT32:
        return np.float64
    return np.float32


def _share_done(relative_gap: float, tolerance: float) -> float:
    """Return how far the gap has fallen from 1 towards the tolerance, on a logarithmic scale."""
    if 0 < tolerance < relative_gap < 1:
        return math.log(relative_gap) / math.log(tolerance)
    return 0.0


def converge(iteration: Iteration, tolerance: float | None, max_iterations: int | None, progress: Progress) -> Solution:
    """Advance an iteration until its gap is at most `tolerance` times its energy, which is never negative."""
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    limit = max_iterations or DEFAULT_ITERATIONS
    best = iteration.start()
    bound = best.lower_bound
    rounding = _ROUNDING * best.primal[0].size
    settled = best.energy <= rounding
    done = 0
    share = 0.0
    last_energy = math.inf
    excess = math.inf  # The gap, over the one that is wanted.

    def report(_: float) -> None:
        progress(max(share, done / limit))

    while not settled and done < limit:
        count = min(iteration.iterations_to_next_check(done, excess), limit - done)
        iteration.advance(done, count, report)
        done += count
        latest = iteration.measure(report)
        if latest.energy < best.energy:
            best = latest
        if bound is None or latest.lower_bound is None:
            gap = abs(last_energy - latest.energy)
        else:
            bound = max(bound, latest.lower_bound)
            gap = best.energy - bound
        last_energy = latest.energy
        wanted = tolerance * best.energy + rounding
        settled = math.isfinite(best.energy) and gap <= wanted
        excess = gap / wanted
        share = max(share, _share_done(gap / max(best.energy, rounding), tolerance))

    if bound is None:
        return Solution(best.primal, best.energy, None, done, None, settled)
    return Solution(best.primal, best.energy, min(bound, best.energy), done, settled, settled)


def solve(
    problem: Problem,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Solution:
    """Minimise the problem's energy, for data of about the size 1. `tolerance` is the gap's share of the energy."""
    iteration = GeneralIteration(problem, precision_for(tolerance), device)
    return converge(iteration, tolerance, max_iterations, progress)


def compile_kernels() -> None:
    """Solve a tiny problem in both precisions, which compiles the CPU's kernels."""
    values = np.arange(2.0).reshape(1, 1, 2)
    identity = Stencil(Domain((2,)), [Tap(0, 0, (0,), 1)])
    term = Term(Norm(1), {0: identity}, np.ones((1, 2), bool), 1)
    for tolerance in (DEFAULT_TOLERANCE, _FINEST_IN_FLOAT32 / 2):
        solve(Problem([Variable(values, 1)], [term]), tolerance, 1)
