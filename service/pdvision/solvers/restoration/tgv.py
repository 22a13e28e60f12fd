"""½ |x − f|² + TGV(x) (Bredies, Kunisch and Pock 2010)."""

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.primal_dual import Array, Domain, Problem, SquaredDistance, Variable
from pdvision.solvers.restoration.regularisers import Regulariser, regularising


def tgv_problem(domain: Domain, image: Array, regulariser: Regulariser, present: NDArray[np.bool_] | None) -> Problem:
    travel = 0.03 * min(regulariser.weight, 1) ** 0.5
    variables, terms = regularising(regulariser, domain, Variable(image, travel, SquaredDistance(image)), present)

    def feasible(primal: list[Array], dual: list[Array], progress: Progress) -> list[Array]:
        """The slopes are free, so the first dual must be the second's divergence."""
        return [terms[1].operators[1].adjoint(dual[1]), dual[1]]

    return Problem(variables, terms, feasible)
