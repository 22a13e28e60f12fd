"""A recipe's optimiser: SOAP, Adam or SGD. All its state stays on the device, and it never reads any of it back.

SOAP (Vyas et al., 2024) is Adam in the eigenbasis of each tensor's gradient covariance. A PD-CNN has hundreds of small
tensors of a few shapes, so those of one shape are updated as one stack.
"""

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
_EARLY_STEPS = 20  # The bases follow after each of these, since they start far from the eigenvectors.
_LEAST_EIGENVALUE = 1e-5  # As a share of their sum. It bounds the condition number.
# In a fixed basis, Adam's mean over the root of its square stays below 1.7. Just after the basis has turned, a large
# mean can meet the tiny square of another direction, and the step would be many times the learning rate.
_LARGEST_STEP = 2
_SCALAR_SPEED = 4  # The step sizes are learned as logarithms, and have far to go.
_LARGEST_NORM = 2  # Times the usual norm. Larger gradients are clipped.
_EPSILON = 1e-7  # Times the usual norm.
_TINY = 1e-30


def grouped_by_shape(parameters: Iterable[Tensor]) -> list[list[Tensor]]:
    """Group the parameters as the optimiser does, which stores its state in this order."""
    groups = defaultdict(list)
    for parameter in parameters:
        groups[parameter.shape].append(parameter)
    return list(groups.values())


def stacked(tensors: list[Tensor]) -> Tensor:
    """Stack tensors of one shape as (tensors, outputs, inputs, taps), without the axes that they lack."""
    stack = torch.stack(tensors).contiguous()
    return stack.flatten(3).squeeze(3) if stack.ndim > 3 else stack


def _rotated(stack: Tensor, bases: list[Tensor], back: bool = False) -> Tensor:
    for basis in bases:
        # Each product moves the axis that it rotates to the end, so all of them restore the order.
        product = stack.flatten(2).mT @ (basis.mT if back else basis)
        stack = product.reshape(len(stack), *stack.shape[2:], -1)
    return stack


def _nearer_eigenvectors(covariance: Tensor, basis: Tensor) -> Tensor:
    """Return the basis after one step of orthogonal iteration. Its last column has the largest eigenvalue.

    The orthogonalisation is by a Cholesky factor, because `eigh` waits for a GPU and `qr` takes a stack one by one.
    """
    covariance = covariance.double()
    trace = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
    columns = basis.double().flip(2)
    columns = covariance / trace.clamp_min(_TINY) @ columns + _LEAST_EIGENVALUE * columns
    triangle, _ = torch.linalg.cholesky_ex(columns.mT @ columns)
    return torch.linalg.solve_triangular(triangle.mT, columns, upper=True, left=False).flip(2)


class _Group:
    """The parameters of one shape, with their running means. Without bases, the update is Adam's."""

    def __init__(self, parameters: list[Tensor], rotates: bool) -> None:
        self.parameters = parameters
        self.mean = torch.zeros_like(stacked(parameters).detach())
        self.square = torch.zeros_like(self.mean)
        sides = self.mean.shape[1:] if rotates and self.mean.ndim > 2 else ()  # Scalars and biases get plain Adam.
        self.bases = [torch.eye(side).to(self.mean).repeat(len(parameters), 1, 1) for side in sides]
        self.covariances = [torch.zeros_like(basis) for basis in self.bases]

    def take_gradient(self) -> Tensor:
        """Return the stack of gradients, and clear them. One that the loss did not reach is zero."""
        gradients = [torch.zeros_like(each) if each.grad is None else each.grad for each in self.parameters]
        for parameter in self.parameters:
            parameter.grad = None
        return stacked(gradients)

    def observe(self, gradient: Tensor, counts: Tensor) -> None:
        """Add a gradient to the running means. `counts` is 1, or 0 for one that must leave them as they are."""
        counts = counts.to(gradient.dtype)
        self.mean.lerp_(gradient, (1 - _MOMENTUM) * counts)
        self.square.lerp_(_rotated(gradient, self.bases).square(), (1 - _SECOND_MOMENT) * counts)
        for axis, covariance in enumerate(self.covariances, 1):
            unfolded = gradient.movedim(axis, 1).flatten(2)
            covariance.baddbmm_(unfolded, unfolded.mT, beta=_COVARIANCE, alpha=1 - _COVARIANCE)

    def direction(self, mean_bias: Tensor, square_bias: Tensor, epsilon: Tensor) -> Tensor:
        """Return the step for a learning rate of 1. The biases are those of running means that began at zero."""
        std = (self.square / square_bias).sqrt_().add_(epsilon)
        step = (_rotated(self.mean, self.bases) / mean_bias / std).clamp_(-_LARGEST_STEP, _LARGEST_STEP)
        speed = _SCALAR_SPEED if self.parameters[0].ndim == 0 else 1
        return speed * _rotated(step, self.bases, back=True)

    def move(self, changes: Tensor) -> None:
        """Subtract a stack of changes from the parameters."""
        for parameter, change in zip(self.parameters, changes, strict=True):
            parameter.sub_(change.reshape(parameter.shape))


