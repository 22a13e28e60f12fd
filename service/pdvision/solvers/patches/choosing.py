"""Chooses a source for each pixel of a hole, from coarse to fine."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from pdvision.progress import Progress
from pdvision.solvers.patches.features import Features
from pdvision.solvers.patches.offsets import Matcher
from pdvision.solvers.patches.pieces import Piece
from pdvision.solvers.patches.seams import Collage
from pdvision.solvers.patches.window import Offsets, Window

# A hole is halved until it has at most so many pixels: at its own size, at half of it, and at any smaller one.
_MOST_PIXELS = (400, 2000, 4000)
_LEAST_SOURCES = 0.05  # for each pixel of the hole
_COMPARED_RANGE = (-1, 2)  # A hot pixel beyond this would take the digits of all others in an FFT.
_STALE_ABOVE = 1.5  # An earlier frame's choice is kept until it costs this many times as much as a new one.


@dataclass(frozen=True)
class Choice:
    """Where the pixels of a hole are copied from."""

    offsets: Offsets  # one for each pixel
    coarse_offsets: Offsets  # These two are the `Collage` of the coarsest level.
    coarse_labels: NDArray[np.int16]


def choose_sources(window: Window, earlier: Choice | None, progress: Progress) -> Choice | None:
    """Return where to copy each pixel of the hole from, or None if too little of the window is known.

    `earlier` is the choice for the same masks in the frame before. It is kept while it fits, so that a clip does not
    flicker.
    """
    halvings = _halvings(int(np.count_nonzero(window.hole)))
    levels = [replace(window, values=window.values.clip(*_COMPARED_RANGE)).framed(2**halvings)]
    for _ in range(halvings):
        levels.append(levels[-1].halved())
    coarsest = levels[-1]
    if np.count_nonzero(coarsest.sources) < _LEAST_SOURCES * np.count_nonzero(coarsest.hole):
        return None

    features = Features.of(levels[0], coarsest, progress)
    matcher = Matcher(coarsest, features)
    candidates = matcher.priced(matcher.propose(progress))
    coarse = Collage.cheapest(coarsest, features.sharp, candidates, progress)
    if earlier is not None:
        before = Collage(coarsest, features.sharp, earlier.coarse_offsets, earlier.coarse_labels)
        if before.cost(matcher.priced(earlier.coarse_offsets[1:])) <= _STALE_ABOVE * coarse.cost(candidates):
            return earlier
    collage = coarse
    for level in reversed(levels[:-1]):
        collage = collage.refined(level, progress)
    return Choice(collage.pixel_offsets(), coarse.offsets, coarse.labels)


def piece_memory(piece: Piece, channels: int) -> int:
    """Return the most bytes that filling a piece takes."""
    pixels = int(np.count_nonzero(piece.solved))
    for_window = piece.window_area * (30 + 24 * channels)
    for_blending = pixels * (220 + 50 * channels)
    for_search = 700 * piece.window_area // 4 ** _halvings(pixels)
    return for_window + for_blending + for_search + 10_000_000


def _halvings(pixels: int) -> int:
    halvings = 0
    while pixels / 4**halvings > _MOST_PIXELS[min(halvings, len(_MOST_PIXELS) - 1)]:
        halvings += 1
    return halvings
