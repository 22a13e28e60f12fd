"""Chooses the holes that get copied texture, and fills them frame by frame."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.pipeline.planes import Index, Mask, Stack
from pdvision.pipeline.planes.scale import SAMPLE_SIZE, Scale, robust_scale
from pdvision.progress import Progress, part_of
from pdvision.solvers.patches import Choice, Piece, Window, blended, choose_sources, interpolated, pieces_of, wide_parts
from pdvision.tasks.restore.gaps import Gaps
from pdvision.tasks.restore.pictures import is_picture

WIDE_FROM = 13  # pixels: the side of a square that must fit into a hole. Anything thinner counts as a scratch.
_NOTHING_TO_COPY = "Too little is known around a hole to copy texture from, so it was filled smoothly."


def _place_along(axes: str, stack: Stack, index: Index) -> Index:
    """Return a frame's place along those of these axes that the stack has."""
    return tuple(place for axis, place in zip(stack.layout.outer_axes, index, strict=True) if axis in axes)


def frames_in_order(stack: Stack) -> list[Index]:
    """Return the frames' places, with the channels and bands of each moment next to each other."""
    return sorted(stack.indices(), key=lambda index: _place_along("NT", stack, index))


class WideHoles:
    """Finds the wide holes of pictures. Each image of a stack is judged once, so its frames are filled alike."""

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._is_picture: dict[Index, bool] = {}

    def __call__(self, index: Index, gaps: Gaps) -> Mask | None:
        """Return the frame's holes that get texture, or None if there are none."""
        wide = wide_parts(np.ascontiguousarray(gaps.holes), gaps.absent, WIDE_FROM)
        if wide is None:
            return None
        image = _place_along("N", self._stack, index)
        if image not in self._is_picture:
            self._is_picture[image] = is_picture(self._stack, index, gaps.known)
        return wide if self._is_picture[image] else None


@dataclass(frozen=True)
class _FilledFrame:
    """A frame's masks, and the choice for each of its pieces."""

    index: Index
    holes: Mask
    usable: Mask
    choices: list[Choice | None]


class Texturing:
    """Copies texture into the holes of a stack's frames, which it must be given as `frames_in_order` lists them.

    While the masks stay the same, a frame copies from where the one before did. The channels and bands of one moment
    always do, so that they stay aligned. A later moment does so for as long as that fits.
    """

    def __init__(self, stack: Stack) -> None:
        self._stack = stack
        self._last: _FilledFrame | None = None
        self.warnings: list[str] = []

    def fill(self, index: Index, gaps: Gaps, holes: Mask, values: NDArray[np.float64], progress: Progress) -> None:
        """Fill in the rows of `values` that belong to `holes`. It has a row for each pixel of the gaps' holes.

        The other rows must be filled already, and serve as sources too.
        """
        if not holes.any():
            return
        usable = gaps.known | (gaps.holes & ~holes)
        pieces = pieces_of(np.ascontiguousarray(holes))
        earlier, is_same_moment = self._earlier_choices(index, holes, usable, len(pieces))
        canvas = _Canvas(self._stack.values[index], gaps.holes, usable.copy(), values)
        choices = []
        for number, (piece, choice) in enumerate(zip(pieces, earlier, strict=True)):
            piece_progress = part_of(progress, number, len(pieces))
            choice = canvas.fill(piece, choice, is_same_moment, piece_progress)
            choices.append(choice)
        if any(choice is None for choice in choices):
            self.warnings = [_NOTHING_TO_COPY]
        self._last = _FilledFrame(index, holes, usable, choices)

    def _earlier_choices(self, index: Index, holes: Mask, usable: Mask, count: int) -> tuple[list[Choice | None], bool]:
        """Return the last frame's choices if they apply to this one, and whether both frames show the same moment."""
        last = self._last
        if last is None or _place_along("N", self._stack, index) != _place_along("N", self._stack, last.index):
            return [None] * count, False
        if not (np.array_equal(holes, last.holes) and np.array_equal(usable, last.usable)):
            return [None] * count, False
        return last.choices, _place_along("T", self._stack, index) == _place_along("T", self._stack, last.index)


def _scale_of(frame: NDArray[Any], known: Mask) -> Scale:
    """Return the range of a sample of the known pixels. The stack's own range includes what the mask covers."""
    stride = math.ceil(math.sqrt(known.size / SAMPLE_SIZE))
    sample = frame[::stride, ::stride][known[::stride, ::stride]]
    if not sample.size or sample.min() == sample.max():
        sample = frame[known]
    return robust_scale(sample.ravel(), float(sample.min()), float(sample.max()))


class _Canvas:
    """A frame whose holes are filled piece by piece. The frame is never copied: the new values lie beside it."""

    def __init__(self, frame: NDArray[Any], holes: Mask, usable: Mask, values: NDArray[np.float64]) -> None:
        self._frame = frame
        self._holes = holes
        self._hole_places = np.flatnonzero(holes)
        self._usable = usable  # known, or filled by now
        self._values = values
        self._scale = _scale_of(frame, usable & ~holes)

    def fill(self, piece: Piece, earlier: Choice | None, must_follow: bool, progress: Progress) -> Choice | None:
        """Fill a piece, and return where it was copied from. With `must_follow` that is the earlier choice."""
        usable = self._usable[piece.window]
        pixels = self._frame[piece.window].astype(np.float64)
        filled = usable & self._holes[piece.window]
        pixels[filled] = self._values[self._rows(piece, filled)]
        seen = pixels[usable] if usable.any() else np.full((1, 1), self._scale.low)
        low, high = seen.min(0), seen.max(0)
        pixels[~usable] = self._scale.low
        window = Window(self._scale.down(pixels).astype(np.float32), usable.copy(), piece.in_window(piece.solved))
        del pixels, seen

        choice = earlier if must_follow else choose_sources(window, earlier, progress)
        result = interpolated(window, progress) if choice is None else blended(window, choice.offsets, progress)
        own = piece.in_window(piece.own)
        self._values[self._rows(piece, own)] = self._scale.up(result[own[window.hole]]).clip(low, high)
        usable |= own
        return choice

    def _rows(self, piece: Piece, mask: Mask) -> NDArray[np.intp]:
        """Return the rows of the values for a mask of the piece's window."""
        rows, columns = np.nonzero(mask)
        top, left = (side.start for side in piece.window)
        return np.searchsorted(self._hole_places, (rows + top) * self._holes.shape[1] + columns + left)
