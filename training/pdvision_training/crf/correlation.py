"""The matching costs of `pdvision.solvers.stereo.costs`, with gradients. A descriptor is one vector."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, load, splat, store, total
from pdvision_training.crf.messages import flat


@kernel
def _correlate(own: Any, other: Any, other_width: int, products: Any) -> None:
    rows, width, labels = products.shape
    for row in range(rows):
        for x in range(width):
            ours, last = load(own, (row * width + x) * LANES), row * other_width + x + labels - 1
            for label in range(labels):
                products[row, x, label] = total(ours * load(other, (last - label) * LANES))


@kernel
def _trace_back(own: Any, other: Any, other_width: int, gradient: Any, to_own: Any, to_other: Any) -> None:
    rows, width, labels = gradient.shape
    for row in range(rows):
        for x in range(width):
            at, last = (row * width + x) * LANES, row * other_width + x + labels - 1
            ours, gathered = load(own, at), splat(0, own)
            for label in range(labels):
                flow, match = gradient[row, x, label], (last - label) * LANES
                gathered = gathered + load(other, match) * flow
                store(to_other, match, load(to_other, match) + ours * flow)
            store(to_own, at, gathered)


class _Products(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, own: Tensor, other: Tensor, labels: int) -> Tensor:
        ctx.maps, ctx.shapes = (flat(own), flat(other), other.shape[2]), (own.shape, other.shape)
        products = np.empty((own.shape[0] * own.shape[1], own.shape[2], labels), ctx.maps[0].dtype)
        _correlate(*ctx.maps, products)
        return torch.from_numpy(products).view(*own.shape[:3], labels).to(own.device)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        outs = np.empty_like(ctx.maps[0]), np.zeros_like(ctx.maps[1])
        _trace_back(*ctx.maps, flat(gradient).reshape(-1, *gradient.shape[2:]), *outs)
        pairs = zip(outs, ctx.shapes, strict=True)
        return *(torch.from_numpy(out).view(shape).to(gradient.device) for out, shape in pairs), None


def products(own: Tensor, other: Tensor, labels: int) -> Tensor:
    """Of (batch, height, width, LANES) descriptors. With label l, own x meets the other's x + labels - 1 - l."""
    return _Products.apply(own, other, labels)
