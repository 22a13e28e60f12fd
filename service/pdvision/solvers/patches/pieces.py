"""Finds the wide parts of holes, and cuts them into pieces that are filled one at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.ndimage import find_objects, label

from pdvision.solvers.patches.window import Box, Mask, bounding_box, dilated, eroded, widened

_LEAST_KNOWN_SHARE = 0.5  # of a hole's surroundings. Between sparse samples there is no texture to copy.
# A long hole is cut into pieces, so that the work follows its area and not that of its bounding box.
_PIECE_LENGTH = 4  # widths of the hole
_SHORTEST_PIECE = 96  # pixels
_GROUPING_REACH = 3  # pixels. Holes that lie within twice this of each other are filled together.
# The sources may lie so many widths of the hole, and so many pixels more, around a piece.
_SEARCH_WIDTHS = 2
_SEARCH_PIXELS = 24


@dataclass(frozen=True)
class Piece:
    """A part of a wide hole. The masks have the size of `box`, which lies in `window`, which lies in the frame."""

    window: Box  # where the sources may lie
    box: Box
    own: Mask  # the pixels that this piece fills
    solved: Mask  # Those and an overlap with later pieces, which lets it see where the hole leads.

    @property
    def window_area(self) -> int:
        return math.prod(side.stop - side.start for side in self.window)

    def in_window(self, mask: Mask) -> Mask:
        """Return one of the piece's masks at the size of the window."""
        padding = [(a.start - b.start, b.stop - a.stop) for a, b in zip(self.box, self.window, strict=True)]
        return np.pad(mask, padding)


def _within(outer: Box, inner: Box) -> Box:
    """Return a box of the array `frame[outer]` as a box of the frame."""
    return tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(outer, inner, strict=True))


def _components(mask: Mask, margin: int) -> Iterator[tuple[Box, Mask]]:
    """Yield each connected part of the mask: its box with a margin, and its pixels in that box."""
    if not mask.any():
        return
    around_all = bounding_box(mask, margin)
    numbers = label(mask[around_all])[0]
    for number, tight in enumerate(find_objects(numbers), 1):
        box = widened(tight, margin, numbers.shape)
        yield _within(around_all, box), numbers[box] == number


def wide_parts(holes: Mask, absent: Mask | None, side: int) -> Mask | None:
    """Return the parts of the holes that a square of this odd side fits into, or None if there are none.

    The tips and corners of such a part belong to it, but a scratch that leads away from it does not.
    """
    centres = eroded(holes, side // 2)
    if not centres.any():
        return None
    wide = np.zeros_like(centres)
    for box, part in _components(dilated(centres, 3 * side // 2) & holes, side):
        if not centres[box][part].any():
            continue
        surroundings = dilated(part, side) & ~dilated(centres[box], side // 2) & ~part
        if absent is not None:
            surroundings &= ~absent[box]
        if np.count_nonzero(surroundings & ~holes[box]) > _LEAST_KNOWN_SHARE * np.count_nonzero(surroundings):
            wide[box] |= part
    return wide if wide.any() else None


def pieces_of(holes: Mask) -> list[Piece]:
    """Return the pieces of the holes, in the order in which they are to be filled."""
    pieces = []
    for box, group in _components(dilated(holes, _GROUPING_REACH), 0):
        hole = group & holes[box]
        depth = float(cv2.distanceTransform(hole.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3).max())
        width = math.ceil(min(2 * depth, max(hole.shape)))
        margin = round(_SEARCH_WIDTHS * width) + _SEARCH_PIXELS
        for tile in _tiles(hole.shape, max(_PIECE_LENGTH * width, _SHORTEST_PIECE)):
            if not hole[tile].any():
                continue
            # `hole` holds what no earlier piece has taken.
            with_overlap = widened(_within(tile, bounding_box(hole[tile])), width, hole.shape)
            solved = hole[with_overlap].copy()
            hole[tile] = False
            in_frame = _within(box, with_overlap)
            window = widened(_within(in_frame, bounding_box(solved)), margin, holes.shape)
            pieces.append(Piece(window, in_frame, solved & ~hole[with_overlap], solved))
    return pieces


def _tiles(shape: tuple[int, ...], longest: int) -> Iterator[Box]:
    """Yield the fewest boxes of equal size that cover an array, and have no side above `longest`."""
    cuts = [np.linspace(0, length, math.ceil(length / longest) + 1).astype(int).tolist() for length in shape]
    return itertools.product(*([slice(*ends) for ends in itertools.pairwise(along)] for along in cuts))
