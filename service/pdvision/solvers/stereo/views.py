"""A view as every method sees it, whatever its type, range and exposure; and maps of a view at other sizes."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.devices import CPU, DeviceArray, device_of, namespace_of

_SAMPLE = 30_000  # pixels, which give a mean and a std closely enough
_LARGEST_VALUE = 100  # In stds. A hot pixel in a flat view would otherwise overflow what follows.
_MATCHER_ALIGNMENT = 4  # The CRF's network halves its input twice.


class Estimate(NamedTuple):
    """One view's disparity before finishing. `margin` is its log odds against the best rival, where those are known."""

    disparity: Floats
    margin: Floats | None = None


def standardised(image: NDArray[Any]) -> Floats:
    """Return (channels, height, width) from (height, width, channels). Each channel has mean 0, and all have std 1."""
    step = max(int(np.sqrt(image[..., 0].size / _SAMPLE)), 1)
    sample = image[::step, ::step].reshape(-1, image.shape[2]).astype(float)
    means = sample.mean(0)
    std = np.sqrt(np.mean((sample - means) ** 2)) or 1.0
    precision = np.result_type(image.dtype, np.float32).type
    view = np.empty((image.shape[2], *image.shape[:2]), np.float32)
    for channel, mean in enumerate(means):
        values = (image[..., channel] - precision(mean)) / precision(std)
        np.clip(values, -_LARGEST_VALUE, _LARGEST_VALUE, out=view[channel])
    return view


def standardised_pair(left: NDArray[Any], right: NDArray[Any]) -> tuple[Floats, Floats]:
    """Return both views standardised: in colour if both are, and otherwise in grey."""
    views = [standardised(left), standardised(right)]
    if not left.shape[2] == right.shape[2] == 3:
        views = [view if len(view) == 1 else standardised(view.mean(0)[..., None]) for view in views]
    return views[0], views[1]


def padded(view: DeviceArray) -> DeviceArray:
    """Return a view as the CRF's network takes it: with three channels, and its border repeated to whole blocks."""
    xp = namespace_of(view)
    _, height, width = view.shape
    whole = xp.pad(view, ((0, 0), (0, -height % _MATCHER_ALIGNMENT), (0, -width % _MATCHER_ALIGNMENT)), "edge")
    return whole.repeat(3 // len(view), 0)


def box_mean(values: DeviceArray, height: int, width: int) -> DeviceArray:
    """Return the mean of a map over a box of odd sides around each pixel. The map is mirrored at its border."""
    device = device_of(values)
    if device is CPU:
        return cv2.blur(values, (width, height))  # Several times as fast as SciPy's.
    return device.ndimage.uniform_filter(values, (height, width), mode="mirror")


def halved(maps: NDArray[Any]) -> Floats:
    """Return the mean of each 2 x 2 pixels of (channels, height, width). An odd side repeats its last pixel."""
    _, height, width = maps.shape
    if height % 2 or width % 2:
        maps = np.pad(maps, ((0, 0), (0, height % 2), (0, width % 2)), "edge")
    rows = maps[:, ::2] + maps[:, 1::2]
    return (rows[..., ::2] + rows[..., 1::2]) / 4


def doubled(disparity: DeviceArray, space: tuple[int, ...]) -> DeviceArray:
    """Return a disparity at twice the size and values. A pixel follows its gentler slope, which keeps edges sharp."""
    xp = namespace_of(disparity)
    for axis in (1, 0):
        along = xp.moveaxis(disparity, axis, 0)
        before = along[1:-1] - along[:-2]
        after = along[2:] - along[1:-1]
        gentler = xp.minimum(xp.maximum(xp.minimum(before, after), 0), xp.maximum(before, after))  # 0 at a ridge
        disparity = disparity.repeat(2, axis)
        along = xp.moveaxis(disparity, axis, 0)
        along[2:-2:2] -= gentler / 4
        along[3:-2:2] += gentler / 4
    return 2 * disparity[: space[0], : space[1]]
