"""What the solver asks of a device: two kernels."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from pdvision.devices import DeviceArray

Map = Callable[[DeviceArray, DeviceArray, bool], None]  # Writes K · source to the target, or adds it there.
CLIP, QUADRATIC, BALL, POISSON = range(4)


class Prox(NamedTuple):
    """A proximal map at the step t, with data f and the numbers a and b:

    CLIP: v, clipped to [a, b]. QUADRATIC: (v + a t f) / (1 + t). BALL: each pixel's vector, cut to the length a.
    POISSON: the lesser root of (q − v)(q − 1) = t f.
    """

    kind: int
    data: DeviceArray | None = None
    a: float = 0
    b: float = 0


class Taps(NamedTuple):
    """A stencil on the flattened grid.

    Row k of `table` is a target component, a source component and a shift, and goes with `weights[k]`.
    With `neighbours`, the shift is the number of one of its rows instead.
    """

    table: NDArray[np.int64]
    weights: NDArray[np.float64]
    neighbours: DeviceArray | None


class Backend(Protocol):
    """The kernels of one device."""

    updates_per_chunk: int  # A few tenths of a second's worth.
    most_taps: float  # Past this many, a convolution is faster by Fourier transforms on the host.

    def stencil(self, taps: Taps, dtype: Any) -> Map:
        """Return the linear map of these taps. Pixels outside the array count as 0."""

    def step(self, prox: Prox, moves: DeviceArray | None, size: float, dtype: Any) -> Callable[..., None]:
        """Return a function of (value, force, relaxation) that takes a proximal step, in place.

        It finds new = prox(value + size · force) where `moves` holds. The value moves by `relaxation` times the way
        to that, and the force becomes 2 · new − the old value.
        """
