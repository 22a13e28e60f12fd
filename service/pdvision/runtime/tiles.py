"""Overlapping tiles, so that a network's memory does not grow with the image."""

import itertools
from typing import NamedTuple


class Tile(NamedTuple):
    """`window` is computed; its part `kept` goes to `core` of the result."""

    window: tuple[slice, ...]
    kept: tuple[slice, ...]
    core: tuple[slice, ...]


def _spans(length: int, side: int, margin: int, alignment: int) -> list[tuple[slice, slice, slice]]:
    margin = -(-margin // alignment) * alignment
    count = 1 if length <= side else -(-length // max(side - 2 * margin, margin, alignment))
    step = -(-length // (count * alignment)) * alignment
    spans = []
    for start in range(0, length, step):
        stop, first = min(start + step, length), max(start - margin, 0)
        spans.append((slice(first, min(stop + margin, length)), slice(start - first, stop - first), slice(start, stop)))
    return spans


def tiles(space: tuple[int, ...], side: int, margin: int, alignment: int) -> list[Tile]:
    """Windows start on multiples of `alignment`, so that each pools the pixels that the whole image would."""
    per_axis = [_spans(length, side, margin, alignment) for length in space]
    return [Tile(*zip(*spans, strict=True)) for spans in itertools.product(*per_axis)]


def sides(window: tuple[slice, ...]) -> tuple[int, ...]:
    return tuple(span.stop - span.start for span in window)
