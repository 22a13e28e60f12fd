"""Dual decomposition by projected subgradient (Komodakis, Paragios and Tziritas), for any slaves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress
from pdvision.solvers.jit import kernel
from pdvision.solvers.mrf.hypergraphs.forest import Slave
from pdvision.solvers.mrf.search import Labelling, Search, StepLength

_ROUNDING = 1e-15  # Of the offsets, which cancel in the dual value.
_STEPS_TO_HALVE = 20  # Without a better bound, before their length is halved.
_STEPS_PER_ROUND = 10
_REACH = 10  # A step aims at no more than so many times the bound, and the typical energy.


@kernel
def _shares(unary: Any, pulled: Any, nodes: Any, inverse_counts: Any, pushed: Any, out: Any) -> None:
    for label in range(len(unary)):
        for copy in range(len(nodes)):
            node = np.uintp(nodes[copy])
            out[label, copy] = (unary[label, node] - pulled[label, node]) * inverse_counts[copy] + pushed[label, copy]


@kernel
def _push(nodes: Any, labels: Any, disputed: Any, length: float, pushed: Any, pulled: Any) -> None:
    for copy in range(len(nodes)):
        if disputed[nodes[copy]]:
            pushed[labels[copy], copy] += length
            pulled[labels[copy], nodes[copy]] += length


class Copies:
    """The slaves' copies of the variables, one slave after another.

    A copy's unary cost is its equal share of the variable's, plus an offset. The offset is what has been
    `pushed` onto the copy, less its share of what has been `pulled` from all: so a variable's offsets sum to zero.
    """

    def __init__(self, slaves: Sequence[Slave], variables: int, labels: int, dtype: DTypeLike = np.float64) -> None:
        self.nodes = np.concatenate([np.empty(0, np.int64), *(slave.nodes for slave in slaves)])
        if not 0 <= self.nodes.min(initial=0) <= self.nodes.max(initial=0) < variables:
            raise ValueError("A slave names a variable that has no unary costs.")
        self.counts = np.bincount(self.nodes, minlength=variables)
        self.inverse_counts = (1 / self.counts[self.nodes]).astype(dtype)
        ends = np.cumsum([len(slave.nodes) for slave in slaves], dtype=int)
        self.parts = [slice(end - len(slave.nodes), end) for slave, end in zip(slaves, ends, strict=True)]
        self.pushed = [np.zeros((labels, len(slave.nodes)), dtype) for slave in slaves]
        self.pulled = np.zeros((labels, variables), dtype)

    def minimise(self, unary: NDArray[Any], slaves: Sequence[Slave]) -> NDArray[np.int32]:
        """Let each slave minimise its share, and return each copy's label. `unary` is (variables, labels)."""
        by_label = np.ascontiguousarray(unary.T, self.pulled.dtype)
        labels = np.empty(len(self.nodes), np.int32)
        if by_label.shape != self.pulled.shape or len(slaves) != len(self.parts):
            raise ValueError("The variables, labels and slaves must stay the same from step to step.")
        for slave, part, pushed in zip(slaves, self.parts, self.pushed, strict=True):
            shares = np.empty_like(pushed)
            _shares(by_label, self.pulled, self.nodes[part], self.inverse_counts[part], pushed, shares)
            labels[part] = slave.minimise(shares.T)
        if not 0 <= labels.min(initial=0) <= labels.max(initial=0) < len(by_label):
            raise ValueError("A slave returned a label that does not exist.")
        return labels

    def offset_at(self, labels: NDArray[np.int32]) -> float:
        """Return the sum of the copies' offsets for those labels."""
        pushed = (
            np.take_along_axis(values, labels[None, part], 0)
            for values, part in zip(self.pushed, self.parts, strict=True)
        )
        pulled = self.pulled[labels, self.nodes] * self.inverse_counts
        return float(sum(values.sum(dtype=float) for values in pushed) - pulled.sum(dtype=float))

    def value(self, unary: NDArray[Any], slaves: Sequence[Slave], labels: NDArray[np.int32]) -> float:
        """Return the dual value, given the labels from `minimise`."""
        cliques = sum(slave.energy(labels[part]) for slave, part in zip(slaves, self.parts, strict=True))
        shared = unary[self.nodes, labels] @ self.inverse_counts + unary[self.counts == 0].min(1).sum()
        return float(cliques + shared + self.offset_at(labels))

    def disagreement(self, labels: NDArray[np.int32]) -> float:
        """Return the squared length of the projected subgradient."""
        choices = self.nodes * len(self.pulled) + labels
        votes = np.bincount(choices)[choices]
        return float((1 - votes / self.counts[self.nodes]).sum())

    def step(self, labels: NDArray[np.int32], length: float) -> None:
        """Move the offsets along the projected subgradient, which is zero for a variable whose copies agree."""
        label_of_one_copy = np.zeros(len(self.counts), np.int32)
        label_of_one_copy[self.nodes] = labels
        disputed = np.zeros(len(self.counts), bool)
        disputed[self.nodes[labels != label_of_one_copy[self.nodes]]] = True
        for part, pushed in zip(self.parts, self.pushed, strict=True):
            _push(self.nodes[part], labels[part], disputed, length, pushed, self.pulled)


