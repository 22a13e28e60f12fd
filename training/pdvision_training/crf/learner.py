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
        """Subtract a loss from the plain energy. It is (variables, labels), 0 at the truth and by default else 1."""
        truth = np.asarray(truth, np.int64)
        chosen = torch.as_tensor(truth, device=unary.device)[:, None]
        if loss is None:
            loss = torch.ones_like(unary).scatter_(1, chosen, 0)
        cliques = sum(slave.energy(truth[slave.nodes]) for slave in slaves)
        return cls(unary - torch.as_tensor(loss).to(unary), slaves, unary.gather(1, chosen).sum() + cliques)


class Crf(Protocol):
    """A model that the learner can train."""

    def problem(self, sample: Any) -> Problem: ...


class Learner:
    """Trains a CRF. Call `loss`, its `backward` and an optimiser's step on w, and then `step` for the offsets."""

    def __init__(self, model: Crf, samples: Sequence[Any]) -> None:
        self.model = model
        self.samples = samples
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

        # Each copy of a variable pays its share of the unary cost. A variable in no slave takes its cheapest label.
        alone = np.flatnonzero(copies.counts == 0)
        nodes = np.concatenate([copies.nodes, alone])
        chosen = np.concatenate([labels, costs[alone].argmin(1)])
        shares = torch.from_numpy(1 / np.maximum(copies.counts, 1)[nodes]).to(unary)
        places = torch.from_numpy(chosen * len(costs) + nodes).to(unary.device)
        taken = unary.T.reshape(-1).index_select(0, places)
        cliques = sum(slave.energy(labels[part]) for slave, part in zip(slaves, copies.parts, strict=True))
        return truth_energy - (taken @ shares + copies.offset_at(labels) + cliques)

    def loss(self, indices: Iterable[int] | None = None) -> Tensor:
        """Return the mean relaxed hinge loss of those samples, or of all. Its gradient is a subgradient by w."""
        self._pending.clear()
        if indices is None:
            indices = range(len(self.samples))
        return torch.stack([self._hinge(index) for index in indices]).mean()

    def step(self, length: float) -> None:
        """Move the offsets of the samples in the last `loss` towards agreement between their slaves."""
        for copies, labels in self._pending:
            copies.step(labels, length)
        self._pending.clear()
