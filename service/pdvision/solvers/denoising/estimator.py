"""What the model `noise-level` reads, and what it says."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray
from pdvision.solvers.denoising.blocks import MaskedImage, spread_blocks

_MOST_BLOCKS = 1200


class Noise(NamedTuple):
    """The noise's RMS in the frames' own values, and the chances of four things."""

    level: float
    clean: float  # There is no noise.
    white: float
    camera: float = 0  # The noise has gone through a camera's tone curve.
    unrelated: float = 0  # The channels are no red, green and blue of one picture.


def standardised_blocks(planes: list[MaskedImage], least_stride: int = 8) -> tuple[DeviceArray, float]:
    """Return the model's input, and the standard deviation that it was divided by."""
    blocks = spread_blocks(planes, _MOST_BLOCKS, least_stride).astype(np.float64)
    blocks = blocks - blocks[0, 0, 0, 0]  # So that constant blocks have a deviation of exactly 0.
    std = float(blocks.std())
    standard = ((blocks - blocks.mean()) / (std or 1)).astype(np.float32)
    return standard.repeat(3 // standard.shape[1], 1), std


def estimated_noise(planes: list[MaskedImage], run_model: Callable[[DeviceArray], Mapping[str, NDArray[Any]]]) -> Noise:
    """Return the noise of planes with one or three channels, and at least a block's size."""
    blocks, std = standardised_blocks(planes)
    if not std:
        return Noise(level=0, clean=1, white=0)
    noise = Noise(**{name: values.item() for name, values in run_model(blocks).items()})
    return noise._replace(level=std * noise.level)
