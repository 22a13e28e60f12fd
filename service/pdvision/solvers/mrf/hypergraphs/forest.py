"""The built-in slave: cliques without a cycle, minimised exactly by dynamic programming."""

import copy
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, check_fit, pack
from pdvision.solvers.mrf.hypergraphs.factors import Factors, Shares
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence, places_of
from pdvision.solvers.sets import root


class Slave(Protocol):
    """A part of an energy that can be minimised exactly, whatever unary costs are added to it."""

    @property
    def nodes(self) -> NDArray[np.integer]:
        """The slave's variables. One that is named twice is two independent copies."""

    def minimise(self, unary: NDArray[np.float64]) -> NDArray[np.integer]:
        """Return the best label for each of `nodes`, with `unary` (nodes, labels) added. It may hold infinities."""

    def energy(self, labels: NDArray[np.integer]) -> float:
        """Return the energy of a label for each of `nodes`, without unary costs."""


@allocating
def _walk(factors: Factors, incidence: Incidence) -> tuple[Any, bool]:
    """Return the slot by which each clique is reached from a root, breadth first, and whether there is no cycle."""
    variables = len(incidence.first) - 1
    is_seen = np.zeros(variables, np.bool_)
    is_entered = np.zeros(len(factors.kind), np.bool_)
    entries = np.empty(len(factors.kind), np.int64)
    queue = np.empty(variables, np.int64)
    entered = visited = queued = 0
    for start in range(variables):
        if not is_seen[start]:
            is_seen[start] = True
            queue[queued] = start
            queued += 1
        while visited < queued:
            for place in places_of(incidence, queue[visited]):
                entry = incidence.slots[place]
                clique = incidence.clique[entry]
                if is_entered[clique]:
                    continue
                is_entered[clique] = True
                entries[entered] = entry
                entered += 1
                for slot in packed.clique_slots(factors, clique):
                    if slot == entry:
                        continue
                    node = factors.nodes[slot]
                    if is_seen[node]:
                        return entries, False
                    is_seen[node] = True
                    queue[queued] = node
                    queued += 1
            visited += 1
    return entries, True


@kernel
def _pass_to_roots(factors: Factors, state: Shares, cliques: Any, entries: Any, beliefs: Any, out: Any) -> None:
    """Add to each variable's `beliefs` the least cost of all that hangs below it."""
    for entry in entries[::-1]:
        clique = cliques[entry]
        for slot in packed.clique_slots(factors, clique):
            for label in range(len(out)):
                state.shares[slot, label] = beliefs[factors.nodes[slot], label] if slot != entry else 0.0
        packed.recount(factors, state, clique, clique + 1)
        packed.message(factors, state, clique, entry, out)
        least = packed.least(out)
        for label in range(len(out)):
            beliefs[factors.nodes[entry], label] += out[label] - least


@kernel
def _label_from_roots(factors: Factors, state: Shares, cliques: Any, entries: Any, out: Any, labels: Any) -> None:
    """Give each clique's variables their best labels, given that of the one by which it is reached."""
    for entry in entries:
        clique = cliques[entry]
        packed.fix(factors, state, clique, entry, labels[factors.nodes[entry]])
        if packed.is_sparse(factors, clique):
            packed.take_best_pattern(factors, state, clique, labels)
            continue
        for slot in packed.clique_slots(factors, clique):
            if slot != entry:
                packed.message(factors, state, clique, slot, out)
                for label in range(len(out)):
                    out[label] += state.shares[slot, label]
                labels[factors.nodes[slot]] = packed.cheapest(out)
                packed.fix(factors, state, clique, slot, labels[factors.nodes[slot]])


@allocating
def _acyclic_parts(factors: Factors, variables: int) -> Any:
    """Return the number of a forest for each clique: the first in which it closes no cycle."""
    parts = np.zeros(len(factors.kind), np.int64)
    unplaced = np.arange(len(factors.kind))
    parent = np.arange(variables)  # The trees of the present forest, as disjoint sets.
    last_clique = np.full(variables, -1)  # The last clique that met each tree.
    part = 0
    while len(unplaced):
        for clique in unplaced:
            for slot in packed.clique_slots(factors, clique):
                parent[factors.nodes[slot]] = factors.nodes[slot]
                last_clique[factors.nodes[slot]] = -1
        for clique in unplaced:
            nodes = factors.nodes[factors.first_slot[clique] : factors.first_slot[clique + 1]]
            closes_cycle = False
            for node in nodes:
                tree = root(parent, node)
                closes_cycle |= last_clique[tree] == clique
                last_clique[tree] = clique
            if closes_cycle:
                parts[clique] = part + 1
                continue
            for node in nodes:
                parent[root(parent, node)] = root(parent, nodes[0])
        part += 1
        unplaced = unplaced[parts[unplaced] == part]
    return parts


