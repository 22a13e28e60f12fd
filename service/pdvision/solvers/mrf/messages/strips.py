"""A `Lattice` laid out for `trws`: cut into strips along one axis, with a strip in each lane of a vector.

A node is one place in all the strips of a group. Nodes are visited row by row, so the edge from a
strip's last row to the next strip's first runs against that order, and one lane sideways. Groups
touch only through those seams, so they run side by side, and no result depends on the threads.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.messages import trws
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, aligned_zeros
from pdvision.threads import run_parts

_LEAST_ROWS = 16  # Of a strip, before another group pays: shorter strips take more iterations.
_MOST_GROUPS = 16
_CACHED_VALUES = 150_000


def _layout(space: tuple[int, ...]) -> tuple[int, int, int]:
    """The axis that is cut, the groups, and the rows of a strip."""
    axis = 0 if space[0] >= 4 * LANES else int(np.argmax(space))
    groups = min(max(space[axis] // (LANES * _LEAST_ROWS), 1), _MOST_GROUPS)
    return axis, groups, max(-(-space[axis] // (groups * LANES)), 2)


def state_values(space: tuple[int, ...]) -> int:
    """For each label. Lanes that a small grid leaves empty count too."""
    axis, groups, rows = _layout(space)
    return math.prod(space) // space[axis] * LANES * ((1 + len(space)) * groups * rows + groups + 1)


class Strips:
    def __init__(self, lattice: Lattice, dtype: DTypeLike, energy: float) -> None:
        """`energy`, that of any labelling, sets the scale."""
        self.space, self.count = lattice.space, len(lattice.costs)
        self.axis, self.groups, self.rows = _layout(self.space)
        self.order = [self.axis, *(axis for axis in range(len(self.space)) if axis != self.axis)]
        self.length, *self.across = (self.space[axis] for axis in self.order)
        self.strips, self.places = self.groups * LANES, math.prod(self.across)
        self.nodes = self.groups * self.rows * self.places
        self.scale = 2.0 ** max(math.frexp(energy / lattice.costs.shape[1])[1], -1000)

        # The costs, each axis's messages, and those of the seams.
        self.plane = (self.nodes * self.count + 11) * LANES  # The spare vectors keep planes in different cache sets.
        seams = self.places * self.count * (self.strips + LANES)
        self.state = aligned_zeros((1 + len(self.space)) * self.plane + seams, dtype)
        # Rounded down, so that a bound for these numbers is one for the lattice.
        factor = (1 - float(np.finfo(dtype).eps)) / self.scale
        self._write(lattice.costs, factor, self._blocks(0))

        # Weights and labels are (row, place, strip), after a spare vector that a seam's reads may reach.
        self.sheet = self.rows * self.places * (self.strips + LANES)
        self.weights = aligned_zeros(len(self.space) * self.sheet + LANES, dtype)
        self.labels = aligned_zeros(self.sheet + LANES, dtype)
        slope, ceiling, matrix, band = lattice.pairwise
        unit = matrix.max() if matrix.size else slope or 1.0
        for index, axis in enumerate(self.order):
            self._write(lattice.weights[axis : axis + 1], factor * unit, self._sheet(self.weights, index))
        self.pairwise = Pairwise(slope / unit, min(ceiling / unit, float(self.count)), matrix / unit, band)
        self.links = self._links()

    def _blocks(self, index: int) -> NDArray[Any]:
        """A plane of the state as (values, group, lane, row, *across)."""
        plane = self.state[index * self.plane :][: self.nodes * self.count * LANES].reshape(
            self.groups, self.rows, *self.across, -1, LANES
        )
        return np.moveaxis(plane, (-2, -1), (0, 2))

    def _sheet(self, flat: NDArray[Any], index: int) -> NDArray[Any]:
        sheet = flat[index * self.sheet :][: self.sheet].reshape(1, self.rows, *self.across, -1, LANES)[..., 1:, :]
        return np.moveaxis(sheet, (-2, -1), (1, 2))

    def _turned(self, flat: NDArray[Any]) -> NDArray[Any]:
        """A view of (values, pixels) as (values, rows, *across)."""
        return np.moveaxis(flat.reshape(-1, *self.space), self.axis + 1, 1)

    def _in_pieces(self, blocks: NDArray[Any], work: Callable[[slice, NDArray[Any]], object]) -> None:
        """`work` gets some of the grid's rows, and their view in `blocks`.

        A group's lanes share their cache lines, so they take turns every few rows.
        """
        step = max(_CACHED_VALUES // (len(blocks) * self.places * LANES), 1)

        def in_group(group: int) -> None:
            for row, lane in itertools.product(range(0, self.rows, step), range(LANES)):
                first = (group * LANES + lane) * self.rows + row
                if (count := min(step, self.rows - row, self.length - first)) > 0:
                    work(slice(first, first + count), blocks[:, group, lane, row : row + count])

        run_parts(in_group, self.groups)

    def _write(self, flat: NDArray[Any], factor: float, blocks: NDArray[Any]) -> None:
        turned = self._turned(flat)
        self._in_pieces(blocks, lambda rows, block: np.multiply(turned[:, rows], factor, block, casting="same_kind"))

    def _read(self, blocks: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        flat = np.empty((len(blocks), math.prod(self.space)), dtype)
        turned = self._turned(flat)
        self._in_pieces(blocks, lambda rows, block: np.copyto(turned[:, rows], block, "unsafe"))
        return flat

    def _links(self) -> NDArray[np.int64]:
        shape = (self.groups, self.rows, *self.across)
        group, row, *_ = position = np.indices(shape, sparse=True)
        place = np.arange(self.places).reshape(self.across)
        block, width = self.count * LANES, self.strips + LANES
        node = np.arange(self.nodes).reshape(shape)
        own = (row * self.places + place) * width + (group + 1) * LANES
        links = np.zeros((*shape, 2 * len(self.space), len(trws.Link._fields)), np.int64)

        def fill(target: NDArray[Any], link: trws.Link) -> None:
            for field, values in enumerate(link):
                target[..., field] = values

        for index, side in enumerate(shape[1:]):
            step, at = math.prod(shape[index + 2 :]), position[index + 1]
            message, weight = (index + 1) * self.plane + node * block, index * self.sheet + own
            before = trws.Link(
                np.where(at > 0, -1, 0), message - step * block, LANES, weight - step * width, own - step * width
            )
            fill(links[..., 2 * index, :], before)
            fill(links[..., 2 * index + 1, :], trws.Link(at + 1 < side, message, LANES, weight, own + step * width))
        seam = (1 + len(self.space)) * self.plane + place * self.count * width + group[:, 0] * LANES
        fill(links[:, 0, ..., 0, :], trws.Link(1, seam, width, own[:, -1] - 1, 0))
        fill(links[:, -1, ..., 1, :], trws.Link(-1, seam + 1, width, own[:, -1], own[:, 0] + 1))
        self.label_places = np.ascontiguousarray(own).ravel()
        return links.reshape(self.nodes, *links.shape[-2:])

    def _in_groups(self, work: Any) -> list[Any]:
        """`work(first, second, end)` gets the nodes at which a group's first and second rows start, and its end."""
        size = self.rows * self.places
        return run_parts(lambda group: work(group * size, group * size + self.places, (group + 1) * size), self.groups)

    def _sweep(self, first: int, end: int, direction: int, precision: DTypeLike) -> float:
        scratch = aligned_zeros(3 * self.count * LANES, precision)
        return trws.sweep(self.state, self.weights, self.links, self.pairwise, first, end, direction, scratch)

    def iterate(self, count: int) -> float:
        """Returns a lower bound. The last pass is computed in float64, which makes it a proof."""
        fast = self.state.dtype
        self._in_groups(lambda first, second, end: self._sweep(first, second, 1, fast))
        for left in reversed(range(count)):
            precision = fast if left else np.dtype(np.float64)

            def inner(first: int, second: int, end: int, precision: DTypeLike = precision) -> float:
                self._sweep(second, end, 1, fast)
                return self._sweep(second, end, -1, precision)

            def first_rows(
                first: int, second: int, end: int, precision: DTypeLike = precision, left: int = left
            ) -> float:
                bound = self._sweep(first, second, -1, precision)
                if left:
                    self._sweep(first, second, 1, fast)
                return bound

            bounds = self._in_groups(inner) + self._in_groups(first_rows)
        return sum(bounds) * self.scale

    def labelling(self) -> NDArray[np.int32]:
        def decode(first: int, end: int) -> None:
            scratch = aligned_zeros(3 * self.count * LANES, self.state.dtype)
            trws.decode(
                self.state, self.weights, self.links, self.pairwise, first, end, scratch, self.labels, self.label_places
            )

        self._in_groups(lambda first, second, end: decode(first, second))
        self._in_groups(lambda first, second, end: decode(second, end))
        return self._read(self._sheet(self.labels, 0), np.int32)[0]

    def _seams(self) -> NDArray[Any]:
        """(labels, group, lane, *across). A seam's message is to its second pixel."""
        seams = self.state[(1 + len(self.space)) * self.plane :].reshape(*self.across, self.count, -1)[..., 1:]
        by_group = seams[..., : self.strips].reshape(*self.across, self.count, self.groups, LANES, copy=False)
        return np.moveaxis(by_group, (-3, -2, -1), (0, 1, 2))

    def messages(self, axis: int) -> NDArray[np.floating]:
        """(labels, pixels), over `scale`: what each edge along that axis has passed to its first pixel."""
        blocks = self._blocks(1 + self.order.index(axis))
        if axis == self.axis:
            blocks[:, :, :, -1] = -self._seams()
        return self._read(blocks, self.state.dtype)

    def start_from(self, half: "Strips") -> None:
        """`half` solves `Lattice.halved`, each of whose edges stands for several side by side."""
        factor = half.scale / self.scale / 2 ** (len(self.space) - 1)

        def enlarge(coarse: NDArray[Any], rows: slice, block: NDArray[Any]) -> None:
            piece = coarse[:, np.arange(rows.start, rows.stop) // 2] * factor
            for axis, side in enumerate(self.across, 2):
                piece = piece.take(np.arange(side) // 2, axis)
            block[:] = piece

        for axis in range(len(self.space)):
            coarse = np.moveaxis(half.messages(axis).reshape(-1, *half.space), self.axis + 1, 1)
            blocks = self._blocks(1 + self.order.index(axis))
            self._in_pieces(blocks, functools.partial(enlarge, coarse))
            if axis == self.axis:
                self._seams()[:] = -blocks[:, :, :, -1]
