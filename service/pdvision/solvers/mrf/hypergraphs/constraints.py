"""A labelling that breaks no hard constraint, or the proof that there is none.

It is a depth-first search that keeps every clique arc consistent, branches on the variable with the fewest labels
for the most failures (Boussemart et al., 2004), and restarts after ever more failures.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.factors import Factors, Shares
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence

_GOING, _FOUND, _EXHAUSTED = range(3)
_TRAIL, _QUEUE, _DEPTH, _FAILURES, _WORK, _NEXT_RESTART, _OPEN = range(7)
_WINDOW = 1000  # Variables that one choice looks at.
_CHUNK_WORK = 30_000_000


class _Tree(NamedTuple):
    """A label that is ruled out costs `cap` in each of its variable's `shares`."""

    factors: Factors
    incidence: Incidence
    shares: Shares
    cap: float
    allowed: Any
    sizes: Any
    blame: Any
    trail: Any  # the variables and labels that were ruled out
    queue: Any
    queued: Any
    decisions: Any  # a variable, its label, the trail's length and the first open variable
    counters: Any


@inlined
def _mark(tree: _Tree, node: int, label: int, allowed: bool) -> None:
    tree.allowed[node, label] = allowed
    tree.sizes[node] += 1 if allowed else -1
    for slot in tree.incidence.slots[tree.incidence.first[node] : tree.incidence.first[node + 1]]:
        clique = tree.incidence.clique[slot]
        packed.release(tree.factors, tree.shares, clique, slot)
        tree.shares.shares[slot, label] = 0 if allowed else tree.cap
        packed.hold(tree.factors, tree.shares, clique, slot)
        if not (allowed or tree.queued[clique]):
            tree.queued[clique], tree.queue[tree.counters[_QUEUE]] = True, clique
            tree.counters[_QUEUE] += 1


@kernel
def _rule_out(tree: _Tree, node: int, label: int) -> None:
    tree.trail[tree.counters[_TRAIL], 0], tree.trail[tree.counters[_TRAIL], 1] = node, label
    tree.counters[_TRAIL] += 1
    _mark(tree, node, label, False)


@kernel
def _propagate(tree: _Tree, out: Any) -> bool:
    """Empties the queue. Returns whether every variable still has a label."""
    factors, consistent = tree.factors, True
    while tree.counters[_QUEUE]:
        tree.counters[_QUEUE] -= 1
        clique = tree.queue[tree.counters[_QUEUE]]
        first, end = factors.first_slot[clique], factors.first_slot[clique + 1]
        for slot in range(first, end):
            if not consistent:
                break
            packed.message(factors, tree.shares, clique, slot, out)
            tree.counters[_WORK] += factors.count[clique] + len(out)
            node = factors.nodes[slot]
            for label in range(len(out)):
                if tree.allowed[node, label] and out[label] > tree.cap / 2:
                    _rule_out(tree, node, label)
            if not tree.sizes[node]:
                consistent = False
                for blamed in factors.nodes[first:end]:
                    tree.blame[blamed] += 1
        tree.queued[clique] = False
    return consistent


@kernel
def _undo(tree: _Tree, depth: int) -> None:
    """Back to before that decision."""
    tree.counters[_DEPTH], tree.counters[_OPEN] = depth, tree.decisions[depth, 3]
    while tree.counters[_TRAIL] > tree.decisions[depth, 2]:
        tree.counters[_TRAIL] -= 1
        _mark(tree, tree.trail[tree.counters[_TRAIL], 0], tree.trail[tree.counters[_TRAIL], 1], True)


@kernel
def _advance(tree: _Tree, beliefs: Any, out: Any, most_failures: int) -> int:
    counters, count = tree.counters, len(tree.sizes)
    counters[_WORK] = 0
    while counters[_WORK] < _CHUNK_WORK and counters[_FAILURES] < most_failures:
        if not _propagate(tree, out):
            if not counters[_DEPTH]:
                return _EXHAUSTED
            counters[_FAILURES] += 1
            last = counters[_DEPTH] - 1
            _undo(tree, last)
            _rule_out(tree, tree.decisions[last, 0], tree.decisions[last, 1])
            continue
        if counters[_DEPTH] and counters[_FAILURES] >= counters[_NEXT_RESTART]:
            counters[_NEXT_RESTART] = 2 * counters[_FAILURES]
            _undo(tree, 0)
        while counters[_OPEN] < count and tree.sizes[counters[_OPEN]] == 1:
            counters[_OPEN] += 1
        if counters[_OPEN] == count:
            return _FOUND
        node, label = counters[_OPEN], -1
        for other in range(node, min(node + _WINDOW, count)):
            if tree.sizes[other] > 1 and tree.sizes[other] * tree.blame[node] < tree.sizes[node] * tree.blame[other]:
                node = other
        counters[_WORK] += min(_WINDOW, count)
        for other in range(len(out)):
            if tree.allowed[node, other] and (label < 0 or beliefs[node, other] < beliefs[node, label]):
                label = other
        for at, value in enumerate((node, label, counters[_TRAIL], counters[_OPEN])):
            tree.decisions[counters[_DEPTH], at] = value
        counters[_DEPTH] += 1
        for other in range(len(out)):
            if other != label and tree.allowed[node, other]:
                _rule_out(tree, node, other)
    return _GOING


class ConstraintSearch:
    """Forbidden entries cost `cap`, and any allowed labelling less than half of it."""

    def __init__(self, unary: NDArray[np.float64], factors: Factors, incidence: Incidence, cap: float) -> None:
        allowed, cliques, shares = unary < cap / 2, len(factors.kind), Shares.zeros(factors, unary.shape[1])
        shares.shares[:] = cap * ~allowed[factors.nodes]
        packed.recount(factors, shares, 0, cliques)
        counters = np.zeros(7, np.int64)
        counters[[_QUEUE, _NEXT_RESTART]] = cliques, 50
        domains = allowed, allowed.sum(1), 1 + np.diff(incidence.first), np.empty((unary.size, 2), np.int32)
        stacks = np.arange(cliques), np.ones(cliques, bool), np.empty((len(unary), 4), np.int64)
        self._tree, self._state = _Tree(factors, incidence, shares, cap, *domains, *stacks, counters), _GOING

    def run(self, beliefs: NDArray[np.float64], most_failures: int, progress: Progress) -> bool:
        """Tries the labels of low belief first. Returns whether it has found `labels`."""
        while self._state == _GOING and self._tree.counters[_FAILURES] < most_failures:
            progress(0)
            self._state = _advance(self._tree, beliefs, np.empty(beliefs.shape[1]), most_failures)
        return self._state == _FOUND

    @property
    def is_exhausted(self) -> bool:
        return self._state == _EXHAUSTED

    @property
    def labels(self) -> NDArray[np.int32]:
        return self._tree.allowed.argmax(1).astype(np.int32)
