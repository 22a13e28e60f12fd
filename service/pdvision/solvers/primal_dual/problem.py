"""min Σ G_j(x_j) + Σ F_i(Σ K_ij x_j), and its energy and dual value on the host, in float64."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.primal_dual.functions import Array, Function, Interval, Penalty
from pdvision.solvers.primal_dual.operators import Operator

__all__ = ["Array", "Problem", "Term", "Variable"]


@dataclass(frozen=True)
class Variable:
    """`travel` is about how far it has to go, which sets its step. Only where it is `free` does it leave `start`."""

    start: Array
    travel: float
    penalty: Penalty = Interval()  # noqa: RUF009
    free: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class Term:
    """`operators` go by their variable's number. `travel` is the dual's, which is 0 outside `counts`."""

    function: Function
    operators: Mapping[int, Operator]
    counts: NDArray[np.bool_]
    travel: float

    def argument(self, primal: list[Array]) -> Array:
        first, *others = (operator(primal[number]) for number, operator in self.operators.items())
        return sum(others, first)


@dataclass(frozen=True)
class Problem:
    """`feasible` turns the primal and dual iterates into a dual whose Kᵀy every G* takes, also when it is scaled down.

    Without it there is no bound.
    """

    variables: list[Variable]
    terms: list[Term]
    feasible: Callable[[list[Array], list[Array]], list[Array]] | None = None

    def energy(self, primal: list[Array]) -> float:
        own = sum(variable.penalty.value(x) for variable, x in zip(self.variables, primal, strict=True))
        return own + sum(term.function.value(term.argument(primal), term.counts[:, None]) for term in self.terms)

    def pull(self, number: int, dual: list[Array]) -> Array:
        """Kᵀy, at that variable."""
        pairs = zip(self.terms, dual, strict=True)
        first, *others = (term.operators[number].adjoint(y) for term, y in pairs if number in term.operators)
        return sum(others, first)

    def lower_bound(self, primal: list[Array], dual: list[Array]) -> float | None:
        if self.feasible is None:
            return None
        dual = self.feasible(primal, dual)
        gauge = max(1, *(term.function.gauge(y) for term, y in zip(self.terms, dual, strict=True)))
        dual = [y / gauge for y in dual]
        bound = -sum(term.function.conjugate(y, term.counts[:, None]) for term, y in zip(self.terms, dual, strict=True))
        for number, variable in enumerate(self.variables):
            pull = self.pull(number, dual)
            bound -= variable.penalty.conjugate(-pull, True if variable.free is None else variable.free[:, None])
            if variable.free is not None:
                bound += float((pull * variable.start * ~variable.free[:, None]).sum())
        return bound
