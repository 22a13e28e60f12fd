"""What every device offers, and the device that every host has.

A stage is written once, against the functions that NumPy and CuPy share:

    def normalised(image: DeviceArray) -> DeviceArray:
        xp = namespace_of(image)
        return (image - xp.mean(image)) / xp.std(image)

    result = device.download(normalised(device.upload(image)))
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import scipy.fft
import scipy.ndimage
import scipy.special
from numpy.typing import DTypeLike, NDArray

from pdvision.progress import Progress, silent

T = TypeVar("T")
DeviceArray = Any  # A numpy.ndarray or a cupy.ndarray. CuPy is optional, so its types are not at hand.


class Device:
    """The CPU. `Gpu` overrides what differs on a GPU."""

    name = "cpu"
    xp: Any = np  # NumPy or CuPy
    block_values = 2**16  # A stage that works on this many values at a time keeps its temporaries small and fast.
    fault: str | None = None  # Why the device has stopped working, as far as that has been noticed.

    @property
    def ndimage(self) -> Any:
        """SciPy's filters, or CuPy's."""
        return scipy.ndimage

    @property
    def fft(self) -> Any:
        """SciPy's Fourier and cosine transforms, or CuPy's."""
        return scipy.fft

    @property
    def special(self) -> Any:
        """SciPy's special functions, or CuPy's."""
        return scipy.special

    @property
    def onnx_provider(self) -> tuple[str, dict[str, Any]]:
        return "CPUExecutionProvider", {}

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        return np.empty(shape, dtype)

    def zeros(self, shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> DeviceArray:
        return np.zeros(shape, dtype)

    def upload(self, values: DeviceArray) -> DeviceArray:
        """Return the values on this device. An array that is there already is returned itself, not a copy."""
        return values

    def download(self, values: DeviceArray) -> NDArray[Any]:
        """Return the values on the host. An array that is there already is returned itself, not a copy."""
        return values

    def replayed(self, launches: Callable[[], None]) -> Callable[[], None]:
        """Return a function that does what `launches` does. A GPU replays it as one CUDA graph.

        `launches` may only launch our own kernels, with the same arrays and numbers at every call.
        """
        return launches

    def check_health(self) -> str | None:
        """Return why the device has stopped working for good, or None while it works."""
        return None

    def run(self, work: Callable[["Device"], T], memory: int, progress: Progress = silent) -> tuple[T, "Device"]:
        """Return the result of `work`, and the device that it ran on: this one, if it has `memory` bytes for it."""
        return work(self), self


CPU = Device()
DEVICE_BY_ARRAY_TYPE: dict[type, Device] = {}  # A GPU enters itself here when it is opened.


def device_of(values: DeviceArray) -> Device:
    """Return the device that holds the array."""
    return DEVICE_BY_ARRAY_TYPE.get(type(values), CPU)


def namespace_of(values: DeviceArray) -> Any:
    """Return NumPy or CuPy, whichever the array belongs to."""
    return device_of(values).xp
