"""Block-coordinate ascent on the dual of one slave a clique: TRW-S for any hypergraph.

Each variable in turn takes what its cliques know from the variables before it, and hands the sum to
the cliques that reach variables after it. The bound never falls.
"""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.constraints import ConstraintSearch
from pdvision.solvers.mrf.hypergraphs.factors import Factors, Shares
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence
from pdvision.solvers.mrf.search import PRECISE_SHARE, Labelling, Search

_ROUNDING = 1e-14  # Of the cap.
_ROUNDS_BEFORE_SEARCH, _FAILURES_AN_ITERATION = 20, 100
_CHUNK_WORK = 100_000_000


@inlined
def _unshared(unary: Any, state: Shares, slots: Any, out: Any) -> None:
    for label in range(len(out)):
        out[label] = unary[label]
    for slot in slots:
        share = state.shares[slot]
        for label in range(len(out)):
            out[label] -= share[label]


@kernel
def _sweep(
    unary: Any, factors: Factors, incidence: Incidence, state: Shares, ends: Any, backwards: int, out: Any
) -> None:
    """`ends` is each clique's lowest variable, and its highest."""
    for step in range(len(unary)):
        node = len(unary) - 1 - step if backwards else step
        slots, onward = incidence.slots[incidence.first[node] : incidence.first[node + 1]], 0
        for slot in slots:
            clique, share = incidence.clique[slot], state.shares[slot]
            onward += ends[1 - backwards, clique] != node
            if ends[backwards, clique] != node or ends[0, clique] == ends[1, clique]:
                packed.message(factors, state, clique, slot, out)
                packed.release(factors, state, clique, slot)
                lowest = packed.least(out)
                for label in range(len(out)):
                    share[label] = lowest - out[label]
                packed.hold(factors, state, clique, slot)
        _unshared(unary[node], state, slots, out)
        lowest, part = packed.least(out), 1 / max(onward, len(slots) - onward, 1)
        for slot in slots:
            clique, share = incidence.clique[slot], state.shares[slot]
            if ends[1 - backwards, clique] != node:
                packed.release(factors, state, clique, slot)
                for label in range(len(out)):
                    share[label] += part * (out[label] - lowest)
                packed.hold(factors, state, clique, slot)


@kernel
def _bound(unary: Any, factors: Factors, incidence: Incidence, state: Shares, out: Any) -> float:
    total = 0.0
    for node in range(len(unary)):
        _unshared(unary[node], state, incidence.slots[incidence.first[node] : incidence.first[node + 1]], out)
        total += packed.least(out)
    for clique in range(len(factors.kind)):
        slot = factors.first_slot[clique]
        packed.message(factors, state, clique, slot, out)
        for label in range(len(out)):
            out[label] += state.shares[slot, label]
        total += packed.least(out)
    return total


@kernel
def _decode(unary: Any, factors: Factors, incidence: Incidence, state: Shares, scratch: Any, labels: Any) -> None:
    """Each variable takes its best label, given those before it. Uses `state` up."""
    score, out = scratch[0], scratch[1]
    for node in range(len(unary)):
        slots = incidence.slots[incidence.first[node] : incidence.first[node + 1]]
        for label in range(len(out)):
            score[label] = unary[node, label]
        for slot in slots:
            packed.message(factors, state, incidence.clique[slot], slot, out)
            for label in range(len(out)):
                score[label] += out[label]
        labels[node] = best = packed.cheapest(score)
        for slot in slots:
            packed.fix(factors, state, incidence.clique[slot], slot, best)


@kernel
def _add_messages(factors: Factors, incidence: Incidence, state: Shares, out: Any, beliefs: Any) -> None:
    for slot in range(len(factors.nodes)):
        packed.message(factors, state, incidence.clique[slot], slot, out)
        for label in range(len(out)):
            beliefs[factors.nodes[slot], label] += out[label]