def _typical_cost(unary: NDArray[np.float64]) -> float | None:
    """Return the lower quartile of the positive and finite costs, if there are any."""
    costs = unary[(unary > 0) & np.isfinite(unary)]
    return float(np.quantile(costs, 0.25, method="lower")) if len(costs) else None


def _target(search: Search, typical_cost: float | None, variables: int) -> float:
    """Return the dual value that a step aims at: the best energy, unless that holds a huge or a forbidden term.

    Steps towards such an energy would drown the other costs.
    """
    if search.energy == math.inf:
        return 2 * search.bound + (typical_cost or 1)
    if typical_cost is None:
        return search.energy
    return min(search.energy, _REACH * (search.bound + variables * typical_cost))


def projected_subgradient(
    unary: NDArray[np.float64],
    slaves: Sequence[Slave],
    tolerance: float | None,
    max_iterations: int | None,
    progress: Progress,
) -> Labelling:
    """Minimise `unary` (variables, labels) plus the slaves, by Polyak's steps on their offsets."""
    least = unary.min(1, keepdims=True)
    unary = unary - least
    copies = Copies(slaves, *unary.shape)
    only_forbidden = np.where(np.isfinite(unary), 0.0, np.inf)
    slaves_floor = copies.value(only_forbidden, slaves, copies.minimise(only_forbidden, slaves))

    def energy(labels: NDArray[np.int32]) -> float:
        cliques = sum(slave.energy(labels[slave.nodes]) for slave in slaves)
        return float(unary[np.arange(len(labels)), labels].sum() + cliques - slaves_floor)

    cheapest = unary.argmin(1).astype(np.int32)
    search = Search(cheapest, energy(cheapest), least.sum() + slaves_floor, tolerance, max_iterations, progress)
    typical_cost = _typical_cost(unary)
    step_length = StepLength(_STEPS_TO_HALVE)
    for count in search.rounds(_STEPS_PER_ROUND, _STEPS_PER_ROUND):
        for _ in range(count):
            labels = copies.minimise(unary, slaves)
            value = copies.value(unary, slaves, labels) - slaves_floor
            step_length.record(value > search.bound)
            search.prove(value - _ROUNDING * (abs(slaves_floor) + np.abs(copies.pulled).sum()))
            for order in (slice(None), slice(None, None, -1)):  # Each variable follows its last copy, or its first.
                guess = cheapest.copy()
                guess[copies.nodes[order]] = labels[order]
                search.offer(guess, energy(guess))
            disagreement = copies.disagreement(labels)
            if search.converged or not disagreement:
                break
            shortfall = _target(search, typical_cost, len(unary)) - value
            copies.step(labels, step_length.factor * shortfall / disagreement)
    return search.result()
