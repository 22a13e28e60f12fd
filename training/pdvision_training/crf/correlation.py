"""The matching costs of `pdvision.solvers.stereo.costs`, with gradients. A descriptor is one vector."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, load, splat, store, total
from pdvision_training.crf import messages
from pdvision_training.crf.messages import flat


@kernel
def _correlate(own: Any, other: Any, other_width: int, products: Any) -> None:
    rows, width, labels = products.shape
    for row in range(rows):
        for x in range(width):
            ours = load(own, (row * width + x) * LANES)
            last = row * other_width + x + labels - 1
            for label in range(labels):
                products[row, x, label] = total(ours * load(other, (last - label) * LANES))


@kernel
def _trace_back(own: Any, other: Any, other_width: int, gradient: Any, to_own: Any, to_other: Any) -> None:
    rows, width, labels = gradient.shape
    for row in range(rows):
        for x in range(width):
            at = (row * width + x) * LANES
            last = row * other_width + x + labels - 1
            ours = load(own, at)
            gathered = splat(0, own)
            for label in range(labels):
                flow = gradient[row, x, label]
                match = (last - label) * LANES
                gathered = gathered + load(other, match) * flow
                store(to_other, match, load(to_other, match) + ours * flow)
            store(to_own, at, gathered)


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, other: Tensor, labels: int) -> Tensor:
        ctx.own, ctx.other = flat(own), flat(other)
        ctx.own_shape, ctx.other_shape = own.shape, other.shape
        batch, height, width, _ = own.shape
        products = np.empty((batch * height, width, labels), ctx.own.dtype)
        _correlate(ctx.own, ctx.other, other.shape[2], products)
        return torch.from_numpy(products).view(batch, height, width, labels).to(own.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        rows = flat(gradient).reshape(-1, *gradient.shape[2:])
        to_own, to_other = np.empty_like(ctx.own), np.zeros_like(ctx.other)
        _trace_back(ctx.own, ctx.other, ctx.other_shape[2], rows, to_own, to_other)
        return (
            torch.from_numpy(to_own).view(ctx.own_shape).to(gradient.device),
            torch.from_numpy(to_other).view(ctx.other_shape).to(gradient.device),
            None,
        )


def products(own: Tensor, other: Tensor, labels: int) -> Tensor:
    """Multiply (batch, height, width, LANES) descriptors. With label l, own x meets the other's x + labels - 1 - l."""
    if messages.runs_kernels(own):
        return _Products.apply(own, other, labels)
    columns = torch.arange(own.shape[2], device=own.device)[:, None]
    matches = columns + torch.arange(labels - 1, -1, -1, device=own.device)
    return (own @ other.mT).gather(3, matches.expand(*own.shape[:3], labels))
