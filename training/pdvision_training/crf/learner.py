"""The learner of Komodakis, "Efficient Training for Pairwise or Higher Order CRFs via Dual Decomposition".

The hinge loss E(truth) - min (E - loss) is bounded from above by putting the dual value in place
of the minimum. That bound is minimised over w and the slaves' offsets together, so no step runs inference.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.mrf.hypergraphs.forest import Slave
from pdvision.solvers.mrf.hypergraphs.subgradient import Copies


class Problem(NamedTuple):
    """One sample at the current w. `unary` (variables, labels) and `slaves` are its energy less the loss.

    A slave's `energy` returns a tensor if it depends on w. A sample's slaves must have the same nodes every time.
    """

    unary: Tensor
    slaves: Sequence[Slave]
    truth_energy: Tensor

    @classmethod
    def with_loss(cls, unary: Tensor, slaves: Sequence[Slave], truth: Any, loss: Any = None) -> "Problem":
        """From the plain energy. `loss` is (variables, labels), 0 at the truth; by default 1 elsewhere."""
        truth = np.asarray(truth, np.int64)
        chosen = torch.as_tensor(truth, device=unary.device)[:, None]
        loss = torch.ones_like(unary).scatter_(1, chosen, 0) if loss is None else torch.as_tensor(loss).to(unary)
        cliques = sum(slave.energy(truth[slave.nodes]) for slave in slaves)
        return cls(unary - loss, slaves, unary.gather(1, chosen).sum() + cliques)


class Crf(Protocol):
    def problem(self, sample: Any) -> Problem: ...


class Learner:
    """Call `loss`, its `backward` and an optimiser's step on w, and then `step` for the offsets."""

    def __init__(self, model: Crf, samples: Sequence[Any]) -> None:
        self.model, self.samples = model, samples
        self._copies: dict[int, Copies] = {}
        self._pending: list[tuple[Copies, Any]] = []

    def _hinge(self, index: int) -> Tensor:
        unary, slaves, truth_energy = self.model.problem(self.samples[index])
        costs = unary.detach().cpu().numpy()
        if index not in self._copies:
            self._copies[index] = Copies(slaves, len(costs), costs.shape[1], costs.dtype)
        copies = self._copies[index]
        labels = copies.minimise(costs, slaves)
        self._pending.append((copies, labels))

        alone = np.flatnonzero(copies.counts == 0)
        nodes, chosen = np.r_[copies.nodes, alone], np.r_[labels, costs[alone].argmin(1)]
        shares = torch.from_numpy(1 / np.maximum(copies.counts, 1)[nodes]).to(unary)
        taken = unary.T.reshape(-1).index_select(0, torch.from_numpy(chosen * len(costs) + nodes).to(unary.device))
        cliques = sum(slave.energy(labels[part]) for slave, part in zip(slaves, copies.parts, strict=True))
        return truth_energy - (taken @ shares + copies.offset_at(labels) + cliques)

    def loss(self, indices: Iterable[int] | None = None) -> Tensor:
        """The mean relaxed hinge loss of those samples, or of all. Its gradient is a subgradient by w."""
        self._pending.clear()
        return torch.stack(
            [self._hinge(index) for index in (range(len(self.samples)) if indices is None else indices)]
        ).mean()

    def step(self, length: float) -> None:
        """Moves the offsets of the samples in the last `loss` towards agreement between their slaves."""
        for copies, labels in self._pending:
            copies.step(labels, length)
        self._pending.clear()
