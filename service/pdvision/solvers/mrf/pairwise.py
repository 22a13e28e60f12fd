"""The cost V(a, b) of two neighbours' labels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import inlined


class Pairwise(NamedTuple):
    """A cost of min(slope * |a - b|, ceiling), whose messages take O(labels); or `matrix[a, b]` if that is not empty.

    A matrix's `ceiling` is its largest entry. All labels that are more than `band` apart cost that much.
    """

    slope: float
    ceiling: float
    matrix: NDArray[np.float64]
    band: int = 0

    @classmethod
    def truncated_linear(cls, truncation: float = math.inf) -> "Pairwise":
        """Return min(|a - b|, truncation). A truncation of 1 is the Potts cost."""
        return cls(min(1.0, truncation), float(truncation), np.empty((0, 0)))

    @classmethod
    def of_matrix(cls, matrix: NDArray[Any]) -> "Pairwise":
        """Return the cost of a matrix. One that spells out a truncated linear cost gets the fast kernels of that."""
        matrix = np.array(matrix, np.float64, order="C")
        labels = np.arange(len(matrix))
        slope = float(matrix[0, min(1, len(matrix) - 1)])
        ceiling = float(matrix.max())
        linear = cls(slope, ceiling, np.empty((0, 0)))
        if slope >= 0 and np.array_equal(matrix, linear.between(labels[:, None], labels)):
            return linear
        band = np.abs(labels[:, None] - labels)[matrix < ceiling].max(initial=0)
        return cls(0.0, ceiling, matrix, int(band))

    def between(self, a: NDArray[Any], b: Any) -> NDArray[np.float64]:
        """Return the costs of two arrays of labels."""
        if self.matrix.size:
            return self.matrix[a, b]
        return np.minimum(self.slope * np.abs(a - b), self.ceiling)

    def is_linear(self, labels: int) -> bool:
        """Return whether no two of so many labels reach the ceiling, so that a cut finds the optimum."""
        return not self.matrix.size and self.ceiling >= self.slope * (labels - 1)


@inlined
def pair_cost(pairwise: Pairwise, a: int, b: int) -> float:
    """Return the cost of two labels, inside a kernel."""
    if pairwise.matrix.size:
        return pairwise.matrix[a, b]
    return min(pairwise.slope * abs(a - b), pairwise.ceiling)
