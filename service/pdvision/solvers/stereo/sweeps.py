"""Exact min-marginals along each row, and with those as costs along each column.

So every pixel takes its best label on a tree that spans the image. A pixel's labels lie in the lanes of a
few vectors, with a vector of infinity between two pixels.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import (
    LANES,
    absolute,
    aligned_zeros,
    convert,
    least_lane,
    load,
    minimum,
    prefetch,
    splat,
    store,
    where_less,
    whole_vectors,
)
from pdvision.solvers.stereo.costs import Matching, RowScratch, row_costs
from pdvision.threads import THREADS, run_in_spans

LEVELS = 128  # To the costs' scale, in the 16 bits that hold a belief between the two sweeps.
STRIP_BYTES = 2**28  # Of those beliefs. Past it, a row hears from all rows above, and from `_OVERLAP` or more below.
_OVERLAP = 48
_COLUMNS = 4  # Side by side, so that none waits for its own last store.
_RIVAL = 2.5  # Labels further than this from the best are its rivals.


class Decision(NamedTuple):
    """Each pixel's best label, and how much more the labels beside it and its best rival would cost."""

    labels: Floats
    below: Floats
    above: Floats
    margin: Floats


@inlined
def _message(beliefs: Any, at: int, least: Any, step: Any, jump: Any) -> Any:
    beside = minimum(load(beliefs, at - 1), load(beliefs, at + 1)) + step
    return minimum(minimum(load(beliefs, at), beside) - least, jump)


@kernel
def _sweep_row(
    costs: Any, weights: Any, step: float, barrier: Any, ahead: Any, behind: Any, factor: float, out: Any
) -> None:
    count, width = len(barrier), len(weights)
    stride, least = count + LANES, np.float32(0)
    for x in range(width):
        jump, lowest = weights[x - 1] if x else np.float32(0), splat(np.inf, costs)
        at = LANES + x * stride
        for label in range(0, count, LANES):
            belief = load(costs, x * count + label) + load(barrier, label)
            if x:
                belief = belief + _message(ahead, at - stride + label, least, step * jump, jump)
            store(ahead, at + label, belief)
            lowest = minimum(lowest, belief)
        least = least_lane(lowest)
    for x in range(width - 1, -1, -1):
        jump, lowest, best = weights[x], splat(np.inf, costs), splat(np.inf, costs)
        at, own, last = LANES + x * stride, LANES + x % 2 * stride, LANES + (1 - x % 2) * stride
        for label in range(0, count, LANES):
            arrived = _message(behind, last + label, least, step * jump, jump) if x + 1 < width else splat(0, costs)
            belief, marginal = load(costs, x * count + label) + load(barrier, label), load(ahead, at + label) + arrived
            store(behind, own + label, belief + arrived)
            store(ahead, at + label, marginal)
            lowest, best = minimum(lowest, belief + arrived), minimum(best, marginal)
        least, floor = least_lane(lowest), least_lane(best)
        for label in range(0, count, LANES):
            levels = minimum((load(ahead, at + label) - floor) * factor + 0.5, 65535)
            store(out, x * count + label, convert(levels, out))


@inlined
def _decide(beliefs: Any, at: int, least: Any, indices: Any, decision: Any, y: int, x: int) -> None:
    found = rival = splat(np.inf, beliefs)
    for label in range(0, len(indices), LANES):
        found = minimum(
            found, where_less(splat(least, beliefs), load(beliefs, at + label), np.inf, load(indices, label))
        )
    best = least_lane(found)
    for label in range(0, len(indices), LANES):
        distance = absolute(load(indices, label) - best)
        rival = minimum(rival, where_less(distance, _RIVAL, np.inf, load(beliefs, at + label)))
    decision[0, y, x], decision[3, y, x] = best, least_lane(rival) - least
    decision[1, y, x], decision[2, y, x] = beliefs[at + int(best) - 1] - least, beliefs[at + int(best) + 1] - least


