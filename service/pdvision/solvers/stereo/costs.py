"""Matching costs from the cosine of two pixels' descriptors: learned ones, or patches, which give NCC."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES, aligned_zeros, load, splat, store, whole_vectors
from pdvision.threads import run_in_spans

FAINTNESS = 0.01  # Added to a descriptor's squared length, so that a faint one matches nothing strongly.
_PATCH = 5
_PATCH_GAIN = 4


class Matching(NamedTuple):
    """Own pixel x with label l matches the other view's x - first - l, or x + first + l if `direction` is -1.

    It costs scale * (1 - cosine), where the cosine is `outside` beyond the other view.
    Descriptors are (channels, at least height, at least width).
    """

    own: Floats
    other: Floats
    height: int
    width: int
    first: int
    labels: int
    scale: float
    outside: float
    direction: int = 1


def patch_descriptors(view: Floats) -> Floats:
    """Each pixel's 5 x 5 grey patch less its mean."""
    grey = np.pad(_PATCH_GAIN * view.mean(0), _PATCH // 2, "edge")
    patches = np.array(sliding_window_view(grey, view.shape[1:])).reshape(-1, *view.shape[1:])
    patches -= patches.mean(0)
    return patches


class RowScratch(NamedTuple):
    """The other view's row lies in the order of the labels, between margins that stand for the outside."""

    own: Floats
    other: Floats
    lengths: Floats
    base: Floats

    @classmethod
    def of(cls, matching: Matching) -> "RowScratch":
        channels, padded = len(matching.own), whole_vectors(matching.labels) + 3 * LANES
        base = np.full(matching.width + 2 * padded, matching.scale * (1 - matching.outside), np.float32)
        base[padded:-padded] = matching.scale
        own, other = (np.zeros((channels, length), np.float32) for length in (matching.width, len(base)))
        return cls(own, other, np.zeros(matching.width, np.float32), base)


@kernel
def _normalise(descriptors: Any, row: int, factor: float, backwards: bool, lengths: Any, out: Any, start: int) -> None:
    width = len(lengths)
    lengths[:] = FAINTNESS
    for channel in range(len(descriptors)):
        values = descriptors[channel, row]
        for x in range(width):
            lengths[x] += values[x] * values[x]
    for x in range(width):
        lengths[x] = np.float32(factor) / np.sqrt(lengths[x])
    for channel in range(len(descriptors)):
        values, target = descriptors[channel, row], out[channel, start:]
        if backwards:
            for x in range(width):
                target[np.uintp(width - 1 - x)] = values[x] * lengths[x]
        else:
            for x in range(width):
                target[x] = values[x] * lengths[x]


@kernel
def row_costs(matching: Matching, row: int, scratch: RowScratch, out: Any, stride: int) -> None:
    """Pixel x's costs start at `out[x * stride]`. Up to three vectors after them are overwritten."""
    own, other, lengths, base = scratch
    width, length = matching.width, len(base)
    margin = (length - width) // 2
    _normalise(matching.own, row, -matching.scale, False, lengths, own, 0)
    _normalise(matching.other, row, 1.0, matching.direction > 0, lengths, other, margin)
    for x in range(width):
        start = margin + matching.first + (width - 1 - x if matching.direction > 0 else x)
        for label in range(0, matching.labels, 4 * LANES):
            at = min(max(start + label, 0), length - 4 * LANES)
            a, b, c, d = load(base, at), load(base, at + LANES), load(base, at + 2 * LANES), load(base, at + 3 * LANES)
            for channel in range(len(own)):
                value, place = splat(own[np.uintp(channel), np.uintp(x)], own), channel * length + at
                a, b = a + value * load(other, place), b + value * load(other, place + LANES)
                c, d = c + value * load(other, place + 2 * LANES), d + value * load(other, place + 3 * LANES)
            for index, costs in enumerate((a, b, c, d)):
                store(out, x * stride + label + index * LANES, costs)


def cost_volume(matching: Matching, progress: Progress = silent) -> Floats:
    """(labels, height, width)."""
    volume = np.empty((matching.labels, matching.height, matching.width), np.float32)
    stride = whole_vectors(matching.labels)

    def fill(rows: range) -> None:
        scratch, costs = RowScratch.of(matching), aligned_zeros(matching.width * stride + 3 * LANES, np.float32)
        for row in rows:
            row_costs(matching, row, scratch, costs, stride)
            volume[:, row] = costs[: -3 * LANES].reshape(-1, stride)[:, : matching.labels].T

    run_in_spans(fill, matching.height, matching.width * stride, progress)
    return volume


def with_fractions(labels: Any, costs: Floats) -> Floats:
    """Each label moves up to a half towards the lowest point of the parabola through the costs around it."""
    below, own, above = (
        np.take_along_axis(costs, (labels[None].astype(int) + step).clip(0, len(costs) - 1), 0)[0]
        for step in (-1, 0, 1)
    )
    bend = below + above - 2 * own
    shift = np.divide(
        below - above, 2 * bend, out=np.zeros_like(own), where=(bend > 0) & (labels > 0) & (labels < len(costs) - 1)
    )
    return labels.astype(np.float32) + shift.clip(-0.5, 0.5)
