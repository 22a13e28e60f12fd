"""Small things to do with large arrays."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.devices import DeviceArray, device_of

Floats = NDArray[np.float32]
BLOCK_SIDE = 16  # Of the blocks from which noise is judged.


def placeholder(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def first_place(mask: NDArray[np.bool_]) -> list[int]:
    return [int(index) for index in np.unravel_index(mask.argmax(), mask.shape)]


def drop_leaving_edges(weights: NDArray[Any]) -> None:
    """Zeroes each axis's last weights in (axes, *space), which belong to no edge."""
    for axis, along in enumerate(weights):
        np.moveaxis(along, axis, 0)[-1] = 0


def blocks(values: NDArray[Any]) -> list[slice]:
    """Runs along the first axis, small enough that their temporaries stay in the cache."""
    step = max(1, 65536 * len(values) // values.size)
    return [slice(start, start + step) for start in range(0, len(values), step)]


def batch_moments(planes: DeviceArray) -> NDArray[np.float64]:
    """Return the mean and the standard deviation of each item of (batch, channels, *space), as (batch, 2) on the host.

    The sums are in float64, and a constant item's deviation is exactly 0.
    """
    device = device_of(planes)
    xp = device.xp
    item_size = math.prod(planes.shape[1:])
    within_item = tuple(range(1, planes.ndim))
    # Sums of the offsets from each item's first value lose no digits to a large mean.
    origin = planes[:, *[slice(0, 1)] * len(within_item)].astype(np.float64)
    sums = xp.zeros((2, len(planes)))
    rows = max(device.block_values * planes.shape[2] // item_size, 1)
    for top in range(0, planes.shape[2], rows):
        offsets = planes[:, :, top : top + rows].astype(np.float64, order="C")
        offsets -= origin
        sums[0] += offsets.sum(within_item)
        sums[1] += xp.square(offsets, out=offsets).sum(within_item)
    mean, mean_square = sums / item_size
    deviation = xp.sqrt(xp.maximum(mean_square - mean**2, 0))
    return device.download(xp.stack([origin.ravel() + mean, deviation], axis=1))


def moments(values: DeviceArray) -> tuple[float, float]:
    """Return the mean and the standard deviation of one array, as `batch_moments` does."""
    [[mean, deviation]] = batch_moments(values[None, None]).tolist()
    return mean, deviation


def used_edges(edges: NDArray[Any]) -> list[NDArray[Any]]:
    """Each axis's weights without the last along it, which belong to no edge."""
    return [along[(slice(None),) * axis + (slice(-1),)] for axis, along in enumerate(edges)]
