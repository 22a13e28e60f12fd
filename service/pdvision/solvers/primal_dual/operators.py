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

from pdvision.solvers.primal_dual.backend import Backend, Buffer, Map, Taps
from pdvision.solvers.primal_dual.cpu import HOST
from pdvision.solvers.primal_dual.domains import Domain, Offset
from pdvision.threads import THREADS


class Operator:
    """`norm` is the largest sum of a row's magnitudes. Its product with the adjoint's bounds the squared 2-norm."""

    components: int  # of what it gives
    norm: float

    @property
    def adjoint(self) -> "Operator":
        raise NotImplementedError

    def on(self, backend: Backend, dtype: Any) -> Map:
        raise NotImplementedError

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        result = np.empty((self.components, *values.shape[1:]), values.dtype)
        self.on(HOST, values.dtype)(np.ascontiguousarray(values), result, False)
        return result


class Tap(NamedTuple):
    """Component `target` at a pixel gets `weight` times component `source` at the pixel that lies `offset` from it."""

    target: int
    source: int
    offset: Offset
    weight: float


class Stencil(Operator):
    def __init__(self, domain: Domain, taps: Iterable[Tap]) -> None:
        self._domain, self._taps = domain, sorted(taps)
        sums = np.bincount([tap.target for tap in self._taps], [abs(tap.weight) for tap in self._taps])
        self.components, self.norm = len(sums), float(sums.max())

    @functools.cached_property
    def adjoint(self) -> "Stencil":
        turned = (Tap(tap.source, tap.target, tuple(-step for step in tap.offset), tap.weight) for tap in self._taps)
        return Stencil(self._domain, turned)

    @functools.cached_property
    def _flat(self) -> Taps:
        table = np.array([(tap.target, tap.source, self._domain.shift(tap.offset)) for tap in self._taps], np.int64)
        neighbours = None
        if self._domain.places is not None:
            shifts, table[:, 2] = np.unique(table[:, 2], return_inverse=True)
            neighbours = np.stack([self._domain.neighbours(shift) for shift in shifts])
        return Taps(table, np.array([tap.weight for tap in self._taps], float), neighbours)

    def on(self, backend: Backend, dtype: Any) -> Map:
        return backend.stencil(self._flat, dtype)

    def defined(self, present: NDArray[np.bool_] | None = None) -> NDArray[np.bool_]:
        """(components, pixels): where all that it reads exists, and is `present` (source components, pixels)."""
        result = np.ones((self.components, self._domain.size), bool)
        for tap in self._taps:
            result[tap.target] &= self._domain.reaches(tap.offset, None if present is None else present[tap.source])
        return result


def _factors(kernel: NDArray[Any]) -> list[NDArray[Any]]:
    """A kernel for each axis if it is their product, as a Gaussian is, up to float32's rounding."""
    axes = range(kernel.ndim)
    along = [kernel.sum(tuple(other for other in axes if other != axis), keepdims=True) for axis in axes]
    return along if np.abs(math.prod(along) - kernel).sum() < 1e-6 else [kernel]


class _Convolution(Operator):
    components = 1

    def __init__(self, domain: Domain, kernel: NDArray[Any], centre: Offset, order: int = 1) -> None:
        """`order` is −1 to take its factors last first, as an adjoint must."""
        self._domain, self._kernel, self._centre, self._order = domain, kernel, centre, order
        self.norm = float(np.abs(kernel).sum())

    @functools.cached_property
    def adjoint(self) -> "_Convolution":
        centre = tuple(side - 1 - at for side, at in zip(self._kernel.shape, self._centre, strict=True))
        return _Convolution(self._domain, np.flip(self._kernel), centre, -self._order)

    def _stencil(self, kernel: NDArray[Any]) -> Stencil:
        offsets = np.where(np.greater(kernel.shape, 1), self._centre, 0) - np.argwhere(kernel)
        weights = kernel[kernel != 0].tolist()
        return Stencil(
            self._domain, (Tap(0, 0, tuple(at), each) for at, each in zip(offsets.tolist(), weights, strict=True))
        )

    def _by_transforms(self, dtype: Any) -> Map:
        space = self._domain.space
        padded = [fft.next_fast_len(side, real=True) for side in space]
        spectrum = transfer_function(self._kernel.astype(dtype), self._centre, padded)

        def apply(source: NDArray[Any], target: NDArray[Any], add: bool) -> None:
            for given, out in zip(source[0], target[0], strict=True):
                product = spectrum * fft.rfftn(given.reshape(space), padded, workers=THREADS)
                result = fft.irfftn(product, padded, workers=THREADS)[tuple(map(slice, space))].ravel()
                out[:] = out + result if add else result

        return apply

    def on(self, backend: Backend, dtype: Any) -> Map:
        factors = _factors(self._kernel)[:: self._order]
        if sum(map(np.count_nonzero, factors)) > backend.most_taps:
            return self._by_transforms(dtype)
        *earlier, last = (self._stencil(factor).on(backend, dtype) for factor in factors)
        between: list[Buffer] = []

        def apply(source: Buffer, target: Buffer, add: bool) -> None:
            if not between:
                between.extend(backend.zeros(source.shape, dtype) for _ in earlier)
            for stencil, buffer in zip(earlier, between, strict=True):
                stencil(source, buffer, False)
                source = buffer
            last(source, target, add)

        return apply


def transfer_function(kernel: NDArray[Any], centre: Offset, space: Iterable[int]) -> NDArray[Any]:
    """Of the circular convolution on a grid, as `rfftn` lays it out."""
    whole = np.pad(kernel, [(0, side - own) for side, own in zip(space, kernel.shape, strict=True)])
    return fft.rfftn(np.roll(whole, np.negative(centre), range(kernel.ndim)))


def convolution(domain: Domain, kernel: NDArray[Any]) -> Operator:
    """On a whole grid, with a kernel whose centre is at size // 2."""
    return _Convolution(domain, kernel, tuple(side // 2 for side in kernel.shape))
