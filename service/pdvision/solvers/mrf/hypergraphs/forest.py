"""The built-in slave: cliques without a cycle, minimised exactly by dynamic programming."""

import copy
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, kernel
from pdvision.solvers.mrf.hypergraphs import factors as packed
from pdvision.solvers.mrf.hypergraphs.cliques import Cliques, check_fit, pack
from pdvision.solvers.mrf.hypergraphs.factors import Factors, Shares
from pdvision.solvers.mrf.hypergraphs.incidence import Incidence
from pdvision.solvers.sets import root


class Slave(Protocol):
    """A part of an energy that can be minimised exactly, whatever unary costs are added to it."""

    @property
    def nodes(self) -> NDArray[np.integer]:
        """Its variables. One that is named twice is two independent copies."""

    def minimise(self, unary: NDArray[np.float64]) -> NDArray[np.integer]:
        """The best label for each of `nodes`, with `unary` (nodes, labels) added. It may hold infinities."""

    def energy(self, labels: NDArray[np.integer]) -> float:
        """Without unary costs."""


@allocating
def _walk(factors: Factors, incidence: Incidence) -> tuple[Any, bool]:
    """The slot by which each clique is reached from a root, in that order; and whether there is no cycle."""
    variables = len(incidence.first) - 1
    seen, used = np.zeros(variables, np.bool_), np.zeros(len(factors.kind), np.bool_)
    entries, queue = np.empty(len(factors.kind), np.int64), np.empty(variables, np.int64)
    found = head = tail = 0
    for start in range(variables):
        if not seen[start]:
            seen[start], queue[tail] = True, start
            tail += 1
        while head < tail:
            for entry in incidence.slots[incidence.first[queue[head]] : incidence.first[queue[head] + 1]]:
                clique = incidence.clique[entry]
                if used[clique]:
                    continue
                used[clique], entries[found] = True, entry
                found += 1
                for slot in range(factors.first_slot[clique], factors.first_slot[clique + 1]):
                    if slot != entry:
                        if seen[factors.nodes[slot]]:
                            return entries, False
                        seen[factors.nodes[slot]], queue[tail] = True, factors.nodes[slot]
                        tail += 1
            head += 1
    return entries, True


@kernel
def _minimise(factors: Factors, state: Shares, cliques: Any, entries: Any, beliefs: Any, out: Any, labels: Any) -> None:
    for entry in entries[::-1]:
        clique = cliques[entry]
        for slot in range(factors.first_slot[clique], factors.first_slot[clique + 1]):
            for label in range(len(out)):
                state.shares[slot, label] = beliefs[factors.nodes[slot], label] if slot != entry else 0.0
        packed.recount(factors, state, clique, clique + 1)
        packed.message(factors, state, clique, entry, out)
        lowest = packed.least(out)
        for label in range(len(out)):
            beliefs[factors.nodes[entry], label] += out[label] - lowest

    for node in range(len(beliefs)):  # Right for the roots; the others follow from them.
        labels[node] = packed.cheapest(beliefs[node])
    for entry in entries:
        clique = cliques[entry]
        packed.fix(factors, state, clique, entry, labels[factors.nodes[entry]])
        if factors.kind[clique] >= packed.PN_POTTS:
            packed.take_best_pattern(factors, state, clique, labels)
            continue
        for slot in range(factors.first_slot[clique], factors.first_slot[clique + 1]):
            if slot != entry:
                packed.message(factors, state, clique, slot, out)
                for label in range(len(out)):
                    out[label] += state.shares[slot, label]
                labels[factors.nodes[slot]] = packed.cheapest(out)
                packed.fix(factors, state, clique, slot, labels[factors.nodes[slot]])


