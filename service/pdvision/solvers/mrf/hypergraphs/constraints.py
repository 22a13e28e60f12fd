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
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence, places_of

_GOING, _FOUND, _EXHAUSTED = range(3)
# Places in `_Tree.counters`. All variables before `_FIRST_OPEN` have one label left.
_TRAIL_LENGTH, _QUEUE_LENGTH, _DEPTH, _FAILURES, _WORK, _NEXT_RESTART, _FIRST_OPEN = _COUNTERS = range(7)
_NODE, _LABEL, _TRAIL_BEFORE, _OPEN_BEFORE = range(4)  # Columns of `_Tree.decisions`; the trail has the first two.
_FIRST_RESTART = 50  # failures
_WINDOW = 1000  # Variables that one choice looks at.
_WORK_PER_CHUNK = 30_000_000  # In costs read: a few tenths of a second between two calls of `progress`.


class _Tree(NamedTuple):
    """The state of the search. A label that is ruled out costs `cap` in each of its variable's `shares`."""

    factors: Factors
    incidence: Incidence
    shares: Shares
    cap: float
    allowed: Any  # (variables, labels)
    sizes: Any  # how many labels each variable has left
    blame: Any  # how often a clique of each variable has failed
    trail: Any  # the variables and labels that were ruled out, in order
    queue: Any  # the cliques to check again
    is_queued: Any
    decisions: Any
    counters: Any


@inlined
def _set_allowed(tree: _Tree, node: int, label: int, is_allowed: bool) -> None:
    tree.allowed[node, label] = is_allowed
    tree.sizes[node] += 1 if is_allowed else -1
    for place in places_of(tree.incidence, node):
        slot = tree.incidence.slots[place]
        clique = tree.incidence.clique[slot]
        packed.release(tree.factors, tree.shares, clique, slot)
        tree.shares.shares[slot, label] = 0 if is_allowed else tree.cap
        packed.hold(tree.factors, tree.shares, clique, slot)
        if not is_allowed and not tree.is_queued[clique]:
            tree.is_queued[clique] = True
            tree.queue[tree.counters[_QUEUE_LENGTH]] = clique
            tree.counters[_QUEUE_LENGTH] += 1


@kernel
def _rule_out(tree: _Tree, node: int, label: int) -> None:
    entry = tree.trail[tree.counters[_TRAIL_LENGTH]]
    entry[_NODE], entry[_LABEL] = node, label
    tree.counters[_TRAIL_LENGTH] += 1
    _set_allowed(tree, node, label, False)


@inlined
def _revise(tree: _Tree, clique: int, out: Any) -> bool:
    """Rule out the labels that a clique cannot support. Return whether each of its variables still has one."""
    factors = tree.factors
    for slot in packed.clique_slots(factors, clique):
        packed.message(factors, tree.shares, clique, slot, out)
        tree.counters[_WORK] += factors.count[clique] + len(out)
        node = factors.nodes[slot]
        for label in range(len(out)):
            if tree.allowed[node, label] and out[label] > tree.cap / 2:
                _rule_out(tree, node, label)
        if not tree.sizes[node]:
            for blamed in packed.clique_slots(factors, clique):
                tree.blame[factors.nodes[blamed]] += 1
            return False
    return True


@kernel
def _propagate(tree: _Tree, out: Any) -> bool:
    """Empty the queue, and return whether every variable still has a label."""
    is_consistent = True
    while tree.counters[_QUEUE_LENGTH]:
        tree.counters[_QUEUE_LENGTH] -= 1
        clique = tree.queue[tree.counters[_QUEUE_LENGTH]]
        if is_consistent:
            is_consistent = _revise(tree, clique, out)
        tree.is_queued[clique] = False
    return is_consistent


@kernel
def _undo(tree: _Tree, depth: int) -> None:
    """Go back to before the decision at that depth."""
    decision = tree.decisions[depth]
    tree.counters[_DEPTH] = depth
    tree.counters[_FIRST_OPEN] = decision[_OPEN_BEFORE]
    while tree.counters[_TRAIL_LENGTH] > decision[_TRAIL_BEFORE]:
        tree.counters[_TRAIL_LENGTH] -= 1
        entry = tree.trail[tree.counters[_TRAIL_LENGTH]]
        _set_allowed(tree, entry[_NODE], entry[_LABEL], True)


