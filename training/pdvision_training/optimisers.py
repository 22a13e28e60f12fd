"""A recipe's optimiser: torch's Adam or SGD, or SOAP, which torch lacks."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

# The decay rates of the running means: of the gradient, of its square, of its covariances and of its norm.
_MOMENTUM = 0.95
_SECOND_MOMENT = 0.99
_COVARIANCE = 0.97
_NORM = 0.98
_STEPS_BETWEEN_BASES = 10
_SCALAR_SPEED = 4  # The step sizes are learned as logarithms, and have far to go.
_LARGEST_NORM = 2  # Times the usual norm. Larger gradients are clipped.
_EPSILON = 1e-7  # Times the usual norm.


def grouped_by_shape(parameters: Iterable[Tensor]) -> list[list[Tensor]]:
    """Group the parameters as the optimisers do, which number them in this order."""
    groups = defaultdict(list)
    for parameter in parameters:
        groups[parameter.shape].append(parameter)
    return list(groups.values())


def _gradient_stack(parameters: list[Tensor]) -> Tensor:
    """Stack the gradients as (tensors, outputs, inputs, taps), without the axes that they lack."""
    stack = torch.stack([parameter.grad for parameter in parameters if parameter.grad is not None])
    return stack.flatten(3).squeeze(3) if stack.ndim > 3 else stack


def _rotated(stack: Tensor, bases: list[Tensor], back: bool = False) -> Tensor:
    for basis in bases:
        # Each product moves the axis that it rotates to the end, so all of them restore the order.
        product = stack.flatten(2).mT @ (basis.mT if back else basis)
        stack = product.reshape(len(stack), *stack.shape[2:], -1)
    return stack


def _follow_covariances(state: dict[str, Any], gradient: Tensor) -> None:
    unfolded = [gradient.movedim(axis, 1).flatten(2) for axis in range(1, gradient.ndim)]
    latest = [matrix @ matrix.mT for matrix in unfolded]
    earlier = state.get("covariances", latest)
    state["covariances"] = [old.lerp(new, 1 - _COVARIANCE) for old, new in zip(earlier, latest, strict=True)]
    if state["step"] < _STEPS_BETWEEN_BASES or state["step"] % _STEPS_BETWEEN_BASES == 1:
        state["bases"] = [torch.linalg.eigh(matrix.double()).eigenvectors.float() for matrix in state["covariances"]]


class Soap(torch.optim.Optimizer):
    """SOAP (Vyas et al., 2024): Adam in the eigenbasis of each tensor's gradient covariance.

    A PD-CNN has hundreds of small tensors of a few shapes, so each parameter group holds those of one shape and is
    updated as one stack. Its state is kept under its first tensor.
    """

    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 1e-3, "eps": 1e-8})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            self._update(group["params"], group["lr"], group["eps"])

    def _update(self, parameters: list[Tensor], learning_rate: float, epsilon: float) -> None:
        gradient = _gradient_stack(parameters)
        state = self.state[parameters[0]]
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient), bases=[])
        state["step"] += 1
        rotates = gradient.ndim > 2  # Scalars and biases get plain Adam.
        if rotates and state["step"] == 1:
            _follow_covariances(state, gradient)

        state["mean"].lerp_(gradient, 1 - _MOMENTUM)
        state["square"].lerp_(_rotated(gradient, state["bases"]).square(), 1 - _SECOND_MOMENT)
        std = (state["square"] / (1 - _SECOND_MOMENT ** state["step"])).sqrt_().add_(epsilon)
        changes = _rotated(_rotated(state["mean"], state["bases"]) / std, state["bases"], back=True)
        if rotates:
            _follow_covariances(state, gradient)

        rate = learning_rate / (1 - _MOMENTUM ** state["step"])
        for parameter, change in zip(parameters, changes, strict=True):
            parameter.sub_(change.reshape(parameter.shape), alpha=rate)


class Optimiser:
    """Steps a model's parameters by one of the three methods. The gradients are clipped, except for SGD."""

    def __init__(self, parameters: Iterable[Tensor], method: str) -> None:
        self._is_adaptive = method != "sgd"
        self._usual_norm = 0.0
        groups = [{"params": group} for group in grouped_by_shape(parameters)]
        self._optimiser: torch.optim.Optimizer
        if method == "soap":
            self._optimiser = Soap(groups)
        elif method == "adam":
            self._optimiser = torch.optim.Adam(groups, betas=(_MOMENTUM, _SECOND_MOMENT))
        else:
            self._optimiser = torch.optim.SGD(groups)

    def _gradients(self) -> list[Tensor]:
        """Return every parameter's gradient. One that the loss did not reach gets zeros, and so keeps its momentum."""
        gradients = []
        for group in self._optimiser.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        return gradients

    def _clip(self) -> bool:
        """Clip the gradients to a few times their usual norm. Return False if they are zero or not finite."""
        gradients = self._gradients()
        norm = float(torch.nn.utils.get_total_norm(gradients))
        if not 0 < norm < math.inf:
            return False
        usual = self._usual_norm or norm
        clipped = min(norm, _LARGEST_NORM * usual)
        self._usual_norm = _NORM * usual + (1 - _NORM) * clipped
        if clipped < norm:
            for gradient in gradients:
                gradient.mul_(clipped / norm)
        return True

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        if not self._is_adaptive or self._clip():
            for group in self._optimiser.param_groups:
                is_scalar = group["params"][0].ndim == 0
                group["lr"] = learning_rate * (_SCALAR_SPEED if is_scalar and self._is_adaptive else 1)
                group["eps"] = _EPSILON * self._usual_norm
            self._optimiser.step()
        self._optimiser.zero_grad()

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint keeps. The settings are not part of it: they come from the recipe."""
        return {"usual_norm": self._usual_norm, "state": self._optimiser.state_dict()["state"]}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned."""
        self._usual_norm = stored["usual_norm"]
        self._optimiser.load_state_dict(self._optimiser.state_dict() | {"state": stored["state"]})