class Optimiser:
    """Steps a model's parameters by one of the three methods. The gradients are clipped, except for SGD.

    `step` does all. Of its three parts, only `apply_gradients` is the same every time, and may go into a CUDA graph.
    """

    def __init__(self, parameters: Iterable[Tensor], method: str) -> None:
        self._is_adaptive = method != "sgd"
        self._groups = [_Group(group, rotates=method == "soap") for group in grouped_by_shape(parameters)]
        self._rate = torch.zeros((), dtype=torch.float64, device=self._groups[0].mean.device)
        self._usual_norm = torch.zeros_like(self._rate)
        self._used_gradients = torch.zeros_like(self._rate)
        self._steps = 0

    def step(self, learning_rate: float) -> None:
        """Apply the gradients, and clear them."""
        self.set_rate(learning_rate)
        self.apply_gradients()
        self.follow_bases()

    def set_rate(self, learning_rate: float) -> None:
        """Put the learning rate on the device."""
        self._rate.fill_(learning_rate)

    def _clipping(self, gradients: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Return the factor that clips the gradients, and whether they count: not if they are zero or not finite."""
        norm = torch.stack([gradient.norm() for gradient in gradients]).double().norm()
        counts = norm.isfinite() & (norm > 0)
        norm = torch.where(counts, norm, self._usual_norm)
        usual = torch.where(self._usual_norm > 0, self._usual_norm, norm)
        clipped = norm.minimum(_LARGEST_NORM * usual)
        self._usual_norm.copy_(usual.lerp(clipped, 1 - _NORM))
        return counts * clipped / norm.clamp_min(_TINY), counts

    @torch.no_grad()
    def apply_gradients(self) -> None:
        """Move the parameters, and clear their gradients."""
        gradients = [group.take_gradient() for group in self._groups]
        if not self._is_adaptive:
            for group, gradient in zip(self._groups, gradients, strict=True):
                group.move(self._rate * gradient)
            return
        factor, counts = self._clipping(gradients)
        self._used_gradients += counts
        used = self._used_gradients.clamp_min(1)
        biases = 1 - _MOMENTUM**used, 1 - _SECOND_MOMENT**used
        epsilon = _EPSILON * self._usual_norm + _TINY
        for group, gradient in zip(self._groups, gradients, strict=True):
            group.observe(factor * gradient.nan_to_num(0, 0, 0), counts)
            group.move(self._rate * counts * group.direction(*biases, epsilon))

    def follow_bases(self) -> None:
        """End a step. Every few steps, SOAP's bases turn towards the eigenvectors of their covariances."""
        self._steps += 1
        if self._steps <= _EARLY_STEPS or self._steps % _STEPS_BETWEEN_BASES == 0:
            for group in self._groups:
                for covariance, basis in zip(group.covariances, group.bases, strict=True):
                    basis.copy_(_nearer_eigenvectors(covariance, basis))

    def state_dict(self) -> dict[str, Any]:
        """Return what a checkpoint keeps. The settings are not part of it: they come from the recipe."""
        if not self._is_adaptive:
            return {}
        groups = [
            {"mean": group.mean, "square": group.square, "bases": group.bases, "covariances": group.covariances}
            for group in self._groups
        ]
        counts = {"steps": self._steps, "used_gradients": int(self._used_gradients)}
        return counts | {"usual_norm": float(self._usual_norm), "groups": groups}

    def load_state_dict(self, stored: dict[str, Any]) -> None:
        """Continue from what `state_dict` returned."""
        self._steps = stored["steps"]
        self._used_gradients.fill_(stored["used_gradients"])
        self._usual_norm.fill_(stored["usual_norm"])
        for group, state in zip(self._groups, stored["groups"], strict=True):
            places = [group.mean, group.square, *group.bases, *group.covariances]
            values = [state["mean"], state["square"], *state["bases"], *state["covariances"]]
            for place, value in zip(places, values, strict=True):
                place.copy_(value)