@inlined
def _most_constrained(tree: _Tree) -> int:
    """Return the open variable with the fewest labels for its failures, of those near the first."""
    best = first = tree.counters[_FIRST_OPEN]
    end = min(first + _WINDOW, len(tree.sizes))
    for node in range(first, end):
        if tree.sizes[node] > 1 and tree.sizes[node] * tree.blame[best] < tree.sizes[best] * tree.blame[node]:
            best = node
    tree.counters[_WORK] += end - first
    return best


@inlined
def _decide(tree: _Tree, node: int, beliefs: Any) -> None:
    """Give a variable the allowed label of the lowest belief."""
    best = -1
    for label in range(len(beliefs)):
        if tree.allowed[node, label] and (best < 0 or beliefs[label] < beliefs[best]):
            best = label
    decision = tree.decisions[tree.counters[_DEPTH]]
    decision[_NODE], decision[_LABEL] = node, best
    decision[_TRAIL_BEFORE] = tree.counters[_TRAIL_LENGTH]
    decision[_OPEN_BEFORE] = tree.counters[_FIRST_OPEN]
    tree.counters[_DEPTH] += 1
    for label in range(len(beliefs)):
        if label != best and tree.allowed[node, label]:
            _rule_out(tree, node, label)


@kernel
def _advance(tree: _Tree, beliefs: Any, out: Any, most_failures: int) -> int:
    """Search for one chunk of work, and return `_GOING`, `_FOUND` or `_EXHAUSTED`."""
    counters = tree.counters
    variables = len(tree.sizes)
    counters[_WORK] = 0
    while counters[_WORK] < _WORK_PER_CHUNK and counters[_FAILURES] < most_failures:
        if not _propagate(tree, out):
            if not counters[_DEPTH]:
                return _EXHAUSTED
            counters[_FAILURES] += 1
            last = counters[_DEPTH] - 1
            _undo(tree, last)
            _rule_out(tree, tree.decisions[last, _NODE], tree.decisions[last, _LABEL])
            continue
        if counters[_DEPTH] and counters[_FAILURES] >= counters[_NEXT_RESTART]:
            counters[_NEXT_RESTART] = 2 * counters[_FAILURES]
            _undo(tree, 0)
        while counters[_FIRST_OPEN] < variables and tree.sizes[counters[_FIRST_OPEN]] == 1:
            counters[_FIRST_OPEN] += 1
        if counters[_FIRST_OPEN] == variables:
            return _FOUND
        node = _most_constrained(tree)
        _decide(tree, node, beliefs[node])
    return _GOING


class ConstraintSearch:
    """The search for an allowed labelling. Forbidden entries cost `cap`, and any allowed labelling under half of it."""

    def __init__(self, unary: NDArray[np.float64], factors: Factors, incidence: Incidence, cap: float) -> None:
        variables, labels = unary.shape
        cliques = len(factors.kind)
        allowed = unary < cap / 2
        shares = Shares.zeros(factors, labels)
        shares.shares[:] = cap * ~allowed[factors.nodes]
        packed.recount(factors, shares, 0, cliques)
        counters = np.zeros(len(_COUNTERS), np.int64)
        counters[_QUEUE_LENGTH] = cliques
        counters[_NEXT_RESTART] = _FIRST_RESTART
        self._status = _GOING
        self._tree = _Tree(
            factors,
            incidence,
            shares,
            cap,
            allowed,
            sizes=allowed.sum(1),
            blame=1 + np.diff(incidence.first),
            trail=np.empty((unary.size, 2), np.int32),
            queue=np.arange(cliques),
            is_queued=np.ones(cliques, bool),
            decisions=np.empty((variables, 4), np.int64),
            counters=counters,
        )

    def run(self, beliefs: NDArray[np.float64], most_failures: int, progress: Progress) -> bool:
        """Search, trying the labels of low belief first. Return whether `labels` are found."""
        while self._status == _GOING and self._tree.counters[_FAILURES] < most_failures:
            progress(0)
            self._status = _advance(self._tree, beliefs, np.empty(beliefs.shape[1]), most_failures)
        return self._status == _FOUND

    @property
    def is_exhausted(self) -> bool:
        """Whether it is proven that every labelling is forbidden."""
        return self._status == _EXHAUSTED

    @property
    def labels(self) -> NDArray[np.int32]:
        """The allowed labelling, once it is found."""
        return self._tree.allowed.argmax(1).astype(np.int32)
