"""The best labelling and the best bound so far, and when to stop looking for better ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from pdvision.progress import Progress

DEFAULT_TOLERANCE = 1e-3
DEFAULT_ITERATIONS = 2000
LEAST_FLOAT32_TOLERANCE = 1e-5
_ROUNDING = 1e-12  # Of sums in float64, as a share of the energy.
_EXACT = 1e-10
_LEAST_PATIENCE = 100
# Costs are capped near the best energy. Once that has fallen to this share, they are capped again: terms as huge as the
# first labelling's take the small ones' last digits.
PRECISE_SHARE = 1e-3


@dataclass(frozen=True)
class Labelling:
    """`stalled` says that the gap had stopped closing, as it does where the relaxation is not tight."""

    labels: NDArray[Any]
    energy: float
    lower_bound: float
    iterations: int
    converged: bool
    stalled: bool


class Search:
    """Energies here are above `floor`, the sum of each term's least cost."""

    def __init__(
        self,
        labels: NDArray[Any],
        energy: float,
        floor: float,
        tolerance: float | None,
        max_iterations: int | None,
        progress: Progress,
    ) -> None:
        self.labels, self.energy, self.floor, self.progress = labels, energy, floor, progress
        self.tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
        self.limit = max_iterations or DEFAULT_ITERATIONS
        self._may_stall = max_iterations is None and self.tolerance > 0
        self.bound, self.iterations, self.stalled = 0.0, 0, False
        self._gaps: list[tuple[int, float]] = []

    def offer(self, labels: NDArray[Any], energy: float) -> None:
        if energy < self.energy:
            self.labels, self.energy = labels.copy(), energy

    def prove(self, bound: float) -> None:
        self.bound = max(self.bound, bound * (1 - _ROUNDING))

    @property
    def converged(self) -> bool:
        return self.energy - self.bound <= (self.tolerance + _EXACT) * self.energy < math.inf

    def _has_stalled(self) -> bool:
        """Whether doubling the work again would gain under half the tolerance, and not reach it."""
        gap, wanted = self.energy - self.bound, self.tolerance * self.energy
        earlier = [old for iterations, old in self._gaps if 2 * iterations <= self.iterations]
        self._gaps.append((self.iterations, gap))
        return self.iterations >= _LEAST_PATIENCE and earlier[-1] - gap < min(gap - wanted, wanted / 2)

    def rounds(self, first: int, longest: int, until: float = math.inf) -> Iterator[int]:
        """How many iterations to take before the next labelling and bound, for as long as more are wanted."""
        while not self.converged and self.iterations < min(self.limit, until):
            self.stalled = self._may_stall and self._has_stalled()
            if self.stalled:
                return
            self.progress(self.iterations / self.limit)
            count = int(min(max(first, self.iterations // 5), longest, min(self.limit, until) - self.iterations))
            self.iterations += count
            yield count

    def result(self) -> Labelling:
        energy, bound = self.floor + self.energy, self.floor + min(self.bound, self.energy)
        return Labelling(
            self.labels, energy, bound, self.iterations, self.converged, self.stalled and not self.converged
        )
