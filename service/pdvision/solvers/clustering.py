"""Exemplar clustering: minimises Σ_p d(p, its exemplar) + penalty * the number of exemplars.

The bound is that of the dual decomposition with one slave a point. Its offsets follow from one
price a point, so the subgradient runs on those. Labellings come from local search.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.search import Labelling, Search, StepLength

_DEFAULT_ITERATIONS = 300
_ROUNDING = 2**-23  # Of the distances.
_STEPS_TO_HALVE = 15  # Without a better bound, before their length is halved.
_MOMENTUM = 0.6
_SHORTEST_ROUND, _LONGEST_ROUND = 20, 100  # Steps between two local searches.
Exemplars = NDArray[np.integer]


@allocating
def _squared_distances(columns: Any) -> Any:
    """Return the distances of all pairs, from differences: the faster way by products would not give equal points 0."""
    count = columns.shape[1]
    distances = np.empty((count, count), np.float32)
    row = np.empty(count)
    for point in range(count):
        row[:] = 0
        for column in columns:
            for other in range(count):
                row[other] += (column[other] - column[point]) ** 2
        distances[point] = row
    return distances


@kernel
def _sum_savings(distances: Any, prices: Any, savings: Any) -> None:
    for point in range(len(prices)):
        row = distances[point]
        for exemplar in range(len(savings)):
            savings[exemplar] += max(prices[point] - row[exemplar], 0)


class _Clustering:
    """The energy of sets of exemplars, and local search among them."""

    def __init__(self, points: NDArray[Any], penalty: float, progress: Progress) -> None:
        self.distances = _squared_distances(np.ascontiguousarray(points.T, np.float64))
        self.penalty = penalty
        self._progress = progress

    def savings(self, prices: NDArray[Any]) -> NDArray[np.float64]:
        """Return what all points together would save by each point as an exemplar, if they now pay `prices`."""
        self._progress(0)
        savings = np.zeros(len(prices))
        _sum_savings(self.distances, prices.astype(np.float64), savings)
        return savings

    def energy(self, exemplars: Exemplars) -> float:
        return float(self.distances[exemplars].min(0).sum(dtype=np.float64) + self.penalty * len(exemplars))

    def _recentred(self, exemplars: Exemplars) -> Exemplars:
        """Return the most central member of each exemplar's cluster."""
        nearest = self.distances[exemplars].argmin(0)
        clusters = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
        return np.array([members[self.distances[np.ix_(members, members)].sum(1).argmin()] for members in clusters])

    def _needless(self, exemplars: Exemplars) -> NDArray[np.bool_]:
        """Return which exemplars to drop: those that save less than they cost, if none is another's second choice."""
        rows = self.distances[exemplars]
        points = np.arange(len(self.distances))
        nearest = rows.argmin(0)
        paid = rows[nearest, points]
        rows[nearest, points] = np.inf
        second = rows.argmin(0)
        losses = np.bincount(nearest, rows[second, points] - paid, len(exemplars))
        is_dropped = np.zeros(len(exemplars), bool)
        is_heir = np.zeros(len(exemplars), bool)
        for index in np.argsort(losses)[: np.count_nonzero(losses < self.penalty)]:
            heirs = second[nearest == index]
            if not is_heir[index] and not is_dropped[heirs].any():
                is_dropped[index] = True
                is_heir[heirs] = True
        return is_dropped

    def _thinned(self, exemplars: Exemplars) -> Exemplars:
        while len(exemplars) > 1:
            self._progress(0)
            is_dropped = self._needless(exemplars)
            if not is_dropped.any():
                break
            exemplars = exemplars[~is_dropped]
        return exemplars

    def _grown(self, exemplars: Exemplars) -> Exemplars:
        """Add the point that saves most, which moving the others may yet justify, and each further one that pays."""
        paid = self.distances[exemplars].min(0)
        savings = self.savings(paid)
        candidates = np.argsort(-savings)[: max(np.count_nonzero(savings > self.penalty), 1)]
        added: list[int] = []
        for index in candidates:
            if not added or np.maximum(paid - self.distances[index], 0).sum() > self.penalty:
                paid = np.minimum(paid, self.distances[index])
                added.append(index)
        return np.append(exemplars, added)

    def improved(self, exemplars: Exemplars) -> Exemplars:
        """Drop, move and add exemplars for as long as that lowers the energy."""
        best = self._thinned(exemplars)
        while True:
            moved = self._recentred(best)
            with_more = self._recentred(self._grown(moved))
            better = min(self._thinned(moved), self._thinned(with_more), key=self.energy)
            if self.energy(better) >= self.energy(best):
                return best
            best = better


def _raise_bound(problem: _Clustering, search: Search) -> None:
    """Take subgradient steps on the points' prices, and start local searches from the exemplars that these favour."""
    prices = problem.distances[search.labels].min(0).astype(np.float64)
    direction = np.zeros(len(prices))
    step_length = StepLength(_STEPS_TO_HALVE)
    for count in search.rounds(_SHORTEST_ROUND, _LONGEST_ROUND):
        for _ in range(count):
            surplus = problem.savings(prices) - problem.penalty
            opened = np.flatnonzero(surplus > 0)
            value = prices.sum() - surplus[opened].sum()
            step_length.record(value > search.bound)
            search.prove(value - _ROUNDING * np.abs(prices).sum())
            exemplars_per_point = (problem.distances[opened] < prices).sum(0)
            direction = _MOMENTUM * direction + 1 - exemplars_per_point
            prices = prices + step_length.factor * (search.energy - value) / max(direction @ direction, 1) * direction
        for wanted in {max(len(opened), 1), len(search.labels), 3 * len(search.labels)}:
            exemplars = problem.improved(np.argsort(-surplus)[:wanted])
            search.offer(exemplars, problem.energy(exemplars))


def cluster(
    points: NDArray[Any],
    penalty: float,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    progress: Progress = silent,
) -> Labelling:
    """Return each point's exemplar as its label. Distances are squared Euclidean, rounded to float32."""
    # A power of two scales exactly, and brings the distances within float32's range.
    unit = 2.0 ** round(math.log2(float(np.ptp(points, axis=0).max()) or 1))
    problem = _Clustering(points / unit, penalty / unit**2, progress)
    most_central = problem.distances.sum(1).argmin()
    exemplars = problem.improved(np.array([most_central]))
    search = Search(exemplars, problem.energy(exemplars), 0, tolerance, max_iterations, progress)
    search.limit = max_iterations or _DEFAULT_ITERATIONS
    _raise_bound(problem, search)
    exemplars = np.sort(search.labels)
    search.labels = exemplars[problem.distances[exemplars].argmin(0)]
    found = search.result()
    return dataclasses.replace(found, energy=found.energy * unit**2, lower_bound=found.lower_bound * unit**2)


def compile_kernels() -> None:
    """Compile the kernels of `cluster`."""
    cluster(np.eye(3), 1.0)
