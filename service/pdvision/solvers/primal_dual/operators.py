"""Linear operators, with their adjoints and bounds on their norms.

They work on the flattened grid, so what they give past its borders is meaningless. `Term.counts` leaves that out.
"""

import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from pdvision.devices import Device, DeviceArray, Gpu, device_of
from pdvision.solvers.primal_dual.backend import Backend, Map, Taps
from pdvision.solvers.primal_dual.cpu import HOST
from pdvision.solvers.primal_dual.cuda import GpuBackend
from pdvision.solvers.primal_dual.domains import Domain, Offset
from pdvision.threads import THREADS

_SEPARABLE_WITHIN = 1e-6  # float32's rounding, for a kernel whose sum is 1.


def backend_on(device: Device) -> Backend:
    """Return the device's kernels."""
    return GpuBackend(device) if isinstance(device, Gpu) else HOST


class Operator:
    """A linear map between arrays of (components, channels, pixels).

    `norm` is the largest sum of a row's magnitudes. Its product with the adjoint's bounds the squared 2-norm.
    """

    components: int  # of its result
    norm: float

    @property
    def adjoint(self) -> "Operator":
        raise NotImplementedError

    def on(self, backend: Backend, dtype: Any) -> Map:
        """Return the function that applies it to arrays of that backend and type."""
        raise NotImplementedError

    def __call__(self, values: DeviceArray) -> DeviceArray:
        """Apply the operator on the device where the values lie."""
        device = device_of(values)
        result = device.empty((self.components, *values.shape[1:]), values.dtype)
        self.on(backend_on(device), values.dtype)(device.xp.ascontiguousarray(values), result, False)
        return result


class Tap(NamedTuple):
    """Component `target` at a pixel gets `weight` times component `source` at the pixel that lies `offset` from it."""

    target: int
    source: int
    offset: Offset
    weight: float


class Stencil(Operator):
    """The sum of some taps, which are the same at every pixel of the domain."""

    def __init__(self, domain: Domain, taps: Iterable[Tap]) -> None:
        self._domain = domain
        self._taps = sorted(taps)
        row_sums = np.bincount([tap.target for tap in self._taps], [abs(tap.weight) for tap in self._taps])
        self.components = len(row_sums)
        self.norm = float(row_sums.max())

    @functools.cached_property
    def adjoint(self) -> "Stencil":
        turned = (Tap(tap.source, tap.target, tuple(-step for step in tap.offset), tap.weight) for tap in self._taps)
        return Stencil(self._domain, turned)

    @functools.cached_property
    def _flat_taps(self) -> Taps:
        table = np.array([(tap.target, tap.source, self._domain.shift(tap.offset)) for tap in self._taps], np.int64)
        weights = np.array([tap.weight for tap in self._taps], float)
        if self._domain.places is None:
            return Taps(table, weights, None)
        shifts, numbers = np.unique(table[:, 2], return_inverse=True)
        table[:, 2] = numbers
        return Taps(table, weights, self._domain.xp.stack([self._domain.neighbours(shift) for shift in shifts]))

    def on(self, backend: Backend, dtype: Any) -> Map:
        return backend.stencil(self._flat_taps, dtype)

    def defined(self, present: DeviceArray | None = None) -> DeviceArray:
        """Return (components, pixels): where all that it reads exists, and is `present` (source components, pixels)."""
        result = self._domain.xp.ones((self.components, self._domain.size), bool)
        for tap in self._taps:
            result[tap.target] &= self._domain.reaches(tap.offset, None if present is None else present[tap.source])
        return result


def _separable_factors(kernel: NDArray[Any]) -> list[NDArray[Any]]:
    """Return a kernel for each axis if their product is the given one, as for a Gaussian. Otherwise return it alone."""
    axes = range(kernel.ndim)
    factors = [kernel.sum(tuple(other for other in axes if other != axis), keepdims=True) for axis in axes]
    if np.abs(math.prod(factors) - kernel).sum() < _SEPARABLE_WITHIN:
        return factors
    return [kernel]


class _Convolution(Operator):
    components = 1

    def __init__(self, domain: Domain, kernel: NDArray[Any], centre: Offset, is_adjoint: bool = False) -> None:
        self._domain = domain
        self._kernel = kernel
        self._centre = centre
        self._is_adjoint = is_adjoint
        self.norm = float(np.abs(kernel).sum())

    @functools.cached_property
    def adjoint(self) -> "_Convolution":
        centre = tuple(side - 1 - at for side, at in zip(self._kernel.shape, self._centre, strict=True))
        return _Convolution(self._domain, np.flip(self._kernel), centre, not self._is_adjoint)

    def _as_stencil(self, factor: NDArray[Any]) -> Stencil:
        centre = np.where(np.greater(factor.shape, 1), self._centre, 0)
        offsets = (centre - np.argwhere(factor)).tolist()
        weights = factor[factor != 0].tolist()
        taps = [Tap(0, 0, tuple(offset), weight) for offset, weight in zip(offsets, weights, strict=True)]
        return Stencil(self._domain, taps)

    def _by_transforms(self, dtype: Any) -> Map:
        space = self._domain.space
        padded = [fft.next_fast_len(side, real=True) for side in space]
        unpadded = tuple(slice(side) for side in space)
        spectrum = transfer_function(self._kernel.astype(dtype), self._centre, padded)

        def apply(source: NDArray[Any], target: NDArray[Any], add: bool) -> None:
            for channel, out in zip(source[0], target[0], strict=True):
                product = spectrum * fft.rfftn(channel.reshape(space), padded, workers=THREADS)
                result = fft.irfftn(product, padded, workers=THREADS)[unpadded].ravel()
                out[:] = out + result if add else result

        return apply

    def on(self, backend: Backend, dtype: Any) -> Map:
        factors = _separable_factors(self._kernel)
        if self._is_adjoint:  # At the borders the factors do not commute.
            factors.reverse()
        if sum(np.count_nonzero(factor) for factor in factors) > backend.most_taps:
            return self._by_transforms(dtype)
        *earlier, last = (self._as_stencil(factor).on(backend, dtype) for factor in factors)
        intermediates: list[DeviceArray] = []

        def apply(source: DeviceArray, target: DeviceArray, add: bool) -> None:
            if not intermediates:
                intermediates.extend(device_of(source).zeros(source.shape, dtype) for _ in earlier)
            for stencil, intermediate in zip(earlier, intermediates, strict=True):
                stencil(source, intermediate, False)
                source = intermediate
            last(source, target, add)

        return apply


def transfer_function(kernel: DeviceArray, centre: Offset, space: Iterable[int]) -> DeviceArray:
    """Return the spectrum of the circular convolution on a grid of that size, as `rfftn` lays it out."""
    device = device_of(kernel)
    whole = device.xp.pad(kernel, [(0, side - own) for side, own in zip(space, kernel.shape, strict=True)])
    return device.fft.rfftn(device.xp.roll(whole, tuple(-at for at in centre), tuple(range(kernel.ndim))))


def convolution(domain: Domain, kernel: NDArray[Any]) -> Operator:
    """Return the convolution on a whole grid, with a kernel whose centre is at size // 2."""
    return _Convolution(domain, kernel, tuple(side // 2 for side in kernel.shape))
