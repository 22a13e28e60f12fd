"""SOAP (Vyas et al., 2024): Adam in the eigenbasis of each tensor's gradient covariance.

A PD-CNN has hundreds of small tensors of a few shapes. Those of one shape are updated as one stack,
which takes a fraction of the time of a loop over them.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM, _SECOND_MOMENT, _COVARIANCE = 0.95, 0.99, 0.97
_REFRESH = 10
_SCALAR_SPEED = 4  # The step sizes are learned as logarithms, and have far to go.


def _rotate(stack: Tensor, bases: list[Tensor], back: bool = False) -> Tensor:
    for basis in bases:
        # Each product moves the axis that it rotates to the end, so all of them restore the order.
        rotated = stack.flatten(2).mT @ (basis.mT if back else basis)
        stack = rotated.reshape(len(stack), *stack.shape[2:], -1)
    return stack


class Soap:
    """The method "adam" is the same without the rotation, and "sgd" steps along the plain gradient."""

    def __init__(self, parameters: Iterable[nn.Parameter], method: str = "soap") -> None:
        groups: dict[torch.Size, list[Tensor]] = defaultdict(list)
        for parameter in parameters:
            groups[parameter.shape].append(parameter)
        self.groups, self.method = list(groups.values()), method
        self.state: dict[str, Any] = {"steps": 0, "norm": 0.0, "groups": [{} for _ in self.groups]}

    def _gradients(self) -> list[Tensor]:
        """One stack a group, as (tensors, outputs, inputs, taps), clipped to a few times the usual norm."""
        stacks = []
        for group in self.groups:
            stack = torch.stack([torch.zeros_like(tensor) if tensor.grad is None else tensor.grad for tensor in group])
            stack = stack.flatten(3) if stack.ndim > 3 else stack
            stacks.append(stack.squeeze(-1) if stack.ndim > 3 else stack)
        norm = float(torch.stack([stack.norm() for stack in stacks]).norm())
        if not 0 < norm < float("inf"):
            return []
        usual = self.state["norm"] or norm
        clipped = min(norm, 2 * usual)
        self.state["norm"] = 0.98 * usual + 0.02 * clipped
        return [stack * (clipped / norm) for stack in stacks]

    def _follow_covariance(self, state: dict[str, Any], gradient: Tensor) -> None:
        unfolded = [gradient.movedim(axis, 1).flatten(2) for axis in range(1, gradient.ndim)]
        seen = [matrix @ matrix.mT for matrix in unfolded]
        state["covariances"] = [
            old.lerp(new, 1 - _COVARIANCE) for old, new in zip(state.get("covariances", seen), seen, strict=True)
        ]
        if self.state["steps"] % _REFRESH == 1 or self.state["steps"] < _REFRESH:
            state["bases"] = [torch.linalg.eigh(matrix.double())[1].float() for matrix in state["covariances"]]

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        """Applies the gradients and clears them. Gradients that are not finite are dropped."""
        gradients = [] if self.method == "sgd" else self._gradients()
        self.state["steps"] += bool(gradients)
        steps = self.state["steps"]
        for group, state, gradient in zip(self.groups, self.state["groups"], gradients, strict=False):
            if not state:
                state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient), bases=[])
            rotates = self.method == "soap" and gradient.ndim > 2
            if rotates and steps == 1:
                self._follow_covariance(state, gradient)
            state["mean"].lerp_(gradient, 1 - _MOMENTUM)
            state["square"].lerp_(_rotate(gradient, state["bases"]).square(), 1 - _SECOND_MOMENT)
            std = (state["square"] / (1 - _SECOND_MOMENT**steps)).sqrt_().add_(1e-7 * self.state["norm"])
            update = _rotate(_rotate(state["mean"], state["bases"]) / std, state["bases"], back=True)
            if rotates:
                self._follow_covariance(state, gradient)
            rate = learning_rate / (1 - _MOMENTUM**steps) * (_SCALAR_SPEED if gradient.ndim == 1 else 1)
            for tensor, change in zip(group, update, strict=True):
                tensor.sub_(change.reshape(tensor.shape), alpha=rate)
        for group in self.groups:
            for tensor in group:
                if self.method == "sgd" and tensor.grad is not None:
                    tensor.sub_(tensor.grad, alpha=learning_rate)
                tensor.grad = None
