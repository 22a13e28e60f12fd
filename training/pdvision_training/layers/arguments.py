"""Checks the layers' arguments, and brings their weights into one shape."""

import torch
from torch import Tensor


def check_images(image: Tensor, axes: tuple[int, ...]) -> None:
    """Raise unless this is a batch of floats, with one of these numbers of spatial axes."""
    if not isinstance(image, Tensor) or not image.is_floating_point():
        found = image.dtype if isinstance(image, Tensor) else type(image).__name__
        raise TypeError(f"image must be a tensor of floats, not {found}.")
    if image.ndim - 2 not in axes or 0 in image.shape[1:]:
        shapes = " or ".join(f"(batch, channels, {'depth, ' * (count - 2)}height, width)" for count in axes)
        raise ValueError(f"image must be {shapes}, not {tuple(image.shape)}.")


def per_plane(weight: float | Tensor, image: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a weight as (batch, channels, 1, ...), on the image's device."""
    weight = torch.as_tensor(weight, dtype=dtype, device=image.device)
    batch, channels = image.shape[:2]
    shape = (*weight.shape, *[1] * (image.ndim - weight.ndim))
    if shape[0] not in (1, batch) or shape[1] not in (1, channels) or shape[2:] != (1,) * (image.ndim - 2):
        raise ValueError(
            f"weight must be one number, ({batch},) or ({batch}, {channels}), not {tuple(weight.shape)}. "
            "A weight for each pixel goes into edge_weights."
        )
    return weight.reshape(shape).expand(batch, channels, *shape[2:])


def weight_of_each_edge(weight: Tensor, edge_weights: Tensor | None, image: Tensor) -> Tensor:
    """Return (batch, channels, axes, *space) from a `per_plane` weight. Edges that leave the image get 0."""
    batch, _, *space = image.shape
    edges = weight.new_ones(len(space), *space)
    for axis in range(len(space)):
        edges[axis].select(axis, -1).zero_()
    if edge_weights is not None:
        given = torch.as_tensor(edge_weights).to(edges)
        if given.shape not in (edges.shape, (1, *edges.shape), (batch, *edges.shape)):
            wanted = f"{(batch, *edges.shape)} or {tuple(edges.shape)}"
            raise ValueError(f"edge_weights must be {wanted}, not {tuple(given.shape)}.")
        edges = torch.where(edges > 0, given, 0)
    return weight.unsqueeze(2) * edges.unsqueeze(-len(space) - 2)
