"""Exact min-marginals along each row, and with those as costs along each column.

So every pixel takes its best label on a tree that spans the image. All sums are whole levels in 16 bits, and stop at
the largest. A pixel's labels lie in the lanes of a few vectors.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import Floats
from pdvision.progress import Progress, silent
from pdvision.solvers.jit import inlined, kernel
from pdvision.solvers.simd import LANES, aligned_zeros, load, prefetch, splat, store, whole_vectors
from pdvision.solvers.stereo.costs import LEVEL_BITS, CostRow, Matching, compute_row
from pdvision.solvers.stereo.integer_lanes import LARGEST, least, lesser, minus, plus, where_equal
from pdvision.threads import THREADS, run_in_spans

LEVELS = 2**LEVEL_BITS  # To each `Matching.scale` of cost.
# The best label costs at most two jumps, so no sum that matters reaches `LARGEST`.
LARGEST_PENALTY = 30_000
STRIP_BYTES = 2**28  # Of the rows' min-marginals. A larger image is swept in strips, from the top down.
_OVERLAP = 48  # A pixel's label takes all rows above it into account, and at least so many below.
_COLUMNS = 4  # Side by side, so that none waits for its own last store.
_NEAR = 2  # Labels further than this from the best are its rivals.
_PREFETCH_PLACES = 4
_STEP, _JUMP = range(2)
Levels = NDArray[np.uint16]


class Decision(NamedTuple):
    """Each pixel's best label, and how much more the labels beside it and its best rival would cost."""

    labels: Floats
    below: Floats
    above: Floats
    margin: Floats


class _Chains(NamedTuple):
    """A few rows or columns, side by side."""

    costs: Levels  # flat (pixels, labels)
    penalties: Levels  # (pixels, 2): for a step of one label and for a jump, to the next place
    start: int  # The first chain's first pixel. The other chains' follow it.
    stride: int  # in pixels, from one place to the next
    places: int
    width: int  # how many chains they are


class _Beliefs(NamedTuple):
    """The room for sweeping some chains. A vector of `LARGEST` follows each pixel's labels, and precedes the first."""

    forward: Levels  # (places, chains, labels). The backward pass turns them into min-marginals.
    backward: Levels  # the same for two places, which take turns
    minima: Levels  # (places, chains): the least of each pixel's `forward`
    backward_minima: Levels  # (chains,)
    numbers: Levels  # each lane's label
    padding: Levels  # `LARGEST` for the lanes beyond the last label, and 0 for the labels

    @classmethod
    def for_chains(cls, places: int, chains: int, labels: int) -> "_Beliefs":
        lanes = whole_vectors(labels)

        def beliefs(pixels: int) -> Levels:
            values = aligned_zeros(LANES + pixels * (lanes + LANES), np.uint16)
            values[:] = LARGEST
            return values

        numbers = np.arange(lanes)
        padding = np.where(numbers < labels, 0, LARGEST).astype(np.uint16)
        minima = np.zeros((places, chains), np.uint16)
        return cls(
            beliefs(places * chains), beliefs(2 * chains), minima, minima[0].copy(), numbers.astype(np.uint16), padding
        )


@inlined
def _pixel(chains: _Chains, place: int, chain: int) -> int:
    return chains.start + place * chains.stride + chain


@inlined
def _start_of(beliefs: _Beliefs, place: int, chain: int) -> int:
    return LANES + (place * beliefs.minima.shape[1] + chain) * (len(beliefs.padding) + LANES)


@inlined
def _message(beliefs: Any, at: int, minimum: Any, step: Any, jump: Any) -> Any:
    """Return what a vector of labels costs the next pixel, given these beliefs."""
    beside = plus(lesser(load(beliefs, at - 1), load(beliefs, at + 1)), step)
    return lesser(minus(lesser(load(beliefs, at), beside), minimum), jump)


@kernel
def _pass_forwards(chains: _Chains, beliefs: _Beliefs) -> None:
    """Find what each label costs at each place, with the best labels before it."""
    costs, forward = chains.costs, beliefs.forward
    lanes = len(beliefs.padding)
    for place in range(chains.places):
        before = max(place - 1, 0)
        for chain in range(chains.width):
            penalties = chains.penalties[np.uintp(_pixel(chains, before, chain))]
            step = splat(penalties[_STEP], costs)
            jump = splat(penalties[_JUMP] if place else 0, costs)  # 0 makes the message 0.
            minimum = splat(beliefs.minima[before, chain], costs)
            source = _pixel(chains, place, chain) * lanes
            own = _start_of(beliefs, place, chain)
            previous = _start_of(beliefs, before, chain)
            lowest = splat(LARGEST, costs)
            for label in range(0, lanes, LANES):
                prefetch(costs, source + label + _PREFETCH_PLACES * chains.stride * lanes)
                cost = plus(load(costs, source + label), load(beliefs.padding, label))
                belief = plus(cost, _message(forward, previous + label, minimum, step, jump))
                store(forward, own + label, belief)
                lowest = lesser(lowest, belief)
            beliefs.minima[place, chain] = least(lowest)


