"""Dual decomposition by projected subgradient (Komodakis, Paragios and Tziritas), for any slaves."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.mrf.forest import Slave
from pdvision.solvers.mrf.search import Labelling, Search

_PATIENCE = 20  # Steps without a better bound, before their length is halved.


class Copies:
    """The slaves' copies of the variables, one slave after another.

    A copy's unary cost is its equal share of the variable's, plus an offset. A variable's offsets sum to zero.
    """

    def __init__(self, slaves: Sequence[Slave], variables: int, labels: int) -> None:
        self.slaves = slaves
        self.nodes = np.concatenate([np.empty(0, np.int64), *(slave.nodes for slave in slaves)])
        if not 0 <= self.nodes.min(initial=0) <= self.nodes.max(initial=0) < variables:
            raise ValueError("A slave names a variable that has no unary costs.")
        self.counts = np.bincount(self.nodes, minlength=variables)
        ends = np.cumsum([len(slave.nodes) for slave in slaves], dtype=int)
        self.parts = [slice(end - len(slave.nodes), end) for slave, end in zip(slaves, ends, strict=True)]
        self.offsets = np.zeros((len(self.nodes), labels))

    def minimise(self, unary: NDArray[np.float64]) -> tuple[NDArray[np.int32], float]:
        """Each copy's label, and the dual value."""
        shares = unary[self.nodes] / self.counts[self.nodes, None] + self.offsets
        labels, value = np.empty(len(shares), np.int32), float(unary[self.counts == 0].min(1).sum())
        for slave, part in zip(self.slaves, self.parts, strict=True):
            labels[part] = slave.minimise(shares[part].copy())
            value += slave.energy(labels[part])
        return labels, value + float(shares[np.arange(len(labels)), labels].sum())

    def votes(self, labels: NDArray[np.int32]) -> NDArray[Any]:
        """(variables, labels): how many copies took each label."""
        shape = len(self.counts), self.offsets.shape[1]
        return np.bincount(self.nodes * shape[1] + labels, minlength=math.prod(shape)).reshape(shape)

    def subgradient(self, labels: NDArray[np.int32]) -> NDArray[np.float64]:
        """Of the dual value by the offsets, projected so that they keep summing to zero."""
        direction = -self.votes(labels)[self.nodes] / self.counts[self.nodes, None]
        direction[np.arange(len(labels)), labels] += 1
        return direction


def climb(
    unary: NDArray[np.float64],
    slaves: Sequence[Slave],
    tolerance: float | None,
    max_iterations: int | None,
    progress: Progress,
) -> Labelling:
    """Polyak's steps, which aim at the best energy so far, shortened whenever the bound stops rising."""
    least = unary.min(1, keepdims=True)
    unary, copies = unary - least, Copies(slaves, *unary.shape)
    slaves_floor = copies.minimise(np.where(np.isfinite(unary), 0.0, np.inf))[1]

    def energy(labels: NDArray[np.int32]) -> float:
        cliques = sum(slave.energy(labels[slave.nodes]) for slave in slaves)
        return float(unary[np.arange(len(labels)), labels].sum() + cliques - slaves_floor)

    cheapest = unary.argmin(1).astype(np.int32)
    search = Search(cheapest, energy(cheapest), least.sum() + slaves_floor, tolerance, max_iterations, progress)
    length, waited = 1.0, 0
    for count in search.rounds(10, 10):
        for _ in range(count):
            labels, value = copies.minimise(unary)
            waited = 0 if value - slaves_floor > search.bound else waited + 1
            length /= 2 if waited % _PATIENCE == _PATIENCE - 1 else 1
            search.prove(value - slaves_floor)
            for order in (slice(None), slice(None, None, -1)):
                guess = cheapest.copy()
                guess[copies.nodes[order]] = labels[order]
                search.offer(guess, energy(guess))
            direction = copies.subgradient(labels)
            if search.converged or not direction.any():
                break
            # Until an allowed labelling is found there is nothing to aim at.
            target = search.energy if search.energy < math.inf else 2 * search.bound + 1
            copies.offsets += length * (target - value + slaves_floor) / np.square(direction).sum() * direction
    return search.result()
