"""Overlapping tiles, so that a network's memory does not grow with the image."""

import itertools
import math
from typing import NamedTuple


class Tile(NamedTuple):
    """`window` is computed; its part `kept` goes to `core` of the result."""

    window: tuple[slice, ...]
    kept: tuple[slice, ...]
    core: tuple[slice, ...]


def _spans(length: int, side: int, margin: int, alignment: int) -> list[tuple[slice, slice, slice]]:
    """Return the window, the kept part and the core of each tile along one axis. The cores are about equally long."""
    margin = math.ceil(margin / alignment) * alignment
    longest_core = max(side - 2 * margin, margin, alignment)
    count = 1 if length <= side else math.ceil(length / longest_core)
    step = math.ceil(length / (count * alignment)) * alignment
    spans = []
    for start in range(0, length, step):
        core = slice(start, min(start + step, length))
        window = slice(max(core.start - margin, 0), min(core.stop + margin, length))
        kept = slice(core.start - window.start, core.stop - window.start)
        spans.append((window, kept, core))
    return spans


def tiles(space: tuple[int, ...], side: int, margin: int, alignment: int) -> list[Tile]:
    """Return tiles of about `side` pixels a side that cover the space, each with `margin` pixels of context.

    Windows start on multiples of `alignment`, so that each pools the pixels that the whole image would.
    """
    per_axis = [_spans(length, side, margin, alignment) for length in space]
    return [Tile(*zip(*spans, strict=True)) for spans in itertools.product(*per_axis)]


def sides(window: tuple[slice, ...]) -> tuple[int, ...]:
    """Return a window's size."""
    return tuple(span.stop - span.start for span in window)
