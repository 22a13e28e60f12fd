"""The over-relaxed primal-dual iteration with diagonal steps (Pock and Chambolle 2011), for any `Problem`."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from pdvision.devices import CPU, Device, DeviceArray, device_of
from pdvision.progress import Progress
from pdvision.solvers.primal_dual.backend import Map
from pdvision.solvers.primal_dual.operators import backend_on
from pdvision.solvers.primal_dual.problem import Array, Problem, Term

RELAXATION = 1.9
# A check costs dozens of iterations, so they grow rarer.
_FIRST_CHECK = 60
_CHECK_GROWTH = 1.4
_MOST_ITERATIONS_UNREPORTED = 2000  # On a tiny problem, the calls take the time and not the values.


class Measurement(NamedTuple):
    """A primal iterate with its energy, and what the dual iterate proves of the optimum, if the problem has a bound."""

    primal: list[Array]
    energy: float
    lower_bound: float | None


class Iteration(Protocol):
    """What `converge` asks of a method."""

    def start(self) -> Measurement:
        """Return the first guess. Its bound is 0, or None if the problem has no bound."""

    def iterations_to_next_check(self, done: int, excess: float) -> int:
        """Return how many iterations should follow, given that the gap is `excess` times the one that is wanted."""

    def advance(self, first: int, count: int, progress: Progress) -> None:
        """Take `count` iterations, which follow on `first` earlier ones."""

    def measure(self, progress: Progress) -> Measurement:
        """Return a copy of the primal iterate, with its energy and the bound in float64."""


class _Block:
    """A primal or dual variable on the device, with the maps that bring the other side's forces to it."""

    def __init__(self, value: DeviceArray, force: DeviceArray, step: Callable[..., None]) -> None:
        self.value = value
        self.force = force
        self.sources: list[tuple[Map, DeviceArray]] = []
        self._step = step

    def advance(self, relaxation: float) -> None:
        for number, (apply, source) in enumerate(self.sources):
            apply(source, self.force, number > 0)
        self._step(self.value, self.force, relaxation)


def _advance_all(blocks: list[_Block]) -> None:
    for block in blocks:
        block.advance(RELAXATION)


class GeneralIteration:
    """The iteration that any `Problem` can take, on any device. Each step is a pass over its arrays.

    The iterates are measured, and returned, where the problem's arrays lie.
    """

    def __init__(self, problem: Problem, dtype: Any, device: Device) -> None:
        self._problem = problem
        self._dtype = dtype
        self._device = device
        self._backend = backend_on(device)
        self._primal = [self._primal_block(number) for number in range(len(problem.variables))]
        self._dual = [self._dual_block(term) for term in problem.terms]
        for term, dual in zip(problem.terms, self._dual, strict=True):
            for number, operator in term.operators.items():
                primal = self._primal[number]
                dual.sources.append((operator.on(self._backend, dtype), primal.force))
                primal.sources.append((operator.adjoint.on(self._backend, dtype), dual.value))
        self._relaxed_iteration = device.replayed(functools.partial(_advance_all, self._primal + self._dual))

    def _primal_block(self, number: int) -> _Block:
        variable, backend = self._problem.variables[number], self._backend
        terms = [term for term in self._problem.terms if number in term.operators]
        size = variable.travel / sum(term.travel * term.operators[number].adjoint.norm for term in terms)
        step = backend.step(variable.penalty.prox, variable.free, -size, self._dtype)
        value = self._device.upload(variable.start).astype(self._dtype, order="C")
        return _Block(value, self._device.zeros(variable.start.shape, self._dtype), step)

    def _dual_block(self, term: Term) -> _Block:
        variables, backend = self._problem.variables, self._backend
        size = term.travel / sum(variables[number].travel * each.norm for number, each in term.operators.items())
        step = backend.step(term.function.conjugate_prox, term.counts, size, self._dtype)
        shape = (len(term.counts), *variables[0].start.shape[1:])
        return _Block(self._device.zeros(shape, self._dtype), self._device.zeros(shape, self._dtype), step)

    def start(self) -> Measurement:
        primal = [variable.start for variable in self._problem.variables]
        bound = None if self._problem.feasible is None else 0.0
        return Measurement(primal, self._problem.energy(primal), bound)

    def iterations_to_next_check(self, done: int, excess: float) -> int:
        return max(round(done * _CHECK_GROWTH), _FIRST_CHECK) - done

    def advance(self, first: int, count: int, progress: Progress) -> None:
        blocks = self._primal + self._dual
        updates = sum(block.value.size for block in blocks)
        reports_every = min(max(self._backend.updates_per_chunk // updates, 1), _MOST_ITERATIONS_UNREPORTED)
        for number in range(count):
            is_last = number == count - 1
            if number % reports_every and not is_last:
                self._relaxed_iteration()
                continue
            for block in blocks:
                progress(0)
                # Only a step without over-relaxation ends within the functions' domains.
                block.advance(1 if is_last else RELAXATION)

    def _in_float64(self, block: _Block) -> Array:
        problem_is_on_host = device_of(self._problem.variables[0].start) is CPU
        return (self._device.download(block.value) if problem_is_on_host else block.value).astype(float)

    def measure(self, progress: Progress) -> Measurement:
        primal = [self._in_float64(block) for block in self._primal]
        energy = self._problem.energy(primal, progress)
        if self._problem.feasible is None:
            return Measurement(primal, energy, None)
        dual = [self._in_float64(block) for block in self._dual]
        feasible = self._problem.feasible(primal, dual, progress)
        return Measurement(primal, energy, self._problem.lower_bound(feasible, progress))
