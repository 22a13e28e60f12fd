"""ROF as a differentiable function.

The solution is constant on plateaus. A plateau's value is the mean of the image over it, after each edge on its border
has moved its weight from the higher side to the lower. That is linear in the image and in the weights, and small
changes leave the plateaus as they are. So only the plateaus come from a solver, and autograd differentiates the rest.
"""

import numpy as np
import torch
from torch import Tensor

from pdvision.threads import run_in_spans
from pdvision_training.layers.arguments import check_images, per_plane, weight_of_each_edge
from pdvision_training.layers.plateaus import find_plateaus


def _plateaus(image: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return each value's plateau as a flat index into the batch, and the slope of each edge."""
    planes = image.detach().flatten(0, 1).cpu().numpy()
    edges = weights.detach().flatten(0, 1).cpu().numpy()
    if not np.isfinite(planes).all():
        raise ValueError("image holds NaN or infinity.")
    if not (np.isfinite(edges) & (edges >= 0)).all():
        raise ValueError("weight and edge_weights must be finite, and not negative.")
    labels = np.empty(planes.shape, np.int64)
    slopes = np.empty(edges.shape, np.int8)

    def solve(indices: range) -> None:
        for index in indices:
            own_labels, slopes[index] = find_plateaus(planes[index], edges[index])
            labels[index] = own_labels + index * own_labels.size

    run_in_spans(solve, len(planes))
    return torch.from_numpy(labels.ravel()).to(image.device), torch.from_numpy(slopes).to(image.device)


def rof(image: Tensor, weight: float | Tensor, edge_weights: Tensor | None = None) -> Tensor:
    """Return the exact minimiser of ½ Σ (x - image)² + weight Σ edge_weights |x[next pixel] - x[pixel]|.

    The result has the image's shape, type and device, and exact gradients for all three arguments.

    Args:
        image: (batch, channels, height, width), or (batch, channels, depth, height, width). Each channel is smoothed
            by itself.
        weight: In the image's units. One number, or a tensor of (batch,) or (batch, channels).
        edge_weights: (batch, 2, height, width), or without the batch axis. Map 0 weighs the edge from each pixel to
            the one below, and map 1 the edge to its right. A volume has three maps, of which depth comes first.

    >>> rof(torch.tensor([[[[0.0, 0.0, 1.0, 1.0]]]]), 0.5).tolist()
    [[[[0.25, 0.25, 0.75, 0.75]]]]
    """
    check_images(image, axes=(2, 3))
    values = image.double()
    weights = weight_of_each_edge(per_plane(weight, image, torch.float64), edge_weights, image)
    labels, slopes = _plateaus(values, weights)
    for axis, flow in enumerate((weights * slopes.view(weights.shape)).unbind(2)):
        values = values + (flow - flow.roll(1, 2 + axis))  # The edges that would wrap around have no weight.
    sums = values.new_zeros(values.numel()).index_add(0, labels, values.flatten())
    means = sums.index_select(0, labels) / labels.bincount()[labels]
    return means.view(image.shape).to(image.dtype)
