"""Where the pixels of a grid lie in the lanes of vectors, and in which order TRW-S visits them.

The grid is cut into `LANES` strips along one axis, with a strip in each lane. A node is one place in all the strips,
so the nodes form a smaller grid. The edge from a strip's last row to the next strip's first is a seam: it wraps
around that grid, and goes one lane sideways.

The nodes are cut into tiles that fit the cache. A tile's first row and column are its border. All corners of borders
are visited first, then the rest of the borders, and then the insides. An inside touches only borders, so tiles run side
by side, and each takes its forward and its backward pass while it is in the cache. No result depends on the threads.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.solvers.jit import kernel
from pdvision.solvers.simd import LANES
from pdvision.threads import run_in_spans

LATER = 1
EARLIER = -1
_TILE_VALUES = 1_000_000  # Of costs and messages: 4 MB, a core's usual share of the last cache.
_LEAST_TILE_SIDE = 16  # A message waits at each border for the next pass, so smaller tiles take more iterations.
_CACHED_PLACES = 16  # The lanes of so many nodes are copied in turn, while their cache lines are at hand.


class _Copy(NamedTuple):
    """Which values of (value, row, place) belong where in the nodes' (row, place, value, lane)."""

    source_rows: Any  # for each row of the grid
    source_places: Any  # for each place in a row
    node_rows: Any  # for each row of a strip
    node_places: Any  # for each place in a row


@kernel
def _copy(values: Any, nodes: Any, copy: _Copy, first: int, end: int, to_nodes: bool, factor: float) -> None:
    """Copy some rows of all strips, times `factor`, to the nodes or from them."""
    rows, places, count, _ = nodes.shape
    for row in range(first, end):
        node_row = nodes[copy.node_rows[row]]
        for start in range(0, places, _CACHED_PLACES):
            sources = copy.source_places[start : start + _CACHED_PLACES]
            targets = copy.node_places[start : start + _CACHED_PLACES]
            for lane, y in enumerate(range(row, len(copy.source_rows), rows)):
                for index in range(count):
                    pixels = values[index, copy.source_rows[y]]
                    in_lane = node_row[:, index, lane]
                    if to_nodes:
                        for x in range(len(sources)):
                            in_lane[targets[x]] = factor * pixels[sources[x]]
                    else:
                        for x in range(len(sources)):
                            pixels[sources[x]] = factor * in_lane[targets[x]]