class Ascent:
    """`unary` is (variables, labels) and, like the factors, finite."""

    def __init__(self, unary: NDArray[np.float64], factors: Factors) -> None:
        self.unary, self.factors, self.incidence = unary, factors, Incidence.of(factors, len(unary))
        self.state, self.scratch = Shares.zeros(factors, unary.shape[1]), np.empty((2, unary.shape[1]))
        self.ends = np.array([end.reduceat(factors.nodes, factors.first_slot[:-1]) for end in (np.minimum, np.maximum)])
        work = self.state.shares.size + np.dot(factors.count, np.diff(factors.first_slot))
        self.longest_round = max(_CHUNK_WORK // max(int(work), 1), 1)

    def iterate(self, count: int) -> float:
        """Returns the lower bound."""
        problem = (self.unary, self.factors, self.incidence, self.state)
        for step in range(2 * count):
            _sweep(*problem, self.ends, step % 2, self.scratch[0])
            if len(self.state.sums):
                packed.recount(self.factors, self.state, 0, len(self.factors.kind))
        return _bound(*problem, self.scratch[0])

    def labelling(self) -> NDArray[np.int32]:
        labels = np.empty(len(self.unary), np.int32)
        _decode(self.unary, self.factors, self.incidence, self.state.copy(), self.scratch, labels)
        return labels

    def beliefs(self) -> NDArray[np.float64]:
        """What each label seems to cost, given all that its variable has heard."""
        beliefs = self.unary.copy()
        _add_messages(self.factors, self.incidence, self.state, self.scratch[0], beliefs)
        return beliefs

    def energy(self, labels: NDArray[np.int32]) -> float:
        return float(self.unary[np.arange(len(labels)), labels].sum() + packed.energy(self.factors, labels))

    def run(self, search: Search) -> bool:
        """Returns whether it stopped because the energy has fallen far below the cap on the costs."""
        ceiling = search.energy
        for count in search.rounds(min(10, self.longest_round), self.longest_round):
            search.prove(self.iterate(count) - _ROUNDING * ceiling)
            labels = self.labelling()
            search.offer(labels, self.energy(labels))
            if search.energy < PRECISE_SHARE * ceiling:
                return True
        return False


def ascend(
    unary: NDArray[np.float64],
    factors: Factors,
    tolerance: float | None,
    max_iterations: int | None,
    progress: Progress,
    start: NDArray[np.int32] | None = None,
) -> Labelling:
    """The energy is infinite if no allowed labelling was found, and the bound too if there is none."""
    least = unary.min(1, keepdims=True)
    factors, finite, cap = factors.capped(unary - least)
    ascent = Ascent(finite, factors)
    labels = ascent.labelling()
    search = Search(labels, ascent.energy(labels), least.sum() + factors.floor, tolerance, max_iterations, progress)
    if start is not None:
        search.offer(start, ascent.energy(start))
    if search.energy >= cap:  # A few rounds of messages say which labels to try first.
        for _ in range(min(_ROUNDS_BEFORE_SEARCH, search.limit)):
            progress(0)
            search.prove(ascent.iterate(1) - _ROUNDING * cap)
        found = None if search.bound > cap / 2 else ConstraintSearch(finite, factors, ascent.incidence, cap)
        if found and found.run(ascent.beliefs(), _FAILURES_AN_ITERATION * search.limit, progress):
            search.offer(found.labels, ascent.energy(found.labels))
        elif not found or found.is_exhausted:
            return dataclasses.replace(search.result(), energy=math.inf, lower_bound=math.inf, converged=False)
        search.bound = 0  # It has the cap's rounding.
    del ascent
    while Ascent(np.minimum(finite, 2 * search.energy), factors.below(2 * search.energy)).run(search):
        pass
    result = search.result()
    if search.energy < cap:
        return result
    bound = math.inf if search.bound > cap / 2 else result.lower_bound
    return dataclasses.replace(result, energy=math.inf, lower_bound=bound, converged=False)
