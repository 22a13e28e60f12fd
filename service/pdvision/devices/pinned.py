"""Copies of large arrays through two pinned buffers: the host fills or empties one while the bus moves the other.

Only pinned memory crosses the bus at full speed. The system cannot page it out, so no whole image is pinned.
All of this works on the current stream, and with contiguous arrays of one shape and type.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.devices.cpu import DeviceArray

PIECE_BYTES = 2**22  # Half a millisecond's copy, beside which the calls cost little.


class _Buffer:
    """Pinned memory, with an event that marks the end of the last copy that used it."""

    def __init__(self, cupy: Any, dtype: np.dtype[Any]) -> None:
        self.values = np.ndarray((PIECE_BYTES // dtype.itemsize,), dtype, cupy.cuda.alloc_pinned_memory(PIECE_BYTES))
        self.copied = cupy.cuda.Event(disable_timing=True)


@contextmanager
def _two_buffers(cupy: Any, dtype: np.dtype[Any]) -> Iterator[list[_Buffer]]:
    buffers = [_Buffer(cupy, dtype), _Buffer(cupy, dtype)]
    try:
        yield buffers
    finally:
        for buffer in buffers:  # CuPy's pool hands them to the next caller at once.
            buffer.copied.synchronize()


def _pieces(values: DeviceArray) -> list[DeviceArray]:
    flat = values.reshape(-1)
    length = PIECE_BYTES // values.dtype.itemsize
    return [flat[start : start + length] for start in range(0, len(flat), length)]


def copy_to_device(cupy: Any, source: NDArray[Any], target: DeviceArray) -> None:
    """Copy a host array into a device array."""
    with _two_buffers(cupy, source.dtype) as buffers:
        for number, (on_host, on_device) in enumerate(zip(_pieces(source), _pieces(target), strict=True)):
            buffer = buffers[number % 2]
            buffer.copied.synchronize()
            buffer.values[: len(on_host)] = on_host
            on_device.set(buffer.values[: len(on_host)])
            buffer.copied.record()


def copy_to_host(cupy: Any, source: DeviceArray, target: NDArray[Any]) -> None:
    """Copy a device array into a host array."""
    on_device = _pieces(source)
    with _two_buffers(cupy, target.dtype) as buffers:

        def start(number: int) -> None:
            buffer = buffers[number % 2]
            on_device[number].get(out=buffer.values[: len(on_device[number])], blocking=False)
            buffer.copied.record()

        start(0)
        for number, on_host in enumerate(_pieces(target)):
            if number + 1 < len(on_device):
                start(number + 1)
            buffer = buffers[number % 2]
            buffer.copied.synchronize()
            on_host[:] = buffer.values[: len(on_host)]
