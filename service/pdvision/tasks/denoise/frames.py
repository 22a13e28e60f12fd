"""The frames that are denoised together, and what is known of them."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from pdvision.arrays import moments
from pdvision.devices import DeviceArray
from pdvision.pipeline.planes import Stack
from pdvision.progress import Progress
from pdvision.solvers.denoising.blocks import MaskedImage

_FRAMES_SAMPLED = 8


class FrameReader:
    """A single image, or the frames of one series. They are read on demand, so that a long series is never held whole.

    The frames are numbered line by line. Those of one line are neighbours in time or in depth.
    """

    def __init__(self, read: Callable[[int], MaskedImage], count: int = 1, line_length: int = 1) -> None:
        self.read = read
        self.count = count
        self.line_length = line_length

    def changed(self, change: Callable[[MaskedImage], MaskedImage]) -> "FrameReader":
        """Return the same frames, each put through `change`."""
        return FrameReader(lambda number: change(self.read(number)), self.count, self.line_length)

    def channel(self, index: int) -> "FrameReader":
        """Return one channel of each frame."""
        return self.changed(lambda plane: (plane[0][..., index : index + 1], plane[1]))

    def subset(self, numbers: Sequence[int]) -> "FrameReader":
        """Return some of the frames."""
        if len(numbers) == self.count:
            return self
        return FrameReader(lambda number: self.read(numbers[number]), len(numbers))

    @functools.cached_property
    def sample(self) -> list[MaskedImage]:
        """A few frames, spread evenly, that stand for all."""
        return [self.read(number) for number in range(0, self.count, math.ceil(self.count / _FRAMES_SAMPLED))]

    @property
    def space(self) -> tuple[int, ...]:
        return self.sample[0][0].shape[:2]

    @property
    def channels(self) -> int:
        return self.sample[0][0].shape[2]

    @functools.cached_property
    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation of the sample's known values."""
        known = (values if missing is None else values[~missing] for values, missing in self.sample)
        rows = [(values.size, *moments(values)) for values in known if values.size]
        if not rows:
            return 0.0, 0.0
        sizes, means, stds = np.transpose(rows)
        mean = means[0] + np.average(means - means[0], weights=sizes)
        return float(mean), math.sqrt(np.average(stds**2 + (means - mean) ** 2, weights=sizes))

    def is_grey(self) -> bool:
        """Return whether all channels are equal. They then share one noise, which no colour model expects."""
        planes = (self.read(number)[0] for number in range(self.count))
        return all(_has_equal_channels(values) for values in planes)


def is_grey(stack: Stack, progress: Progress) -> bool:
    """Return whether all of a stack's channels are equal."""
    for index in stack.indices():
        progress(0)
        if not _has_equal_channels(stack.frame(index).values):
            return False
    return True


def _has_equal_channels(values: DeviceArray) -> bool:
    """Return whether a plane is grey. A look at a few rows settles that for most colour pictures."""
    rows = values[:: len(values) // 8 + 1]
    return all(bool((part[..., 1:] == part[..., :1]).all()) for part in (rows, values))