@kernel
def _pass_backwards(chains: _Chains, beliefs: _Beliefs) -> None:
    """Add to the forward beliefs what the best labels after each place cost."""
    costs, forward, backward = chains.costs, beliefs.forward, beliefs.backward
    lanes = len(beliefs.padding)
    for place in range(chains.places - 1, -1, -1):
        for chain in range(chains.width):
            penalties = chains.penalties[np.uintp(_pixel(chains, place, chain))]
            step = splat(penalties[_STEP], costs)
            jump = splat(penalties[_JUMP] if place + 1 < chains.places else 0, costs)
            minimum = splat(beliefs.backward_minima[chain], costs)
            source = _pixel(chains, place, chain) * lanes
            marginals = _start_of(beliefs, place, chain)
            own = _start_of(beliefs, place & 1, chain)
            following = _start_of(beliefs, 1 - (place & 1), chain)
            lowest = lowest_marginal = splat(LARGEST, costs)
            for label in range(0, lanes, LANES):
                message = _message(backward, following + label, minimum, step, jump)
                belief = plus(plus(load(costs, source + label), load(beliefs.padding, label)), message)
                marginal = plus(load(forward, marginals + label), message)
                store(backward, own + label, belief)
                store(forward, marginals + label, marginal)
                lowest = lesser(lowest, belief)
                lowest_marginal = lesser(lowest_marginal, marginal)
            beliefs.backward_minima[chain] = least(lowest)
            beliefs.minima[place, chain] = least(lowest_marginal)


@kernel
def _sweep_row(matching: Matching, y: int, penalties: Any, row: CostRow, beliefs: _Beliefs, out: Any) -> None:
    """Write a row's min-marginals, less each pixel's least."""
    compute_row(matching, y, row, True)
    chain = _Chains(row.costs, penalties, 0, 1, matching.width, 1)
    _pass_forwards(chain, beliefs)
    _pass_backwards(chain, beliefs)
    lanes = len(beliefs.padding)
    for x in range(matching.width):
        start = _start_of(beliefs, x, 0)
        minimum = splat(beliefs.minima[x, 0], out)
        for label in range(0, lanes, LANES):
            store(out, x * lanes + label, minus(load(beliefs.forward, start + label), minimum))


@kernel
def _sweep_rows(matching: Matching, first: int, penalties: Any, row: CostRow, beliefs: _Beliefs, out: Any) -> None:
    for index in range(len(out)):
        _sweep_row(matching, first + index, penalties[first + index], row, beliefs, out[index])


@inlined
def _decide(beliefs: _Beliefs, place: int, chain: int, labels: int, out: Any) -> None:
    """Write a pixel's `Decision`, in levels."""
    marginals = beliefs.forward
    start = _start_of(beliefs, place, chain)
    minimum = beliefs.minima[place, chain]
    best_lanes = rivals = largest = splat(LARGEST, marginals)
    for label in range(0, labels, LANES):
        number = load(beliefs.numbers, label)
        if_best = where_equal(load(marginals, start + label), splat(minimum, marginals), number, largest)
        best_lanes = lesser(best_lanes, if_best)
    best = np.intp(least(best_lanes))

    lowest_near = splat(max(best - _NEAR, 0), marginals)
    highest_near = splat(min(best + _NEAR, LARGEST), marginals)
    for label in range(0, labels, LANES):
        number = load(beliefs.numbers, label)
        distance = plus(minus(lowest_near, number), minus(number, highest_near))
        rivals = lesser(rivals, where_equal(distance, splat(0, marginals), largest, load(marginals, start + label)))
    has_rival = best > _NEAR or best + _NEAR + 1 < labels

    out[0] = best
    out[1] = marginals[start + best - 1] - minimum if best > 0 else np.inf
    out[2] = marginals[start + best + 1] - minimum if best + 1 < labels else np.inf
    out[3] = least(rivals) - minimum if has_rival else np.inf


class _Strip(NamedTuple):
    """Some rows' min-marginals. Its rows from `first` up to `end` are to be decided."""

    costs: Levels
    penalties: Levels
    top: int  # The image's row at which it starts.
    rows: int
    first: int
    end: int


