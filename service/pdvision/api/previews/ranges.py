"""Chooses the values that the screen shows as black and as white."""

import math

import numpy as np
from numpy.typing import NDArray

from pdvision.pipeline.planes import Series, Stack
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, robust_scale, sample_of

Ranges = NDArray[np.float64]  # (channels, 2): each channel's black and white
RGB = 3
_ORDINARY_CONTRAST = 0.3  # A picture that spans this share of its type's range needs no stretch.
_FAINT_COLOUR = 1 / 8  # Of the widest colour's span. Under a shared range it would look black.


def display_ranges(stack: Stack, series: Series) -> Ranges:
    """Return black and white for each channel of a series.

    An 8-bit picture is shown as it is. Channels that are measured apart each get a range of their own.
    """
    whole = np.tile([0, stack.unit], (stack.channels, 1))
    is_picture = stack.channels in (1, RGB) and not _has_channel_axis(stack)
    if not series.known_size or (is_picture and stack.values.dtype in (np.uint8, bool)):
        return whole
    own = _own_ranges(stack, series)
    spans = own[:, 1] - own[:, 0]
    if not is_picture or spans.min() < _FAINT_COLOUR * spans.max():
        return own
    low, high = own.min(), own.max()
    if low >= 0 and high <= stack.unit and high - low > _ORDINARY_CONTRAST * stack.unit:
        return whole
    return np.tile([low, high], (stack.channels, 1))


def _has_channel_axis(stack: Stack) -> bool:
    lengths = zip(stack.layout.outer_axes, stack.outer, strict=True)
    return any(axis in "CS" and length > 1 for axis, length in lengths)


def _own_ranges(stack: Stack, series: Series) -> Ranges:
    """Return each channel's range over the known pixels, without its outliers."""
    sample_size = math.ceil(SAMPLE_SIZE / math.prod(series.shape))
    samples: list[list[NDArray[np.generic]]] = [[] for _ in range(stack.channels)]
    for index in series.indices:
        missing = stack.missing(index)
        for channel, channel_samples in enumerate(samples):
            plane = stack.values[index][..., channel]
            known = plane if missing is None else plane[~missing]
            if known.size:
                channel_samples.append(np.append(sample_of(known, sample_size), [known.min(), known.max()]))
    joined = [np.concatenate(channel_samples) for channel_samples in samples]
    scales = [robust_scale(sample, float(sample.min()), float(sample.max())) for sample in joined]
    return np.array([(scale.low, scale.low + scale.span) for scale in scales])
