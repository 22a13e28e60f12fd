"""The solver's kernels on the CPU. They work on runs of pixels that stay in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, inlined
from pdvision.solvers.primal_dual.backend import BALL, CLIP, QUADRATIC, Map, Prox, Taps
from pdvision.threads import THREADS, run_parts

_RUN = 1024  # pixels
_VALUES_PER_THREAD = 300_000  # With fewer, waking a thread costs more than it saves.
_NEGLIGIBLE = 1e-15  # Smaller values would decay into denormal numbers, which are slow.


@inlined
def _add_scaled(out: Any, weight: Any, values: Any) -> None:
    for at in range(len(out)):
        out[at] += weight * values[at]


@inlined
def _add_gathered(out: Any, weight: Any, values: Any, places: Any) -> None:
    for at in range(len(out)):
        if places[at] >= 0:
            out[at] += weight * values[np.uint32(places[at])]


@allocating
def _stencil(
    start: int, stop: int, source: Any, target: Any, table: Any, weights: Any, neighbours: Any, add: bool
) -> None:
    """Apply `Taps` at the pixels from `start` to `stop`. On a whole grid `neighbours` is empty."""
    _, channels, size = source.shape
    for channel in range(channels):
        for first in range(start, stop, _RUN):
            last = min(first + _RUN, stop)
            if not add:
                for component in range(len(target)):
                    target[component, channel, first:last].fill(0)
            for tap in range(len(table)):
                out = target[table[tap, 0], channel]
                values = source[table[tap, 1], channel]
                shift = table[tap, 2]
                if len(neighbours):
                    _add_gathered(out[first:last], weights[tap], values, neighbours[shift, first:last])
                    continue
                low, high = max(first, -shift), min(last, size - shift)
                if low < high:
                    _add_scaled(out[low:high], weights[tap], values[low + shift : high + shift])


@inlined
def _apply_pointwise_prox(kind: int, values: Any, data: Any, step: Any, a: Any, b: Any) -> None:
    """Apply any `Prox` but BALL, in place."""
    one = np.float32(1)  # A plain 1 would turn float32 into float64.
    if kind == CLIP:
        for at in range(len(values)):
            values[at] = min(max(values[at], a), b)
    elif kind == QUADRATIC:
        pull = a * step
        shrink = one / (one + step)
        for at in range(len(values)):
            values[at] = (values[at] + pull * data[at]) * shrink
    else:
        for at in range(len(values)):
            half = np.float32(0.5) * (values[at] - one)
            values[at] = one + half - np.sqrt(half * half + step * data[at])


@inlined
def _relax(old: Any, new: Any, scales: Any, free: Any, relaxation: Any) -> None:
    """Move `old` by `relaxation` times the way to the scaled `new`, and leave the extrapolated value in `new`."""
    for at in range(len(new)):
        change = (new[at] * scales[at] - old[at]) * np.float32(free[at])
        moved = old[at] + relaxation * change
        new[at] = old[at] + change + change
        old[at] = moved * np.float32(abs(moved) > np.float32(_NEGLIGIBLE))


@allocating
def _step(start: int, stop: int, value: Any, force: Any, kind: int, data: Any, moves: Any, numbers: Any) -> None:
    """Take `Backend.step` at the pixels from `start` to `stop`. `data` and `moves` are empty if there are none.

    `numbers` holds the step, a, b and the relaxation, in the arrays' type.
    """
    components, channels, _ = value.shape
    step, a, b, relaxation = numbers[0], numbers[1], numbers[2], numbers[3]
    squares = np.empty(_RUN, value.dtype)
    scales = np.ones(_RUN, value.dtype)
    everywhere = np.ones(_RUN, np.uint8)
    for first in range(start, stop, _RUN):
        run = slice(first, min(first + _RUN, stop))
        squares.fill(0)
        for component in range(components):
            free = moves[component, run] if len(moves) else everywhere
            for channel in range(channels):
                old, new = value[component, channel, run], force[component, channel, run]
                for at in range(len(new)):
                    new[at] = old[at] + step * new[at] * np.float32(free[at])
                if kind == BALL:
                    for at in range(len(new)):
                        squares[at] += new[at] * new[at]
                else:
                    own_data = data[component, channel, run] if len(data) else new
                    _apply_pointwise_prox(kind, new, own_data, abs(step), a, b)
        if kind == BALL:
            for at in range(_RUN):
                scales[at] = a / max(np.sqrt(squares[at]), a)
        for component in range(components):
            free = moves[component, run] if len(moves) else everywhere
            for channel in range(channels):
                _relax(value[component, channel, run], force[component, channel, run], scales, free, relaxation)


def _run_on_threads(kernel: Any, target: NDArray[Any], *arguments: Any) -> None:
    """Share the pixels of `target` out among the threads. The kernel takes its first and last pixel first."""
    pixels = target.shape[2]
    parts = min(THREADS, target.size // _VALUES_PER_THREAD + 1)
    run_parts(lambda part: kernel(pixels * part // parts, pixels * (part + 1) // parts, *arguments), parts)


class HostBackend:
    """The `Backend` of the CPU."""

    updates_per_chunk = 10_000_000
    most_taps = 160.0

    def stencil(self, taps: Taps, dtype: Any) -> Map:
        neighbours = np.empty((0, 0), np.int32) if taps.neighbours is None else taps.neighbours
        weights = taps.weights.astype(dtype)

        def apply(source: NDArray[Any], target: NDArray[Any], add: bool) -> None:
            _run_on_threads(_stencil, target, source, target, taps.table, weights, neighbours, add)

        return apply

    def step(self, prox: Prox, moves: NDArray[np.bool_] | None, size: float, dtype: Any) -> Callable[..., None]:
        data = np.empty((0, 0, 0), dtype) if prox.data is None else np.array(prox.data, dtype, order="C")
        free = np.empty((0, 0), np.uint8) if moves is None else np.array(moves, np.uint8, order="C")

        def take(value: NDArray[Any], force: NDArray[Any], relaxation: float) -> None:
            numbers = np.array([size, prox.a, prox.b, relaxation], dtype)
            _run_on_threads(_step, value, value, force, prox.kind, data, free, numbers)

        return take


HOST = HostBackend()
