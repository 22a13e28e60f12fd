"""The cost V(a, b) of two neighbours' labels."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import inlined


class Pairwise(NamedTuple):
    """min(slope * |a - b|, ceiling), whose messages take O(labels); or `matrix[a, b]` if that is not empty.

    A matrix's `ceiling` is its largest entry, which all have whose labels are more than `band` apart.
    """

    slope: float
    ceiling: float
    matrix: NDArray[np.float64]
    band: int = 0

    @classmethod
    def truncated_linear(cls, truncation: float = math.inf) -> "Pairwise":
        """Potts is a truncation of 1."""
        return cls(min(1.0, truncation), float(truncation), np.empty((0, 0)))

    @classmethod
    def of_matrix(cls, matrix: NDArray[Any]) -> "Pairwise":
        """A matrix that spells out a truncated linear cost gets its fast kernels."""
        matrix = np.array(matrix, np.float64, order="C")
        short = cls(float(matrix[0, :2][-1]), float(matrix.max()), np.empty((0, 0)))
        labels = np.arange(len(matrix))
        spelled_out = short.slope >= 0 and np.array_equal(matrix, short.between(labels[:, None], labels))
        band = np.abs(labels[:, None] - labels)[matrix < short.ceiling].max(initial=0)
        return short if spelled_out else cls(0.0, short.ceiling, matrix, int(band))

    def between(self, a: NDArray[Any], b: Any) -> NDArray[np.float64]:
        return self.matrix[a, b] if self.matrix.size else np.minimum(self.slope * np.abs(a - b), self.ceiling)

    def is_linear(self, labels: int) -> bool:
        return not self.matrix.size and self.ceiling >= self.slope * (labels - 1)


@inlined
def pair_cost(pairwise: Pairwise, a: int, b: int) -> float:
    return pairwise.matrix[a, b] if pairwise.matrix.size else min(pairwise.slope * abs(a - b), pairwise.ceiling)
