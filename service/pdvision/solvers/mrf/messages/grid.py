"""TRW-S on a `Lattice`: its messages, the labelling and bound that they give, and their start from a coarser one."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress
from pdvision.solvers.mrf.lattice import Lattice
from pdvision.solvers.mrf.messages import trws
from pdvision.solvers.mrf.messages.lanes import cost_scale
from pdvision.solvers.mrf.messages.layout import Layout, Schedule
from pdvision.solvers.mrf.messages.trws import BACKWARDS, FORWARDS
from pdvision.solvers.mrf.pairwise import Pairwise
from pdvision.solvers.simd import LANES, aligned_zeros
from pdvision.threads import run_in_spans

Batch = NDArray[np.int32]
_PASSES_PER_VISIT = 2


def _zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    return aligned_zeros(math.prod(shape), dtype).reshape(shape)


class GridMessages:
    """The messages of a lattice, in units of `scale`. `energy`, that of any labelling, sets that scale."""

    def __init__(self, lattice: Lattice, dtype: DTypeLike, energy: float, progress: Progress) -> None:
        self._labels, pixels = lattice.costs.shape
        self._dtype = dtype
        self._progress = progress
        self._layout = layout = Layout(lattice.space)
        self._schedule = Schedule(layout.shape, self._labels)
        self.scale, factor = cost_scale(energy / pixels, dtype)

        # The pairwise cost gets a largest entry or a slope of 1, and the weights take its size.
        slope, ceiling, matrix, band = lattice.pairwise
        unit = float(matrix.max()) if matrix.size else slope or 1.0
        axes = len(layout.axes)
        self._state = trws.State(
            costs=_zeros((layout.nodes, self._labels, LANES), dtype),
            messages=_zeros((axes, 1 + layout.nodes, self._labels, LANES), dtype),
            weights=_zeros((axes, 1 + layout.nodes, LANES), dtype),
            steps=np.array([math.prod(layout.shape[axis + 1 :]) for axis in range(axes)]),
            orders=self._schedule.orders,
            pairwise=Pairwise(slope / unit, min(ceiling / unit, float(self._labels)), matrix / unit, band),
        )
        layout.write(lattice.costs, factor, self._state.costs)
        for index, axis in enumerate(layout.axes):
            progress(0)
            weights = self._state.weights[index, 1:, None]
            layout.write(lattice.weights[axis : axis + 1], factor * unit, weights, shifted_axis=index)

    def _scratch(self, precision: DTypeLike) -> NDArray[Any]:
        return aligned_zeros(trws.SCRATCH_VECTORS * self._labels * LANES, precision)

    def _in_batches(self, batches: list[Batch], work: Callable[[Batch], float]) -> float:
        """Run `work` on each batch of a phase, side by side, and return the sum of the results."""
        results = np.zeros(len(batches))

        def run(span: range) -> None:
            results[span] = [work(batches[index]) for index in span]

        values_each = len(batches[0]) * self._state.messages[:, 0].size * _PASSES_PER_VISIT
        run_in_spans(run, len(batches), values_each, self._progress)
        return float(results.sum())

    def _sweep(self, direction: int, precision: DTypeLike, nodes: Batch) -> float:
        return trws.sweep(self._state, nodes, direction, self._scratch(precision))

    def _sweep_both_ways(self, precision: DTypeLike, nodes: Batch) -> float:
        self._sweep(FORWARDS, self._dtype, nodes)
        return self._sweep(BACKWARDS, precision, nodes)

    def _iterate_once(self, precision: DTypeLike) -> float:
        """Pass forwards, and then backwards in that precision. Return the bound of the second pass."""
        *borders, insides = self._schedule.phases
        for batches in borders:
            self._in_batches(batches, partial(self._sweep, FORWARDS, self._dtype))
        bound = self._in_batches(insides, partial(self._sweep_both_ways, precision))
        for batches in reversed(borders):
            bound += self._in_batches(batches, partial(self._sweep, BACKWARDS, precision))
        return bound

    def iterate(self, count: int) -> float:
        """Take so many iterations, and return a lower bound. The last pass is in float64, which makes it a proof."""
        for _ in range(count - 1):
            self._iterate_once(self._dtype)
        return self._iterate_once(np.float64) * self.scale

    def labelling(self) -> NDArray[np.int32]:
        """Return the labels that the messages suggest, flat."""
        labels = _zeros((self._layout.nodes, 1, LANES), self._dtype)

        def decode(nodes: Batch) -> float:
            trws.decode(self._state, nodes, self._scratch(self._dtype), labels)
            return 0

        for batches in self._schedule.phases:
            self._in_batches(batches, decode)
        return self._layout.read(labels, np.int32)[0]

    def _turn_border_messages(self, index: int) -> None:
        """Negate the messages on the edges that lead to a border, so that they seem sent the other way.

        After a backward pass, those alone were last sent to their second pixel.
        """
        messages = self._state.messages[index, 1:].reshape(*self._layout.shape, -1)
        for border in self._schedule.borders[index]:
            np.moveaxis(messages, index, 0)[border] *= -1

    def messages(self, axis: int) -> NDArray[np.floating]:
        """Return (labels, pixels): what each edge along that axis has passed to its first pixel."""
        index = self._layout.axes.index(axis)
        self._turn_border_messages(index)
        messages = self._layout.read(self._state.messages[index, 1:], self._dtype, shifted_axis=index)
        self._turn_border_messages(index)
        return messages

    def start_from(self, coarse: "GridMessages") -> None:
        """Take over the messages of `Lattice.halved`, each of whose edges stands for several side by side."""
        factor = coarse.scale / self.scale / 2 ** (len(self._layout.axes) - 1)
        for index, axis in enumerate(self._layout.axes):
            self._progress(0)
            messages = self._state.messages[index, 1:]
            self._layout.write(coarse.messages(axis), factor, messages, enlarge=2, shifted_axis=index)
            self._turn_border_messages(index)
