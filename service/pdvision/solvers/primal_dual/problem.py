"""The problem min Σ G_j(x_j) + Σ F_i(Σ K_ij x_j), with its energy and its dual value in float64."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pdvision.progress import Progress, silent
from pdvision.solvers.primal_dual.functions import Array, Function, Interval, Penalty
from pdvision.solvers.primal_dual.operators import Operator

__all__ = ["Array", "Problem", "Term", "Variable"]


@dataclass(frozen=True)
class Variable:
    """An unknown x_j with its penalty G_j.

    `travel` is about how far it has to go, which sets its step. Only where it is `free` does it leave `start`.
    """

    start: Array
    travel: float
    penalty: Penalty = Interval()  # noqa: RUF009
    free: Array | None = None


@dataclass(frozen=True)
class Term:
    """A function F_i of the sum of its operators K_ij, which are listed by their variable's number j.

    `counts` (components, pixels) says which entries take part; the dual is 0 at the others. `travel` is the dual's.
    """

    function: Function
    operators: Mapping[int, Operator]
    counts: Array
    travel: float

    def value(self, primal: list[Array]) -> float:
        """Return the term's share of the energy."""
        first, *others = (operator(primal[number]) for number, operator in self.operators.items())
        return self.function.value(sum(others, first), self.counts[:, None])


@dataclass(frozen=True)
class Problem:
    """A convex energy, as its variables and its terms, whose arrays all lie on one device.

    `feasible` turns the primal and dual iterates into a dual y at whose Kᵀy every conjugate G* is finite, also when y
    is scaled down. Without it there is no bound.
    """

    variables: list[Variable]
    terms: list[Term]
    feasible: Callable[[list[Array], list[Array], Progress], list[Array]] | None = None

    def energy(self, primal: list[Array], progress: Progress = silent) -> float:
        """Return the energy of one array for each variable."""
        energy = sum(variable.penalty.value(x) for variable, x in zip(self.variables, primal, strict=True))
        for term in self.terms:
            progress(0)
            energy += term.value(primal)
        return energy

    def _adjoint_at(self, number: int, dual: list[Array]) -> Array:
        """Return the part of Kᵀy that belongs to the variable of that number."""
        pairs = zip(self.terms, dual, strict=True)
        first, *others = (term.operators[number].adjoint(y) for term, y in pairs if number in term.operators)
        return sum(others, first)

    def lower_bound(self, dual: list[Array], progress: Progress = silent) -> float:
        """Return the value of a dual from `feasible`, once it is scaled down into the domain of every conjugate F*."""
        gauge = max(1, *(term.function.gauge(y) for term, y in zip(self.terms, dual, strict=True)))
        dual = [y / gauge for y in dual]
        bound = 0.0
        for term, y in zip(self.terms, dual, strict=True):
            progress(0)
            bound -= term.function.conjugate(y, term.counts[:, None])
        for number, variable in enumerate(self.variables):
            progress(0)
            pull = self._adjoint_at(number, dual)
            if variable.free is None:
                bound -= variable.penalty.conjugate(-pull)
            else:
                free = variable.free[:, None]
                bound -= variable.penalty.conjugate(-pull, free)
                bound += float((pull * variable.start * ~free).sum())
        return bound