@kernel
def _sweep_columns(
    rows: Any,
    weights: Any,
    step: float,
    barrier: Any,
    indices: Any,
    arriving: Any,
    top: int,
    settled: int,
    first: int,
    end: int,
    ahead: Any,
    behind: Any,
    leasts: Any,
    decision: Any,
) -> None:
    """Decides the first `settled` rows of the strip from `top`. `arriving` is the message from above, and moves on."""
    count, (height, width) = len(barrier), weights.shape
    stride = count + LANES
    line = _COLUMNS * stride
    for y in range(height):
        for x in range(first, end):
            jump, lowest = weights[y - 1, x], splat(np.inf, ahead)
            at, source = LANES + y * line + (x - first) * stride, (y * width + x) * count
            for label in range(0, count, LANES):
                prefetch(rows, source + 3 * width * count + label)
                belief = convert(load(rows, source + label), ahead) + load(barrier, label)
                if y:
                    arrived = _message(ahead, at - line + label, leasts[x - first], step * jump, jump)
                    if y == settled:
                        store(arriving, x * count + label, arrived)
                else:
                    arrived = load(arriving, x * count + label)
                belief = belief + arrived
                store(ahead, at + label, belief)
                lowest = minimum(lowest, belief)
            leasts[x - first] = least_lane(lowest)
    for y in range(height - 1, -1, -1):
        for x in range(first, end):
            jump, lowest, best = weights[y, x], splat(np.inf, ahead), splat(np.inf, ahead)
            column, source = LANES + (x - first) * stride, (y * width + x) * count
            at, own, last = column + y * line, column + y % 2 * line, column + (1 - y % 2) * line
            for label in range(0, count, LANES):
                arrived = splat(0, ahead)
                if y + 1 < height:
                    arrived = _message(behind, last + label, leasts[x - first], step * jump, jump)
                belief = convert(load(rows, source + label), ahead) + load(barrier, label) + arrived
                marginal = load(ahead, at + label) + arrived
                store(behind, own + label, belief)
                store(ahead, at + label, marginal)
                lowest, best = minimum(lowest, belief), minimum(best, marginal)
            leasts[x - first] = least_lane(lowest)
            if y < settled:
                _decide(ahead, at, least_lane(best), indices, decision, top + y, x)


def _beliefs(pixels: int, count: int) -> Floats:
    beliefs = aligned_zeros(LANES + pixels * (count + LANES), np.float32)
    beliefs[:] = np.inf
    return beliefs


def _strip_rows(space: tuple[int, ...], labels: int) -> int:
    return min(space[0], max(STRIP_BYTES // (2 * space[1] * whole_vectors(labels)), 4 * _OVERLAP))


def sweep_memory(space: tuple[int, ...], labels: int) -> int:
    rows, count = _strip_rows(space, labels), whole_vectors(labels)
    return 2 * rows * space[1] * count + THREADS * 4 * (count + LANES) * max(2 * space[1], _COLUMNS * rows)


def sweep(matching: Matching, weights: Floats, penalties: Floats, progress: Progress = silent) -> Decision:
    """`weights` is (2, height, width). `penalties[axis]` are its factors for a step of one label, and for a jump."""
    height, width, count = matching.height, matching.width, whole_vectors(matching.labels)
    indices = np.arange(count, dtype=np.float32)
    barrier = np.where(indices < matching.labels, np.float32(0), np.float32(np.inf))
    factor, steps = np.float32(LEVELS / matching.scale), penalties[:, 0] / penalties[:, 1]
    down, across = factor * penalties[0, 1] * weights[0], penalties[1, 1] * weights[1]
    strip = np.empty((_strip_rows((height, width), matching.labels), width * count), np.uint16)
    decision, arriving = np.empty((4, height, width), np.float32), aligned_zeros(width * count, np.float32)

    def along_rows(first: int, rows: range) -> None:
        scratch, costs = RowScratch.of(matching), aligned_zeros(width * count + 3 * LANES, np.float32)
        ahead, behind = _beliefs(width, count), _beliefs(2, count)
        for row in range(first + rows.start, first + rows.stop):
            row_costs(matching, row, scratch, costs, count)
            _sweep_row(costs, across[row], steps[1], barrier, ahead, behind, factor, strip[row - top])

    def along_columns(columns: range) -> None:
        scratch = _beliefs((end - top) * _COLUMNS, count), _beliefs(2 * _COLUMNS, count), np.zeros(_COLUMNS, np.float32)
        chains = strip, down[top:end], steps[0], barrier, indices, arriving, top, settled
        for first in columns[::_COLUMNS]:
            _sweep_columns(*chains, first, min(first + _COLUMNS, columns.stop), *scratch, decision)

    top = swept = 0
    while top < height:
        end = min(top + len(strip), height)
        settled = end - top - _OVERLAP * (end < height)
        run_in_spans(partial(along_rows, swept), end - swept, width * count, progress)
        run_in_spans(along_columns, width, (end - top) * count, progress)
        strip[: end - top - settled] = strip[settled : end - top]
        top, swept = top + settled, end
    decision[1:] /= factor
    return Decision(*decision)