class Layout:
    """The nodes of a grid of that `space`. Their axes are the grid's `axes`, so the one that is cut comes first."""

    def __init__(self, space: tuple[int, ...]) -> None:
        self.space = space
        cut_axis = 0 if space[0] >= 4 * LANES else int(np.argmax(space))
        self.axes = [cut_axis, *(axis for axis in range(len(space)) if axis != cut_axis)]
        self.length, *across = (space[axis] for axis in self.axes)
        rows = max(math.ceil(self.length / LANES), 2)  # In a single row, a seam would join a node to itself.
        self.shape = (rows, *across)
        self.nodes = math.prod(self.shape)

    def _copy_of(self, enlarge: int, shifted_axis: int | None) -> _Copy:
        positions = [np.arange(side) for side in self.shape]
        if shifted_axis is not None:
            positions[shifted_axis] = np.roll(positions[shifted_axis], -1)
        across = self.shape[1:]
        sources = np.ix_(*(np.arange(side) // enlarge for side in across))
        source_places = np.ravel_multi_index(sources, [math.ceil(side / enlarge) for side in across])
        node_places = np.ravel_multi_index(np.ix_(*positions[1:]), across)
        indices = np.arange(self.length) // enlarge, source_places, positions[0], node_places
        return _Copy(*(index.astype(np.uintp).ravel() for index in indices))

    def _run_copy(self, values: NDArray[Any], nodes: NDArray[Any], copy: _Copy, to_nodes: bool, factor: float) -> None:
        rows = self.shape[0]
        by_row = nodes.reshape(rows, -1, values.shape[0], LANES, copy=False)
        run_in_spans(lambda span: _copy(values, by_row, copy, span.start, span.stop, to_nodes, factor), rows)

    def write(
        self, flat: NDArray[Any], factor: float, nodes: NDArray[Any], enlarge: int = 1, shifted_axis: int | None = None
    ) -> None:
        """Write (values, pixels), times `factor`, into (nodes, values, lanes).

        With `enlarge`, they are the values of a grid that is so many times smaller. With `shifted_axis`, they are those
        of edges, and go to the next node along that axis of the nodes.
        """
        space = [math.ceil(side / enlarge) for side in self.space]
        turned = np.moveaxis(flat.reshape(-1, *space), self.axes[0] + 1, 1)
        values = np.ascontiguousarray(turned).reshape(*turned.shape[:2], -1)
        self._run_copy(values, nodes, self._copy_of(enlarge, shifted_axis), True, factor)

    def read(self, nodes: NDArray[Any], dtype: DTypeLike, shifted_axis: int | None = None) -> NDArray[Any]:
        """Return (nodes, values, lanes) as (values, pixels), which undoes `write`."""
        count = nodes.shape[1]
        turned = np.empty((count, self.length, *self.shape[1:]), dtype)
        self._run_copy(turned.reshape(count, self.length, -1), nodes, self._copy_of(1, shifted_axis), False, 1.0)
        return np.moveaxis(turned, 1, self.axes[0] + 1).reshape(count, -1)


def state_values(space: tuple[int, ...]) -> int:
    """Return how many costs and messages TRW-S keeps for each label. Lanes that a small grid leaves empty count too."""
    return (1 + len(space)) * (Layout(space).nodes + 1) * LANES


def _tile_counts(shape: tuple[int, ...], labels: int) -> list[int]:
    """Return how many tiles lie along each axis. The longest side is shortened until a tile fits the cache."""
    counts = [1] * len(shape)
    values = math.prod(shape) * (1 + len(shape)) * labels * LANES
    while values > _TILE_VALUES * math.prod(counts):
        axis = int(np.argmax(np.divide(shape, np.add(counts, 1))))
        if shape[axis] < (counts[axis] + 1) * _LEAST_TILE_SIDE:
            break
        counts[axis] += 1
    return counts


class Schedule:
    """The order of the visits.

    `phases` are visited in turn. Each is a list of batches of nodes, and no two of its batches touch.
    `orders` is (nodes, 2 * axes): whether the neighbour before and after along each axis is visited `LATER` or
    `EARLIER`, and 0 where there is none.
    """

    def __init__(self, shape: tuple[int, ...], labels: int) -> None:
        self._shape = shape
        self.borders: list[list[int]] = []  # The positions along each axis.
        for axis, (side, count) in enumerate(zip(shape, _tile_counts(shape, labels), strict=True)):
            starts = [side * tile // count for tile in range(count)]
            self.borders.append(starts if axis == 0 else starts[1:])  # Only seams lead to a first position.
        self.orders = self._orders()
        self.phases = self._phases()

    def _orders(self) -> NDArray[np.int8]:
        orders = np.zeros((*self._shape, len(self._shape), 2), np.int8)
        for axis, (side, borders) in enumerate(zip(self._shape, self.borders, strict=True)):
            before = np.full(side, EARLIER)
            before[0] = 0
            before[borders] = LATER
            after = -np.roll(before, -1)
            np.moveaxis(orders[..., axis, :], axis, -2)[:] = np.stack([before, after], 1)
        return orders.reshape(math.prod(self._shape), -1)

    def _runs(self, axis: int) -> list[tuple[slice, bool]]:
        """Return an axis as single borders and the stretches between them, each with whether it is such a stretch."""
        borders = self.borders[axis]
        ends = sorted({0, *borders, *(border + 1 for border in borders), self._shape[axis]})
        return [(slice(start, end), start not in borders) for start, end in itertools.pairwise(ends)]

    def _phases(self) -> list[list[NDArray[np.int32]]]:
        numbers = np.arange(math.prod(self._shape), dtype=np.int32).reshape(self._shape)
        by_dimension: list[list[NDArray[np.int32]]] = [[] for _ in range(len(self._shape) + 1)]
        for runs in itertools.product(*map(self._runs, range(len(self._shape)))):
            spans, are_stretches = zip(*runs, strict=True)
            by_dimension[sum(are_stretches)].append(numbers[spans].ravel())
        *borders, insides = (pieces for pieces in by_dimension if pieces)
        return [*(_joined(pieces, len(insides[0])) for pieces in borders), insides]


def _joined(pieces: list[NDArray[np.int32]], nodes: int) -> list[NDArray[np.int32]]:
    """Return small pieces in batches of about so many nodes, which are worth a call and a thread."""
    each = max(nodes // len(pieces[0]), 1)
    return [np.concatenate(pieces[first : first + each]) for first in range(0, len(pieces), each)]
