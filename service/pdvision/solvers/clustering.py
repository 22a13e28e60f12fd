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
from pdvision.solvers.mrf.search import Labelling, Search

_DEFAULT_ITERATIONS = 300
_ROUNDING = 2**-23  # Of the distances.
_PATIENCE = 15  # Steps without a better bound, before their length is halved.


@allocating
def _squared_distances(columns: Any) -> Any:
    """From differences: the faster way by products would not give equal points a distance of 0."""
    count = columns.shape[1]
    distances, row = np.empty((count, count), np.float32), np.empty(count)
    for point in range(count):
        row[:] = 0
        for column in columns:
            for other in range(count):
                row[other] += (column[other] - column[point]) ** 2
        distances[point] = row
    return distances


@kernel
def _offers(distances: Any, prices: Any, offers: Any) -> None:
    """What all points together would save by each exemplar, if they now pay `prices`."""
    for exemplar in range(len(offers)):
        offers[exemplar] = 0
    for point in range(len(prices)):
        row = distances[point]
        for exemplar in range(len(offers)):
            offers[exemplar] += max(prices[point] - row[exemplar], 0)


class _Clustering:
    def __init__(self, points: NDArray[Any], penalty: float) -> None:
        self.distances, self.penalty = _squared_distances(np.ascontiguousarray(points.T, np.float64)), penalty

    def offers(self, prices: NDArray[Any]) -> NDArray[np.float64]:
        offers = np.empty(len(prices))
        _offers(self.distances, prices.astype(np.float64), offers)
        return offers

    def energy(self, exemplars: NDArray[Any]) -> float:
        return float(self.distances[exemplars].min(0).sum(dtype=np.float64) + self.penalty * len(exemplars))

    def _recentred(self, exemplars: NDArray[Any]) -> NDArray[Any]:
        nearest = self.distances[exemplars].argmin(0)
        clusters = [np.flatnonzero(nearest == cluster) for cluster in np.unique(nearest)]
        return np.array([members[self.distances[np.ix_(members, members)].sum(1).argmin()] for members in clusters])

    def _thinned(self, exemplars: NDArray[Any]) -> NDArray[Any]:
        """Drops those that save less than they cost, many at a time if none is another's second choice."""
        while len(exemplars) > 1:
            rows, points = self.distances[exemplars], np.arange(len(self.distances))
            nearest = rows.argmin(0)
            best, rows[nearest, points] = rows[nearest, points], np.inf
            second = rows.argmin(0)
            losses = np.bincount(nearest, rows[second, points] - best, len(exemplars))
            dropped, needed = np.zeros((2, len(exemplars)), bool)
            for index in np.argsort(losses)[: np.count_nonzero(losses < self.penalty)]:
                heirs = second[nearest == index]
                if not needed[index] and not dropped[heirs].any():
                    dropped[index] = needed[heirs] = True
            if not dropped.any():
                break
            exemplars = exemplars[~dropped]
        return exemplars

    def _grown(self, exemplars: NDArray[Any]) -> NDArray[Any]:
        """Adds the best offer, which moving the others may yet justify, and each further one that pays."""
        paid, added = self.distances[exemplars].min(0), list[int]()
        offers = self.offers(paid)
        for index in np.argsort(-offers)[: max(np.count_nonzero(offers > self.penalty), 1)]:
            if not added or np.maximum(paid - self.distances[index], 0).sum() > self.penalty:
                paid = np.minimum(paid, self.distances[index])
                added.append(index)
        return np.append(exemplars, added)

    def improved(self, exemplars: NDArray[Any]) -> NDArray[Any]:
        """Drops, moves and adds exemplars for as long as that lowers the energy."""
        best = self._thinned(exemplars)
        while True:
            moved = self._recentred(best)
            better = min(self._thinned(moved), self._thinned(self._recentred(self._grown(moved))), key=self.energy)
            if self.energy(better) >= self.energy(best):
                return best
            best = better


def cluster(
    points: NDArray[Any],
    penalty: float,
    tolerance: float | None = None,
    max_iterations: int | None = None,
    progress: Progress = silent,
) -> Labelling:
    """The labels are each point's exemplar. Distances are squared Euclidean, rounded to float32."""
    # A power of two scales exactly, and brings the distances within float32's range.
    unit = 2.0 ** round(math.log2(float(np.ptp(points, axis=0).max()) or 1))
    problem, penalty = _Clustering(points / unit, penalty / unit**2), penalty / unit**2
    distances = problem.distances
    exemplars = problem.improved(np.array([distances.sum(1).argmin()]))
    search = Search(exemplars, problem.energy(exemplars), 0, tolerance, max_iterations, progress)
    search.limit = max_iterations or _DEFAULT_ITERATIONS
    prices = distances[exemplars].min(0).astype(np.float64)
    length, waited, direction = 1.0, 0, np.zeros(len(points))
    for count in search.rounds(20, 100):
        for _ in range(count):
            progress(search.iterations / search.limit)
            surplus = problem.offers(prices) - penalty
            opened = np.flatnonzero(surplus > 0)
            value = prices.sum() - surplus[opened].sum()
            waited = 0 if value > search.bound else waited + 1
            length /= 2 if waited % _PATIENCE == _PATIENCE - 1 else 1
            search.prove(value - _ROUNDING * np.abs(prices).sum())
            direction = 0.6 * direction + 1 - (distances[opened] < prices).sum(0)
            prices = prices + length * (search.energy - value) / max(direction @ direction, 1) * direction
        for wanted in {max(len(opened), 1), len(search.labels), 3 * len(search.labels)}:
            exemplars = problem.improved(np.argsort(-surplus)[:wanted])
            search.offer(exemplars, problem.energy(exemplars))
    exemplars = np.sort(search.labels)
    search.labels = exemplars[distances[exemplars].argmin(0)]
    found = search.result()
    return dataclasses.replace(found, energy=found.energy * unit**2, lower_bound=found.lower_bound * unit**2)


def compile_kernels() -> None:
    cluster(np.eye(3), 1.0)
