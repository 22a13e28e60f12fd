"""What the training loop needs of a model and its data."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor


class Batch(NamedTuple):
    """All that is random in one step."""

    tensors: Sequence[Tensor] = ()
    levels: int | None = None  # The depth at which a PD-CNN runs.
    samples: Sequence[int] = ()  # Which of its fixed samples a CRF's learner takes.


class Metric(NamedTuple):
    """What validation measures. A gain over the starting weights below `least_gain` could be chance."""

    name: str
    higher_is_better: bool
    least_gain: float = 0

    def gain(self, score: float, over: float) -> float:
        """Return by how much one score is better than another."""
        return score - over if self.higher_is_better else over - score


class Trainable(ABC):
    """A model with its data."""

    model: Any
    device: str
    images: int  # how many it trains on
    metric: Metric
    # Whether `loss` and `after_step` stay on the device, and do the same work for all batches of one shape and depth.
    is_replayable = True
    remarks: Sequence[str] = ()  # What the user should know of the data.

    @abstractmethod
    def draw(self, step: int, random: np.random.Generator) -> Batch:
        """Return this step's batch. Its tensors may lie on the host."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Return the loss on a batch whose tensors lie on the device."""

    @abstractmethod
    def validate(self) -> float:
        """Return the score on the held-out data."""

    def after_step(self, rate_share: float) -> None:  # noqa: B027
        """Apply any constraints. `rate_share` is the learning rate as a share of the recipe's."""

    def shipped_score(self) -> float | None:
        """Return the score of what the service does by default, where that can be measured."""
        return None

    def trained_range(self) -> tuple[float, float]:
        """Return the least and the largest weight or noise level that the model sees, or zeros if it takes none."""
        return 0, 0
