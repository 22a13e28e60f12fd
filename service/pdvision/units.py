"""The units of weights, tolerances and noise levels, and images as models see them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def unit_of(dtype: np.dtype[Any]) -> float:
    """The value that counts as 1: the maximum of an 8- or 16-bit integer type, and otherwise 1."""
    return float(np.iinfo(dtype).max) if dtype.kind in "iu" and dtype.itemsize <= 2 else 1.0


def as_channels(image: NDArray[Any], channels: int) -> NDArray[np.float32] | None:
    """(channels, *space) from (*space, channels), in the units above. Grey and RGB convert; other counts give None."""
    if image.shape[-1] != channels and {image.shape[-1], channels} != {1, 3}:
        return None
    with np.errstate(over="ignore"):
        values = image.astype(np.float32) / np.float32(unit_of(image.dtype))
    if values.shape[-1] > channels:
        values = (values @ _LUMA)[..., None]
    return np.moveaxis(np.broadcast_to(values, (*values.shape[:-1], channels)), -1, 0)
