"""An image's own range, which a few hot or dead pixels do not move."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray

SAMPLE_SIZE = 2048  # values, from which outliers are judged
_OUTLYING_SHARE = 0.005  # The most values at each end that may be outliers.
# Places from 0 to 1 in golden-ratio steps, which no pattern in an image keeps in step with.
_SAMPLE_PLACES = (np.arange(SAMPLE_SIZE) * 0.6180339887498949) % 1


@dataclass(frozen=True)
class Scale:
    """A range of values, from `low` to `low + span`. The span of a constant image is 0."""

    low: float
    span: float

    def down(self, values: DeviceArray) -> DeviceArray:
        """Return the values in float64, with this range mapped to 0 to 1."""
        return (values.astype(np.float64, order="C") - self.low) / (self.span or 1)

    def up(self, values: DeviceArray) -> DeviceArray:
        """Undo `down`."""
        return values.astype(np.float64, copy=False) * (self.span or 1) + self.low


def sample_of(values: NDArray[Any], count: int) -> NDArray[Any]:
    """Return at most `count` values, spread evenly over the array."""
    if values.size <= count:
        return values.ravel()
    places = (_SAMPLE_PLACES[:count] * values.size).astype(np.intp)
    return values.ravel()[places] if values.flags.c_contiguous else values.flat[places]


def robust_scale(sample: NDArray[Any], low: float, high: float) -> Scale:
    """Return the range of values whose extremes are `low` and `high`, without their outliers.

    An outlier lies further from the bulk of the values than the bulk is wide. Without any, the range is the extremes'.
    """
    ordered = np.sort(sample.astype(np.float64))
    trimmed = int(_OUTLYING_SHARE * len(ordered))
    bulk_low = float(ordered[trimmed])
    bulk_high = float(ordered[-1 - trimmed])
    width = bulk_high - bulk_low
    if width > 0 and low < bulk_low - width:
        low = float(ordered[ordered >= bulk_low - width][0])
    if width > 0 and high > bulk_high + width:
        high = float(ordered[ordered <= bulk_high + width][-1])
    return Scale(low, high - low)