class Forest:
    """One slave of cliques that form chains or trees. `single` and `cover` split any cliques into such slaves."""

    def __init__(self, *cliques: Cliques) -> None:
        self._arrange(cliques, pack(cliques), 0)

    @classmethod
    def single(cls, *cliques: Cliques) -> "Forest":
        """Return a slave for each clique, on its own copies of the variables."""
        forest = cls.__new__(cls)
        factors = pack(cliques)
        forest._arrange(cliques, factors, np.arange(len(factors.kind)))
        return forest

    @classmethod
    def cover(cls, *cliques: Cliques) -> "Forest":
        """Return few large trees, which reach the bound of `single` in fewer subgradient steps."""
        forest = cls.__new__(cls)
        factors = pack(cliques)
        forest._arrange(cliques, factors, _acyclic_parts(factors, factors.nodes.max(initial=0) + 1))
        return forest

    def _arrange(self, cliques: tuple[Cliques, ...], factors: Factors, parts: Any) -> None:
        """Give each part its own copies of its variables, and find the order from the roots to the leaves."""
        variables = factors.nodes.max(initial=0) + 1
        part_of_slot = np.repeat(np.broadcast_to(parts, factors.kind.shape), np.diff(factors.first_slot))
        copies, local = np.unique(part_of_slot * variables + factors.nodes, return_inverse=True)
        self.cliques = cliques
        self.nodes = copies % variables
        self._factors = factors._replace(nodes=local)
        self._incidence = Incidence.of(self._factors, len(copies))
        self._entries, acyclic = _walk(self._factors, self._incidence)
        if not acyclic:
            raise ValueError("The cliques form a cycle. Split them with Forest.cover or Forest.single.")

    @property
    def slots(self) -> NDArray[np.integer]:
        """For each variable of each clique in turn, its place in `nodes`."""
        return self._factors.nodes

    def with_costs(self, *cliques: Cliques) -> "Forest":
        """Return the same slaves for other costs on the same cliques, without arranging them again."""
        factors = pack(cliques)
        same_nodes = np.array_equal(factors.nodes, self.nodes[self.slots])
        if not same_nodes or not np.array_equal(factors.first_slot, self._factors.first_slot):
            raise ValueError("The cliques must be on the same variables as before.")
        forest = copy.copy(self)
        forest.cliques = cliques
        forest._factors = factors._replace(nodes=self.slots)
        return forest

    def minimise(self, unary: NDArray[np.float64]) -> NDArray[np.integer]:
        """Return the best label for each of `nodes`, with `unary` (nodes, labels) added."""
        unary = np.asarray(unary)
        if unary.ndim != 2 or len(unary) != len(self.nodes):
            raise ValueError("unary must have one row for each of the slave's nodes.")
        check_fit(self.cliques, unary, self.nodes)
        lowered = np.subtract(unary, unary.min(1, keepdims=True), dtype=float, order="C")
        factors, beliefs, _ = self._factors.capped(lowered)
        state = Shares.zeros(factors, unary.shape[1])
        scratch = np.empty(unary.shape[1])
        _pass_to_roots(factors, state, self._incidence.clique, self._entries, beliefs, scratch)
        labels = beliefs.argmin(1).astype(np.int32)  # Right for the roots. The others follow from them.
        _label_from_roots(factors, state, self._incidence.clique, self._entries, scratch, labels)
        return labels

    def energy(self, labels: NDArray[np.integer]) -> float:
        """Return the energy of a label for each of `nodes`, without unary costs."""
        if np.shape(labels) != self.nodes.shape or np.min(labels, initial=0) < 0:
            raise ValueError("labels must have one label for each of the slave's nodes.")
        return self._factors.floor + packed.energy(self._factors, np.array(labels, np.int32))
