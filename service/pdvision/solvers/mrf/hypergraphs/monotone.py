"""Block-coordinate ascent on the dual of one slave a clique: TRW-S for any hypergraph.

Each variable in turn takes what its cliques know from the variables before it, and hands the sum to
the cliques that reach variables after it. The bound never falls.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress, silent
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.constraints import ConstraintSearch
from pdvision.solvers.mrf.hypergraphs.factors import Factors, Shares
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence, places_of
from pdvision.solvers.mrf.search import RECAP_SHARE, Labelling, Search

_ROUNDING = 1e-14  # What a bound may owe to rounding, as a share of the cap on the costs.
_SHORTEST_ROUND = 10  # iterations
_ITERATIONS_BEFORE_SEARCH = 20  # Their messages tell the search for an allowed labelling which labels to try first.
_FAILURES_PER_ITERATION = 100  # That search may fail so often for each of `max_iterations`.
_COSTS_PER_CHUNK = 30_000_000  # A few tenths of a second between two calls of `progress`.


class _Problem(NamedTuple):
    unary: Any
    factors: Factors
    incidence: Incidence
    lowest_nodes: Any  # of each clique
    highest_nodes: Any


@inlined
def _unshared(problem: _Problem, state: Shares, node: int, out: Any) -> None:
    """Find the part of a variable's unary cost that none of its cliques holds."""
    for label in range(len(out)):
        out[label] = problem.unary[node, label]
    for place in places_of(problem.incidence, node):
        slot = problem.incidence.slots[place]
        share = state.shares[slot]
        for label in range(len(out)):
            out[label] -= share[label]


@inlined
def _take_from_clique(factors: Factors, state: Shares, clique: int, slot: int, out: Any) -> None:
    """Set a slot's share so that the clique no longer prefers any label of that variable."""
    packed.message(factors, state, clique, slot, out)
    packed.release(factors, state, clique, slot)
    least = packed.least(out)
    share = state.shares[slot]
    for label in range(len(out)):
        share[label] = least - out[label]
    packed.hold(factors, state, clique, slot)


@kernel
def _sweep(problem: _Problem, state: Shares, first: int, end: int, backwards: bool, out: Any) -> None:
    factors = problem.factors
    visited_first = problem.highest_nodes if backwards else problem.lowest_nodes
    visited_last = problem.lowest_nodes if backwards else problem.highest_nodes
    for visit in range(end - first):
        node = end - 1 - visit if backwards else first + visit
        places = places_of(problem.incidence, node)
        onward = 0
        for place in places:
            slot = problem.incidence.slots[place]
            clique = problem.incidence.clique[slot]
            onward += visited_last[clique] != node
            if visited_first[clique] != node or visited_last[clique] == node:
                _take_from_clique(factors, state, clique, slot, out)
        _unshared(problem, state, node, out)
        least = packed.least(out)
        part = 1 / max(onward, len(places) - onward, 1)
        for place in places:
            slot = problem.incidence.slots[place]
            clique = problem.incidence.clique[slot]
            if visited_last[clique] != node:
                packed.release(factors, state, clique, slot)
                share = state.shares[slot]
                for label in range(len(out)):
                    share[label] += part * (out[label] - least)
                packed.hold(factors, state, clique, slot)


@kernel
def _bound(problem: _Problem, state: Shares, first: int, end: int, out: Any) -> float:
    """Return the least costs of those variables, and of the cliques whose first slot they fill."""
    total = 0.0
    for node in range(first, end):
        _unshared(problem, state, node, out)
        total += packed.least(out)
        for place in places_of(problem.incidence, node):
            slot = problem.incidence.slots[place]
            clique = problem.incidence.clique[slot]
            if slot == problem.factors.first_slot[clique]:
                packed.message(problem.factors, state, clique, slot, out)
                for label in range(len(out)):
                    out[label] += state.shares[slot, label]
                total += packed.least(out)
    return total


@kernel
def _find_belief(problem: _Problem, state: Shares, node: int, out: Any, belief: Any) -> None:
    """Sum a variable's unary cost and the messages from all its cliques."""
    for label in range(len(out)):
        belief[label] = problem.unary[node, label]
    for place in places_of(problem.incidence, node):
        slot = problem.incidence.slots[place]
        packed.message(problem.factors, state, problem.incidence.clique[slot], slot, out)
        for label in range(len(out)):
            belief[label] += out[label]


@kernel
def _find_beliefs(problem: _Problem, state: Shares, first: int, end: int, out: Any, beliefs: Any) -> None:
    for node in range(first, end):
        _find_belief(problem, state, node, out, beliefs[node])


@kernel
def _decode(problem: _Problem, state: Shares, first: int, end: int, out: Any, belief: Any, labels: Any) -> None:
    """Give each variable its best label, given those before it. This uses `state` up."""
    for node in range(first, end):
        _find_belief(problem, state, node, out, belief)
        labels[node] = packed.cheapest(belief)
        for place in places_of(problem.incidence, node):
            slot = problem.incidence.slots[place]
            packed.fix(problem.factors, state, problem.incidence.clique[slot], slot, labels[node])


