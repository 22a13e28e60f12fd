"""The over-relaxed primal-dual iteration with diagonal steps (Pock and Chambolle 2011), and when it stops."""

import math
from typing import Any, NamedTuple

import numpy as np

from pdvision.devices import CPU, Device, Gpu
from pdvision.progress import Progress, silent
from pdvision.solvers.primal_dual.backend import Backend, Buffer, Map
from pdvision.solvers.primal_dual.cpu import HOST
from pdvision.solvers.primal_dual.cuda import GpuBackend
from pdvision.solvers.primal_dual.domains import Domain
from pdvision.solvers.primal_dual.functions import Norm
from pdvision.solvers.primal_dual.operators import Stencil, Tap
from pdvision.solvers.primal_dual.problem import Array, Problem, Term, Variable

DEFAULT_TOLERANCE, DEFAULT_ITERATIONS = 1e-3, 5000
_RELAXATION = 1.9
_FIRST_CHECK, _CHECK_GROWTH = 60, 1.4  # A check costs dozens of iterations.
_FINEST_IN_FLOAT32 = 1e-4
_ROUNDING = 1e-13  # for each value: the energy of an exact answer


class Solution(NamedTuple):
    """`converged` is None without a bound. The run then ends once the energy has `settled`, which proves nothing."""

    primal: list[Array]
    energy: float
    lower_bound: float | None
    iterations: int
    converged: bool | None
    settled: bool


class _Block:
    """A primal or dual variable on the device, with the maps that bring the other side's forces to it."""

    def __init__(self, value: Buffer, force: Buffer, step: Any) -> None:
        self.value, self.force, self._step = value, force, step
        self.sources: list[tuple[Map, Buffer]] = []

    def advance(self, relaxation: float) -> None:
        for number, (apply, source) in enumerate(self.sources):
            apply(source, self.force, number > 0)
        self._step(self.value, self.force, relaxation)


def _blocks(problem: Problem, backend: Backend, dtype: Any) -> tuple[list[_Block], list[_Block]]:
    primal, dual = [], []
    for number, variable in enumerate(problem.variables):
        terms = [term for term in problem.terms if number in term.operators]
        size = variable.travel / sum(term.travel * term.operators[number].adjoint.norm for term in terms)
        step = backend.step(variable.penalty.prox, variable.free, -size, dtype)
        primal.append(
            _Block(backend.put(variable.start.astype(dtype)), backend.zeros(variable.start.shape, dtype), step)
        )
    for term in problem.terms:
        size = term.travel / sum(problem.variables[at].travel * each.norm for at, each in term.operators.items())
        shape = (len(term.counts), *problem.variables[0].start.shape[1:])
        step = backend.step(term.function.conjugate_prox, term.counts, size, dtype)
        dual.append(block := _Block(backend.zeros(shape, dtype), backend.zeros(shape, dtype), step))
        for number, operator in term.operators.items():
            block.sources.append((operator.on(backend, dtype), primal[number].force))
            primal[number].sources.append((operator.adjoint.on(backend, dtype), block.value))
    return primal, dual


def solve(
    problem: Problem,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    device: Device = CPU,
    progress: Progress = silent,
) -> Solution:
    """For data of about the size 1, and an energy that is never negative. `tolerance` is the gap's share of it."""
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    limit, dtype = (
        max_iterations or DEFAULT_ITERATIONS,
        np.float64 if 0 < tolerance < _FINEST_IN_FLOAT32 else np.float32,
    )
    backend: Backend = GpuBackend(device) if isinstance(device, Gpu) else HOST
    best = [variable.start for variable in problem.variables]
    energy, bound = problem.energy(best), None if problem.feasible is None else 0.0
    primal, dual = _blocks(problem, backend, dtype)
    blocks, exact = primal + dual, _ROUNDING * best[0].size
    chunk = max(backend.updates_per_chunk // sum(block.value.size for block in blocks), 1)
    done, settled, share, latest = 0, energy <= exact, 0.0, math.inf
    while not settled and done < limit:
        check = min(max(round(done * _CHECK_GROWTH), _FIRST_CHECK), limit)
        for iteration in range(done, check):
            if iteration % min(chunk, 2000) == 0:
                progress(max(share, iteration / limit))
            for block in blocks:  # Only a step without over-relaxation ends within the functions' domains.
                block.advance(_RELAXATION if iteration < check - 1 else 1)
        x, y = ([backend.get(block.value).astype(float) for block in side] for side in (primal, dual))
        done, before, latest = check, latest, problem.energy(x)
        if latest < energy:
            best, energy = x, latest
        if bound is not None:
            progress(max(share, done / limit))
            bound = max(bound, problem.lower_bound(x, y) or 0)
        gap = abs(before - latest) if bound is None else energy - bound
        settled = math.isfinite(energy) and gap <= tolerance * energy + exact
        if 0 < tolerance < gap / max(energy, exact) < 1:
            share = max(share, math.log(gap / energy) / math.log(tolerance))
    return Solution(best, energy, bound and min(bound, energy), done, None if bound is None else settled, settled)


def compile_kernels() -> None:
    values = np.arange(2.0).reshape(1, 1, 2)
    term = Term(Norm(1), {0: Stencil(Domain((2,)), [Tap(0, 0, (0,), 1)])}, np.ones((1, 2), bool), 1)
    for tolerance in (DEFAULT_TOLERANCE, _FINEST_IN_FLOAT32 / 2):
        solve(Problem([Variable(values, 1)], [term]), tolerance, 1)
