"""The solver's kernels on the CPU. They work on runs of pixels that stay in the cache."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.solvers.jit import allocating, inlined
from pdvision.solvers.primal_dual.backend import BALL, CLIP, QUADRATIC, Map, Prox, Taps
from pdvision.threads import THREADS, run_parts

_RUN = 1024
_VALUES_A_THREAD = 300_000
_NEGLIGIBLE = 1e-15  # Smaller values would decay into denormal numbers, which are slow.


@inlined
def _add_scaled(out: Any, weight: Any, given: Any) -> None:
    for at in range(len(out)):
        out[at] += weight * given[at]


@inlined
def _add_gathered(out: Any, weight: Any, line: Any, places: Any) -> None:
    for at in range(len(out)):
        if places[at] >= 0:
            out[at] += weight * line[np.uint32(places[at])]


@allocating
def _stencil(
    start: int, stop: int, source: Any, target: Any, table: Any, weights: Any, neighbours: Any, add: bool
) -> None:
    size = source.shape[2]
    for channel in range(source.shape[1]):
        for first in range(start, stop, _RUN):
            last = min(first + _RUN, stop)
            if not add:
                for component in range(len(target)):
                    target[component, channel, first:last].fill(0)
            for tap in range(len(table)):
                out, line, shift = target[table[tap, 0], channel], source[table[tap, 1], channel], table[tap, 2]
                low, high = max(first, -shift), min(last, size - shift)
                if len(neighbours):
                    _add_gathered(out[first:last], weights[tap], line, neighbours[shift, first:last])
                elif low < high:
                    _add_scaled(out[low:high], weights[tap], line[low + shift : high + shift])


@inlined
def _pointwise(kind: int, new: Any, data: Any, numbers: Any) -> None:
    step, a, b, one = abs(numbers[0]), numbers[1], numbers[2], np.float32(1)
    if kind == CLIP:
        for at in range(len(new)):
            new[at] = min(max(new[at], a), b)
    elif kind == QUADRATIC:
        pull, shrink = a * step, one / (one + step)
        for at in range(len(new)):
            new[at] = (new[at] + pull * data[at]) * shrink
    else:
        for at in range(len(new)):
            half = np.float32(0.5) * (new[at] - one)
            new[at] = one + half - np.sqrt(half * half + step * data[at])


@allocating
def _step(start: int, stop: int, value: Any, force: Any, kind: int, data: Any, moves: Any, numbers: Any) -> None:
    """`numbers` is the step, a, b and the relaxation, in the arrays' type."""
    components, channels, _ = value.shape
    step, radius, relaxation, tiny = numbers[0], numbers[1], numbers[3], np.float32(_NEGLIGIBLE)
    scale, always = np.empty(_RUN, value.dtype), np.ones(_RUN, np.uint8)
    for first in range(start, stop, _RUN):
        last = min(first + _RUN, stop)
        for at in range(_RUN):
            scale[at] = 0 if kind == BALL else 1
        for component in range(components):
            free = moves[component, first:last] if len(moves) else always
            for channel in range(channels):
                old, new = value[component, channel, first:last], force[component, channel, first:last]
                for at in range(len(new)):
                    new[at] = old[at] + step * new[at] * np.float32(free[at])
                if kind == BALL:
                    for at in range(len(new)):
                        scale[at] += new[at] * new[at]
                else:
                    _pointwise(kind, new, data[component, channel, first:last] if len(data) else new, numbers)
        if kind == BALL:
            for at in range(_RUN):
                scale[at] = radius / max(np.sqrt(scale[at]), radius)
        for component in range(components):
            free = moves[component, first:last] if len(moves) else always
            for channel in range(channels):
                old, new = value[component, channel, first:last], force[component, channel, first:last]
                for at in range(len(new)):
                    change = (new[at] * scale[at] - old[at]) * np.float32(free[at])
                    moved = old[at] + relaxation * change
                    new[at] = old[at] + change + change
                    old[at] = moved * np.float32(abs(moved) > tiny)


def _shared_out(work: Any, shaped: NDArray[Any], *arguments: Any) -> None:
    size, parts = shaped.shape[2], min(THREADS, shaped.size // _VALUES_A_THREAD + 1)
    run_parts(lambda part: work(size * part // parts, size * (part + 1) // parts, *arguments), parts)


class HostBackend:
    updates_per_chunk = 10_000_000
    most_taps = 160.0

    def put(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.array(values, order="C")

    def get(self, buffer: NDArray[Any]) -> NDArray[Any]:
        return buffer

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        return np.zeros(shape, dtype)

    def stencil(self, taps: Taps, dtype: Any) -> Map:
        neighbours = np.empty((0, 0), np.int32) if taps.neighbours is None else taps.neighbours
        fixed = taps.table, taps.weights.astype(dtype), neighbours
        return lambda source, target, add: _shared_out(_stencil, target, source, target, *fixed, add)

    def step(self, prox: Prox, moves: NDArray[np.bool_] | None, size: float, dtype: Any) -> Callable[..., None]:
        data = np.empty((0, 0, 0), dtype) if prox.data is None else np.array(prox.data, dtype, order="C")
        free = np.empty((0, 0), np.uint8) if moves is None else np.array(moves, np.uint8, order="C")

        def take(value: NDArray[Any], force: NDArray[Any], relaxation: float) -> None:
            numbers = np.array([size, prox.a, prox.b, relaxation], dtype)
            _shared_out(_step, value, value, force, prox.kind, data, free, numbers)

        return take


HOST = HostBackend()