@allocating
def _acyclic_parts(factors: Factors, variables: int) -> Any:
    """Each clique joins the first forest in which it closes no cycle."""
    parts, left, part = np.zeros(len(factors.kind), np.int64), np.arange(len(factors.kind)), 0
    parent, met_by = np.arange(variables), np.full(variables, -1)
    while len(left):
        for clique in left:
            for node in factors.nodes[factors.first_slot[clique] : factors.first_slot[clique + 1]]:
                parent[node], met_by[node] = node, -1
        for clique in left:
            nodes = factors.nodes[factors.first_slot[clique] : factors.first_slot[clique + 1]]
            for node in nodes:
                parts[clique] = part + 1 if met_by[root(parent, node)] == clique else parts[clique]
                met_by[root(parent, node)] = clique
            for node in nodes[: len(nodes) if parts[clique] == part else 0]:
                parent[root(parent, node)] = root(parent, nodes[0])
        part += 1
        left = left[parts[left] == part]
    return parts


class Forest:
    """One slave of cliques that form chains or trees. `single` and `cover` split any cliques into such slaves."""

    def __init__(self, *cliques: Cliques) -> None:
        self._arrange(cliques, pack(cliques), 0)

    @classmethod
    def single(cls, *cliques: Cliques) -> "Forest":
        """A slave for each clique, on its own copies of the variables."""
        forest, factors = cls.__new__(cls), pack(cliques)
        forest._arrange(cliques, factors, np.arange(len(factors.kind)))
        return forest

    @classmethod
    def cover(cls, *cliques: Cliques) -> "Forest":
        """Few large trees, which reach the bound of `single` in fewer subgradient steps."""
        forest, factors = cls.__new__(cls), pack(cliques)
        forest._arrange(cliques, factors, _acyclic_parts(factors, factors.nodes.max(initial=0) + 1))
        return forest

    def _arrange(self, cliques: tuple[Cliques, ...], factors: Factors, parts: Any) -> None:
        variables = factors.nodes.max(initial=0) + 1
        part_of_slot = np.repeat(np.broadcast_to(parts, factors.kind.shape), np.diff(factors.first_slot))
        copies, local = np.unique(part_of_slot * variables + factors.nodes, return_inverse=True)
        self.cliques, self.nodes, self._factors = cliques, copies % variables, factors._replace(nodes=local)
        self._incidence = Incidence.of(self._factors, len(copies))
        self._entries, acyclic = _walk(self._factors, self._incidence)
        if not acyclic:
            raise ValueError("The cliques form a cycle. Split them with Forest.cover or Forest.single.")

    @property
    def slots(self) -> NDArray[np.integer]:
        """For each variable of each clique in turn, its place in `nodes`."""
        return self._factors.nodes

    def with_costs(self, *cliques: Cliques) -> "Forest":
        """The same slaves for other costs on the same cliques, without arranging them again."""
        forest, factors = copy.copy(self), pack(cliques)
        if not np.array_equal(factors.nodes, self.nodes[self.slots]) or not np.array_equal(
            factors.first_slot, self._factors.first_slot
        ):
            raise ValueError("The cliques must be on the same variables as before.")
        forest.cliques, forest._factors = cliques, factors._replace(nodes=self.slots)
        return forest

    def minimise(self, unary: NDArray[np.float64]) -> NDArray[np.integer]:
        unary = np.asarray(unary)
        if unary.ndim != 2 or len(unary) != len(self.nodes):
            raise ValueError("unary must have one row for each of the slave's nodes.")
        check_fit(self.cliques, unary, self.nodes)
        factors, beliefs, _ = self._factors.capped(
            np.subtract(unary, unary.min(1, keepdims=True), dtype=float, order="C")
        )
        state, labels = Shares.zeros(factors, unary.shape[1]), np.empty(len(unary), np.int32)
        _minimise(factors, state, self._incidence.clique, self._entries, beliefs, np.empty(unary.shape[1]), labels)
        return labels

    def energy(self, labels: NDArray[np.integer]) -> float:
        if np.shape(labels) != self.nodes.shape or np.min(labels, initial=0) < 0:
            raise ValueError("labels must have one label for each of the slave's nodes.")
        return self._factors.floor + packed.energy(self._factors, np.array(labels, np.int32))