@kernel
def _sweep_columns(
    strip: _Strip, labels: int, first_column: int, end_column: int, beliefs: _Beliefs, carried: Any, decision: Any
) -> None:
    """Decide some columns of a strip. `carried` gets the forward beliefs of the last decided row."""
    width, lanes = carried.shape
    for x in range(first_column, end_column, _COLUMNS):
        chains = _Chains(strip.costs, strip.penalties, x, width, strip.rows, min(_COLUMNS, end_column - x))
        _pass_forwards(chains, beliefs)
        for chain in range(chains.width):
            start = _start_of(beliefs, strip.end - 1, chain)
            for label in range(0, lanes, LANES):
                store(carried, (x + chain) * lanes + label, load(beliefs.forward, start + label))
        _pass_backwards(chains, beliefs)
        for place in range(strip.first, strip.end):
            for chain in range(chains.width):
                _decide(beliefs, place, chain, labels, decision[:, strip.top + place, x + chain])


def _strip_rows(space: tuple[int, ...], labels: int) -> int:
    height, width = space
    return min(height, max(STRIP_BYTES // (2 * width * whole_vectors(labels)), 4 * _OVERLAP))


def sweep_memory(space: tuple[int, ...], labels: int) -> int:
    """Return about the most bytes that `sweep` takes for its beliefs."""
    rows = _strip_rows(space, labels)
    lanes = whole_vectors(labels)
    pixels_per_thread = max(2 * space[1], _COLUMNS * rows)
    return 2 * (rows * space[1] * lanes + THREADS * pixels_per_thread * (lanes + LANES))


def in_levels(penalties: Floats, scale: float) -> list[list[float]]:
    """Return each axis's factors for a step and for a jump, in the levels of costs of that scale."""
    return (penalties * (LEVELS / scale)).tolist()


@kernel
def _round_penalties(weights: Any, step: float, jump: float, out: Any) -> None:
    for y in range(len(out)):
        for x in range(out.shape[1]):
            weight = weights[y, x]
            out[y, x, _STEP] = np.int32(min(np.float32(step) * weight + np.float32(0.5), np.float32(LARGEST_PENALTY)))
            out[y, x, _JUMP] = np.int32(min(np.float32(jump) * weight + np.float32(0.5), np.float32(LARGEST_PENALTY)))


class _Sweeps:
    """One view's sweeps, a strip of rows at a time."""

    def __init__(self, matching: Matching, weights: Floats, penalties: Floats) -> None:
        self.matching = matching
        space = matching.height, matching.width
        self.lanes = whole_vectors(matching.labels)
        self.penalties = np.empty((2, *space, 2), np.uint16)
        for axis, (step, jump) in enumerate(in_levels(penalties, matching.scale)):
            _round_penalties(np.ascontiguousarray(weights[axis]), step, jump, self.penalties[axis])
        rows = _strip_rows(space, matching.labels)
        self.row_marginals = aligned_zeros(rows * matching.width * self.lanes, np.uint16).reshape(rows, -1)
        self.carried = np.empty((matching.width, self.lanes), np.uint16)
        self.decision = np.empty((len(Decision._fields), *space), np.float32)

    def along_rows(self, top: int, first: int, span: range) -> None:
        """Sweep some rows, counted from `first`, into the strip that starts at row `top`."""
        row = CostRow.for_matching(self.matching)
        beliefs = _Beliefs.for_chains(self.matching.width, 1, self.matching.labels)
        out = self.row_marginals[first - top :][span.start : span.stop]
        _sweep_rows(self.matching, first + span.start, self.penalties[1], row, beliefs, out)

    def along_columns(self, strip: _Strip, columns: range) -> None:
        labels = self.matching.labels
        beliefs = _Beliefs.for_chains(strip.rows, _COLUMNS, labels)
        _sweep_columns(strip, labels, columns.start, columns.stop, beliefs, self.carried, self.decision)

    def run(self, progress: Progress) -> None:
        height, width = self.matching.height, self.matching.width
        top = swept = decided = 0
        while decided < height:
            bottom = min(top + len(self.row_marginals), height)
            run_in_spans(partial(self.along_rows, top, swept), bottom - swept, width * self.lanes, progress)
            swept = bottom

            end = height if bottom == height else bottom - _OVERLAP
            penalties = self.penalties[0, top:].reshape(-1, 2)
            strip = _Strip(self.row_marginals.ravel(), penalties, top, bottom - top, decided - top, end - top)
            run_in_spans(partial(self.along_columns, strip), width, strip.rows * self.lanes, progress)
            decided = end
            if decided < height:  # The next strip starts with the last decided row, which stands for all above it.
                self.row_marginals[0] = self.carried.ravel()
                self.row_marginals[1 : 1 + _OVERLAP] = self.row_marginals[-_OVERLAP:]
                top = decided - 1


def sweep(matching: Matching, weights: Floats, penalties: Floats, progress: Progress = silent) -> Decision:
    """Return each pixel's best label, in the units of the costs.

    `weights` is (2, height, width). `penalties[axis]` are its factors for a step of one label, and for a jump.
    """
    sweeps = _Sweeps(matching, weights, penalties)
    sweeps.run(progress)
    sweeps.decision[1:] *= np.float32(matching.scale / LEVELS)
    return Decision(*sweeps.decision)
