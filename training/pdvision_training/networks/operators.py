"""The fixed operators of the PD-CNN, for any number of spatial axes."""

import itertools
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from pdvision.runtime.sessions import BLOCK

_CONVOLVE = {2: F.conv2d, 3: F.conv3d}
_MAX_POOL = {2: F.max_pool2d, 3: F.max_pool3d}


def analyse(x: Tensor, filters: Tensor) -> Tensor:
    """Apply the filters: D * x. The border is repeated, so zero-mean filters see no edge there."""
    axes = x.ndim - 2
    return _CONVOLVE[axes](F.pad(x, [filters.shape[-1] // 2] * 2 * axes, mode="replicate"), filters)


def synthesise(y: Tensor, filters: Tensor) -> Tensor:
    """Apply the adjoint of `analyse`, but for the border. A plain convolution is faster, except on thin ONNX images."""
    if y.ndim == 4 and filters.shape[1] <= BLOCK // 4 and torch.onnx.is_in_onnx_export():
        return F.conv_transpose2d(y, filters, padding=filters.shape[-1] // 2)
    mirrored = filters.transpose(0, 1).flip(list(range(2, y.ndim)))
    return _CONVOLVE[y.ndim - 2](y, mirrored, padding=filters.shape[-1] // 2)


class _Projection(torch.autograd.Function):
    """`clamp` with tensor limits, whose own backward pass is several times slower."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, limit: Tensor) -> Tensor:
        projected = torch.minimum(torch.maximum(value, -limit), limit)
        ctx.save_for_backward((value - projected).sign_())
        return projected

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        (side,) = ctx.saved_tensors
        to_limit = gradient * side
        return torch.addcmul(gradient, to_limit, side, value=-1), to_limit


def project(value: Tensor, limit: Tensor) -> Tensor:
    """Project onto [-limit, limit]."""
    if torch.is_grad_enabled() and not torch.onnx.is_in_onnx_export():
        return _Projection.apply(value, limit)
    return torch.minimum(torch.maximum(value, -limit), limit)


def _block_means(x: Tensor, block: list[int]) -> Tensor:
    if x.ndim == 4:
        return F.avg_pool2d(x, block, ceil_mode=True, count_include_pad=False)
    # In 3D, torch refuses a side shorter than the block even with `ceil_mode`.
    depth, height, width = block
    return F.avg_pool3d(F.pad(x, (0, width - 1, 0, height - 1, 0, depth - 1), mode="replicate"), block)


def downsample(x: Tensor) -> Tensor:
    """Halve each side by taking means."""
    return _block_means(x, [2] * (x.ndim - 2))


def downsample_weights(weights: Tensor) -> Tensor:
    """Return the weights of the same problem on a grid of half the size.

    Of two edges in a row a cut takes the cheaper, and edges side by side add up. A coarse pixel
    stands for twice as many pixels as a coarse edge does for edges, which halves the weight.
    """
    axes = weights.ndim - 2
    if weights.shape[1] == 1:  # A noise level, which the mean of four pixels halves too.
        return weights / 2
    coarse = []
    for axis in range(axes):
        along = [2 if other == axis else 1 for other in range(axes)]
        across = [3 - size for size in along]
        cheaper = _MAX_POOL[axes](-weights[:, axis : axis + 1], along, ceil_mode=True)
        coarse.append(_block_means(cheaper, across))
    return torch.cat(coarse, 1) * -0.5


def crop(x: Tensor, like: Tensor) -> Tensor:
    """Cut x down to the size of `like`."""
    for axis in range(2, x.ndim):
        x = x.narrow(axis, 0, like.shape[axis])
    return x


def upsample(x: Tensor, like: Tensor) -> Tensor:
    """Double each side by repeating pixels, up to the size of `like`."""
    return crop(F.interpolate(x, scale_factor=2.0, mode="nearest"), like)


def channels_last(x: Tensor) -> Tensor:
    """Move x into the layout in which convolutions train fastest. That means nothing to ONNX."""
    if torch.onnx.is_in_onnx_export():
        return x
    return x.contiguous(memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d)


def space_to_depth(image: Tensor, patch: int) -> Tensor:
    """Turn each patch x patch block of a 2D image into the channels of one pixel."""
    if patch == 1:
        return channels_last(image)
    height, width = image.shape[2:]
    padding = [0, (patch - width % patch) % patch, 0, (patch - height % patch) % patch]
    image = F.pad(image, padding, mode="replicate")
    # onnxruntime takes eight times as long over `pixel_unshuffle`.
    places = [image[..., row::patch, column::patch] for row, column in _phases(2, patch)]
    return channels_last(torch.stack(places, 2).flatten(1, 2))


def depth_to_space(x: Tensor, patch: int, like: Tensor) -> Tensor:
    """Undo `space_to_depth`, for an image of the size of `like`."""
    return x if patch == 1 else crop(F.pixel_shuffle(x, patch), like)


def _phases(axes: int, patch: int) -> list[tuple[int, ...]]:
    """List the places within a patch."""
    return list(itertools.product(range(patch), repeat=axes))


def difference_filters(colours: int, axes: int, patch: int, size: int) -> Tensor:
    """Return filters for the forward differences after `space_to_depth`, by colour, axis and place in the patch."""
    phases = _phases(axes, patch)
    filters = torch.zeros(colours, axes, len(phases), colours, len(phases), *[size] * axes)
    for colour, axis, (place, phase) in itertools.product(range(colours), range(axes), enumerate(phases)):
        moved = list(phase)
        moved[axis] += 1
        neighbour = phases.index(tuple(position % patch for position in moved))
        offset = [size // 2 + position // patch for position in moved]
        filters[(colour, axis, place, colour, place, *[size // 2] * axes)] = -1
        filters[(colour, axis, place, colour, neighbour, *offset)] = 1
    return filters.flatten(3, 4).flatten(0, 2)


def prolongation_filters(channels: int, axes: int, patch: int) -> Tensor:
    """Return filters that upsample a dual variable after `space_to_depth`, and double it as the weights double."""
    places = patch**axes
    filters = torch.zeros(channels, channels, *[2] * axes)
    for first, child in itertools.product(range(0, channels, places), range(2**axes)):
        # In a patch of 2, each of a coarse pixel's children comes from its own place of the patch.
        parent = first + child if patch == 2 else first
        filters[parent, first : first + places].flatten(1)[:, child] = 2
    return filters
