"""A hole with its surroundings, and the operations on masks and arrays that the other modules share."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Mask = NDArray[np.bool_]
Box = tuple[slice, ...]
Offsets = NDArray[np.intp]  # (count, 2): the rows and columns from a pixel to its source


@dataclass(frozen=True)
class Window:
    """The part of a picture around a hole. Pixels that are neither `known` nor in the `hole` take no part."""

    values: Floats  # (height, width, channels), with the picture's range as 0 to 1, and 0 where not known
    known: Mask
    hole: Mask

    @cached_property
    def sources(self) -> Mask:
        """The pixels that may be copied. Their neighbours are known too, because a seam's cost reads them."""
        return eroded(self.known, 1)

    def framed(self, width: int) -> "Window":
        """Return the window in a frame of pixels that take no part. Its sides become multiples of `width`."""
        frame = [(width, width + -side % width) for side in self.hole.shape]
        return Window(np.pad(self.values, [*frame, (0, 0)]), np.pad(self.known, frame), np.pad(self.hole, frame))

    def halved(self) -> "Window":
        """Return the window at half the size, where a pixel is known only if all of its four parts are."""
        quarters = [np.s_[row::2, column::2] for row in (0, 1) for column in (0, 1)]
        known = np.logical_and.reduce([self.known[quarter] for quarter in quarters])
        hole = np.logical_or.reduce([self.hole[quarter] for quarter in quarters])
        return Window(shrunk(self.values, known.shape), known, hole)


def dilated(mask: Mask, reach: int) -> Mask:
    """Return the pixels that lie within `reach` rows and columns of the mask."""
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * reach + 1,) * 2, np.uint8)).view(bool)


def eroded(mask: Mask, reach: int) -> Mask:
    """Return the centres of the squares of side 2 * `reach` + 1 that fit into the mask."""
    square = np.ones((2 * reach + 1,) * 2, np.uint8)
    return cv2.erode(mask.view(np.uint8), square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)).view(bool)


def bounding_box(mask: Mask, margin: int = 0) -> Box:
    """Return the least box around the mask's pixels, with a margin as far as the array has room."""
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    return widened((slice(top, top + height), slice(left, left + width)), margin, mask.shape)


def widened(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """Return the box with a margin, as far as an array of this shape has room."""
    sides = zip(box, shape, strict=True)
    return tuple(slice(max(side.start - margin, 0), min(side.stop + margin, length)) for side, length in sides)


def shrunk(values: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the values averaged down to this height and width, with an axis of channels."""
    return np.atleast_3d(cv2.resize(values, shape[::-1], interpolation=cv2.INTER_AREA)).astype(np.float32, copy=False)


def blurred(values: Floats, sigma: float) -> Floats:
    """Return the values under a Gaussian, in their own shape."""
    result = cv2.GaussianBlur(values, (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    return result.reshape(values.shape).astype(np.float32, copy=False)


def lengths(vectors: Floats) -> Floats:
    """Return the Euclidean lengths along the last axis."""
    return np.sqrt(np.einsum("...i,...i", vectors, vectors))