def _chunks_of_equal_work(factors: Factors, variables: int, labels: int) -> list[tuple[int, int]]:
    """Return the first variable and the end of each chunk. A message reads each cost of its clique."""
    slot_work = np.repeat(factors.count + labels, np.diff(factors.first_slot))
    work_so_far = np.cumsum(np.bincount(factors.nodes, slot_work, variables) + labels)
    starts = np.flatnonzero(np.diff(work_so_far // _COSTS_PER_CHUNK, prepend=-1))
    return list(itertools.pairwise([*starts.tolist(), variables]))


class Ascent:
    """The shares of a hypergraph, as they rise. `unary` is (variables, labels) and, like the factors, finite."""

    def __init__(self, unary: NDArray[np.float64], factors: Factors, progress: Progress = silent) -> None:
        variables, labels = unary.shape
        progress(0)
        self.unary = unary
        self.factors = factors
        self.incidence = Incidence.of(factors, variables)
        lowest = np.minimum.reduceat(factors.nodes, factors.first_slot[:-1])
        highest = np.maximum.reduceat(factors.nodes, factors.first_slot[:-1])
        self._problem = _Problem(unary, factors, self.incidence, lowest, highest)
        self._state = Shares.zeros(factors, labels)
        self._scratch = np.empty(labels)
        self._all_chunks = _chunks_of_equal_work(factors, variables, labels)
        self._progress = progress

    def _chunks(self, backwards: bool = False) -> Iterator[tuple[int, int]]:
        """Yield the chunks of variables, and let the work be cancelled in between."""
        for chunk in reversed(self._all_chunks) if backwards else self._all_chunks:
            self._progress(0)
            yield chunk

    def iterate(self, count: int) -> float:
        """Pass forwards and backwards so many times, and return the lower bound."""
        for backwards in (False, True) * count:
            for first, end in self._chunks(backwards):
                _sweep(self._problem, self._state, first, end, backwards, self._scratch)
            if len(self._state.sums):
                packed.recount(self.factors, self._state, 0, len(self.factors.kind))
        return sum(_bound(self._problem, self._state, first, end, self._scratch) for first, end in self._chunks())

    def labelling(self) -> NDArray[np.int32]:
        """Return the labels that the shares suggest."""
        labels = np.empty(len(self.unary), np.int32)
        state = self._state.copy()
        belief = np.empty_like(self._scratch)
        for first, end in self._chunks():
            _decode(self._problem, state, first, end, self._scratch, belief, labels)
        return labels

    def beliefs(self) -> NDArray[np.float64]:
        """Return what each label seems to cost each variable, given the messages from its cliques."""
        beliefs = np.empty_like(self.unary)
        for first, end in self._chunks():
            _find_beliefs(self._problem, self._state, first, end, self._scratch, beliefs)
        return beliefs

    def energy(self, labels: NDArray[np.int32]) -> float:
        """Return the energy of a labelling, above the factors' `floor`."""
        return float(self.unary[np.arange(len(labels)), labels].sum() + packed.energy(self.factors, labels))

    def run(self, search: Search) -> bool:
        """Iterate as the search wants. Return whether it stopped early, so that the costs can be capped lower."""
        cap = search.energy
        for count in search.rounds(_SHORTEST_ROUND):
            search.prove(self.iterate(count) - _ROUNDING * cap)
            labels = self.labelling()
            search.offer(labels, self.energy(labels))
            if search.energy < RECAP_SHARE * cap:
                return True
        return False


def _seek_allowed_labelling(ascent: Ascent, search: Search, cap: float) -> bool:
    """Offer the search a labelling without any forbidden term, which costs `cap`. Return whether one may exist."""
    for _ in range(min(_ITERATIONS_BEFORE_SEARCH, search.limit)):
        search.prove(ascent.iterate(1) - _ROUNDING * cap)
    if search.bound > cap / 2:
        return False
    search.bound = 0  # It has the cap's rounding.
    constraints = ConstraintSearch(ascent.unary, ascent.factors, ascent.incidence, cap)
    if constraints.run(ascent.beliefs(), _FAILURES_PER_ITERATION * search.limit, search.progress):
        search.offer(constraints.labels, ascent.energy(constraints.labels))
    return not constraints.is_exhausted


def ascend(
    unary: NDArray[np.float64],
    factors: Factors,
    tolerance: float | None,
    max_iterations: int | None,
    progress: Progress,
    start: NDArray[np.int32] | None = None,
) -> Labelling:
    """Minimise `unary` (variables, labels) plus the factors.

    The energy is infinite if no allowed labelling was found, and the bound too if there is none.
    """
    least = unary.min(1, keepdims=True)
    factors, finite_unary, cap = factors.capped(unary - least)
    ascent = Ascent(finite_unary, factors, progress)
    labels = ascent.labelling()
    search = Search(labels, ascent.energy(labels), least.sum() + factors.floor, tolerance, max_iterations, progress)
    if start is not None:
        search.offer(start, ascent.energy(start))
    if search.energy >= cap and not _seek_allowed_labelling(ascent, search, cap):
        return dataclasses.replace(search.result(), energy=math.inf, lower_bound=math.inf, converged=False)
    del ascent

    needs_lower_cap = True
    while needs_lower_cap:
        ceiling = 2 * search.energy
        needs_lower_cap = Ascent(np.minimum(finite_unary, ceiling), factors.below(ceiling), progress).run(search)
    result = search.result()
    if search.energy < cap:
        return result
    bound = math.inf if search.bound > cap / 2 else result.lower_bound
    return dataclasses.replace(result, energy=math.inf, lower_bound=bound, converged=False)
