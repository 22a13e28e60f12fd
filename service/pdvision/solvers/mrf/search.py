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
# Costs are capped near the best energy. Once that has fallen to this share, they are capped again: terms as huge as the
# first labelling's take the small ones' last digits.
RECAP_SHARE = 1e-3
_CAP_ROUNDING = 1e-13  # What a bound may owe to rounding, as a share of the energy at which the costs were capped.
_SUM_ROUNDING = 1e-12  # Of sums in float64, as a share of the energy.
_EXACT = 1e-10  # A gap of this share of the energy counts as none.
_LEAST_ITERATIONS_TO_STALL = 100
_ROUND_DIVISOR = 5  # A round takes a fifth of the iterations so far, so at most that share is spent in vain.


@dataclass(frozen=True)
class Labelling:
    """A solver's labels, with their energy and a lower bound on the optimum.

    `stalled` says that the gap had stopped closing, as it does where the relaxation is not tight.
    """

    labels: NDArray[Any]
    energy: float
    lower_bound: float
    iterations: int
    converged: bool
    stalled: bool


class Search:
    """Keeps a solver's score. Its energies and bounds are above `floor`, the sum of each term's least cost."""

    def __init__(
        self,
        labels: NDArray[Any],
        energy: float,
        floor: float,
        tolerance: float | None,
        max_iterations: int | None,
        progress: Progress,
    ) -> None:
        self.labels = labels
        self.energy = energy
        self.floor = floor
        self.progress = progress
        self.tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
        self.limit = max_iterations or DEFAULT_ITERATIONS
        self.bound = 0.0
        self.iterations = 0
        self.stalled = False
        self._may_stall = max_iterations is None and self.tolerance > 0
        self._gaps: list[tuple[int, float]] = []  # after so many iterations

    def offer(self, labels: NDArray[Any], energy: float) -> None:
        """Keep a labelling if it is the best so far."""
        if energy < self.energy:
            self.labels = labels.copy()
            self.energy = energy

    def prove(self, bound: float) -> None:
        """Keep a lower bound if it is the best so far."""
        self.bound = max(self.bound, bound * (1 - _SUM_ROUNDING))

    def report_progress(self) -> None:
        """Report the share of the iterations that is spent. This raises if the work was cancelled."""
        self.progress(self.iterations / self.limit)

    @property
    def gap(self) -> float:
        """How far the best labelling may lie above the optimum."""
        return self.energy - self.bound

    @property
    def converged(self) -> bool:
        """Whether the gap proves the tolerance."""
        return self.energy < math.inf and self.gap <= (self.tolerance + _EXACT) * self.energy

    @property
    def is_finished(self) -> bool:
        """Whether the tolerance is proven, or the iterations are spent."""
        return self.converged or self.iterations >= self.limit

    def _has_stalled(self) -> bool:
        """Return whether doubling the work again would gain under half the tolerance, and not reach it."""
        earlier_gaps = [gap for iterations, gap in self._gaps if 2 * iterations <= self.iterations]
        self._gaps.append((self.iterations, self.gap))
        if self.iterations < _LEAST_ITERATIONS_TO_STALL:
            return False
        last_gain = earlier_gaps[-1] - self.gap
        wanted_gap = self.tolerance * self.energy
        return last_gain < min(self.gap - wanted_gap, wanted_gap / 2)

    def rounds(self, shortest: int, longest: float = math.inf, until: float = math.inf) -> Iterator[int]:
        """Yield how many iterations to take before the next labelling and bound, for as long as more are wanted."""
        last = min(self.limit, until)
        while not self.converged and self.iterations < last:
            self.stalled = self._may_stall and self._has_stalled()
            if self.stalled:
                return
            self.report_progress()
            wanted = max(shortest, self.iterations // _ROUND_DIVISOR)
            count = int(min(wanted, longest, last - self.iterations))
            self.iterations += count
            yield count

    def caps(self) -> Iterator[float]:
        """Yield the energy at which to cap the costs and solve: once, and again whenever it has fallen far below."""
        while not self.is_finished:
            cap = self.energy
            yield cap
            if self.energy > RECAP_SHARE * cap:
                return
            self.bound = max(self.bound - _CAP_ROUNDING * cap, 0)

    def result(self) -> Labelling:
        """Return the best labelling, with `floor` added to its energy and its bound."""
        return Labelling(
            labels=self.labels,
            energy=self.floor + self.energy,
            lower_bound=self.floor + min(self.bound, self.energy),
            iterations=self.iterations,
            converged=self.converged,
            stalled=self.stalled and not self.converged,
        )


class StepLength:
    """The factor on Polyak's subgradient step, which is halved whenever the bound has not risen for a while."""

    def __init__(self, steps_to_halve: int) -> None:
        self.factor = 1.0
        self._steps_to_halve = steps_to_halve
        self._steps_without_gain = 0

    def record(self, has_gained: bool) -> None:
        """Note whether the last step raised the bound."""
        self._steps_without_gain = 0 if has_gained else self._steps_without_gain + 1
        if (self._steps_without_gain + 1) % self._steps_to_halve == 0:
            self.factor /= 2
