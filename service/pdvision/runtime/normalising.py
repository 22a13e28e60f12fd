"""Turns planes and weights into what a PD-CNN takes, on any device. Planes are (batch, colours, *space)."""

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray, device_of, namespace_of

_LARGEST_WEIGHT = 1e6  # Far beyond any trained range, and still far from overflowing float32.


def per_item(numbers: NDArray[np.floating], planes: DeviceArray) -> DeviceArray:
    """Return (batch,) or (batch, channels) host numbers on the planes' device, shaped to broadcast against them."""
    return device_of(planes).upload(numbers.reshape(numbers.shape + (1,) * (planes.ndim - numbers.ndim)))


def normalised(planes: DeviceArray, means: NDArray[np.float64], deviations: NDArray[np.float64]) -> DeviceArray:
    """Return the planes in float32, each less its mean and over its standard deviation."""
    centred = planes - per_item(means, planes)
    centred /= per_item(deviations, planes)
    return centred.astype(np.float32, order="C")


def noise_levels(levels: NDArray[np.float64], planes: DeviceArray) -> DeviceArray:
    """Return (batch, 1) noise levels as a denoiser takes them."""
    return per_item(np.minimum(levels, _LARGEST_WEIGHT).astype(np.float32), planes)


def edge_weights(factors: NDArray[np.float64], edges: DeviceArray | None, planes: DeviceArray) -> DeviceArray:
    """Return the weight of each edge, (batch, axes, *space), from (batch, axes) factors and (axes, *space) edges."""
    xp = namespace_of(planes)
    products = per_item(factors, planes) if edges is None else per_item(factors, planes) * edges
    weights = xp.empty((*factors.shape, *planes.shape[2:]), np.float32)
    weights[...] = xp.minimum(products, _LARGEST_WEIGHT)
    for axis in range(factors.shape[1]):
        xp.moveaxis(weights[:, axis], 1 + axis, 0)[-1] = 0  # These edges leave the planes.
    return weights
