"""Random numbers, crops and blurs for batches of (images, channels, height, width), on the batch's own device."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F


def uniform(batch: Tensor, low: float, high: float) -> Tensor:
    """One number for each image, as the three below."""
    return low + (high - low) * torch.rand(len(batch), 1, 1, 1, device=batch.device)


def log_uniform(batch: Tensor, low: float, high: float) -> Tensor:
    return uniform(batch, math.log(low), math.log(high)).exp()


def normal(batch: Tensor, std: float) -> Tensor:
    return std * torch.randn(len(batch), 1, 1, 1, device=batch.device)


def chance(batch: Tensor, share: float) -> Tensor:
    return uniform(batch, 0, 1) < share


def sometimes(share: float, changed: Tensor, batch: Tensor) -> Tensor:
    return torch.where(chance(batch, share), changed, batch)


def rms(batch: Tensor) -> Tensor:
    return batch.square().mean((1, 2, 3), keepdim=True).sqrt()


def luma(batch: Tensor) -> Tensor:
    return 0.299 * batch[:, :1] + 0.587 * batch[:, 1:2] + 0.114 * batch[:, 2:] if batch.shape[1] == 3 else batch


def blurred(batch: Tensor, down: Tensor, across: Tensor | None = None) -> Tensor:
    """A Gaussian blur with its own widths for each image, as two matrix products."""

    def matrix(size: int, width: Tensor) -> Tensor:
        at = torch.arange(size, device=batch.device)
        return (-0.5 * ((at[:, None] - at) / width.clamp_min(0.05)) ** 2).clamp_min(-40).softmax(-1)

    return matrix(batch.shape[2], down) @ batch @ matrix(batch.shape[3], down if across is None else across).mT


def _window(image: Tensor, side: int) -> Tensor:
    for axis in (1, 2):
        size = image.shape[axis]
        start = int(torch.randint(max(size - side, 0) + 1, ()))
        if size >= side:
            image = image.narrow(axis, start, side)
        else:  # Mirrored outwards.
            at = torch.arange(side, device=image.device) % (2 * size)
            image = image.index_select(axis, torch.minimum(at, 2 * size - 1 - at))
    return image


def random_crops(images: list[Tensor], count: int, side: int, zoom: float = 1) -> Tensor:
    """Mirrored at random, but not transposed: a sensor's rows and columns differ."""
    window = round(side / zoom)
    batch = torch.stack([_window(images[index], window) for index in torch.randint(len(images), (count,)).tolist()])
    batch = batch.float()
    for axis in (2, 3):
        batch = sometimes(0.5, batch.flip(axis), batch)
    return batch if window == side else F.interpolate(batch, side, mode="bicubic", antialias=True).clamp(0, 1)
