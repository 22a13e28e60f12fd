"""Convex functions: their values, their conjugates', and the proximal maps of those that the solver takes.

All are sums over pixels. `counts` (components, 1, pixels) says which entries take part.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pdvision.devices import DeviceArray, device_of
from pdvision.solvers.primal_dual.backend import BALL, CLIP, POISSON, QUADRATIC, Prox

Array = DeviceArray


class Penalty(Protocol):
    """A function G of one variable."""

    @property
    def prox(self) -> Prox: ...

    def value(self, x: Array, counts: Array | bool = True) -> float: ...

    def conjugate(self, y: Array, counts: Array | bool = True) -> float: ...


class Function(Protocol):
    """A function F of what operators make of the variables."""

    @property
    def conjugate_prox(self) -> Prox: ...

    def value(self, x: Array, counts: Array | bool = True) -> float: ...

    def conjugate(self, y: Array, counts: Array | bool = True) -> float:
        """Return the convex conjugate at a y whose `gauge` is at most 1."""

    def gauge(self, y: Array) -> float:
        """Return what y must be divided by, at least, for its conjugate to be finite."""


def lengths(vectors: Array) -> Array:
    """Return the length of each pixel's vector, over its components and channels."""
    return np.sqrt(np.einsum("ijk,ijk->k", vectors, vectors))


def _counted_sum(terms: Array, counts: Array | bool) -> float:
    """Return the sum of the terms that count. The others may be infinite."""
    xp = device_of(terms).xp
    return float(xp.where(xp.asarray(counts), terms, 0).sum())


@dataclass(frozen=True)
class Interval:
    """The function that is 0 from `low` to `high`, and infinite outside."""

    low: float = -np.inf
    high: float = np.inf

    @property
    def prox(self) -> Prox:
        return Prox(CLIP, None, self.low, self.high)

    def value(self, x: Array, counts: Array | bool = True) -> float:
        return 0.0

    def conjugate(self, y: Array, counts: Array | bool = True) -> float:
        """Return the conjugate. Towards an open end y counts as 0: `Problem.feasible` has seen to that."""
        total = 0.0
        if np.isfinite(self.low):
            total += self.low * float((np.minimum(y, 0) * counts).sum())
        if np.isfinite(self.high):
            total += self.high * float((np.maximum(y, 0) * counts).sum())
        return total


@dataclass(frozen=True)
class SquaredDistance:
    """The function ½ |x − data|²."""

    data: Array

    @property
    def prox(self) -> Prox:
        return Prox(QUADRATIC, self.data, 1)

    @property
    def conjugate_prox(self) -> Prox:
        return Prox(QUADRATIC, self.data, -1)

    def value(self, x: Array, counts: Array | bool = True) -> float:
        return float((np.square(x - self.data) * counts).sum()) / 2

    def conjugate(self, y: Array, counts: Array | bool = True) -> float:
        return float((y * (y / 2 + self.data) * counts).sum())

    def gauge(self, y: Array) -> float:
        return 0.0


@dataclass(frozen=True)
class Poisson:
    """The negative log-likelihood of counts, Σ x − data · ln x, less its least value."""

    data: Array

    @property
    def conjugate_prox(self) -> Prox:
        return Prox(POISSON, self.data)

    def value(self, x: Array, counts: Array | bool = True) -> float:
        return _counted_sum(device_of(x).special.kl_div(self.data, np.maximum(x, 0)), counts)

    def conjugate(self, y: Array, counts: Array | bool = True) -> float:
        return -_counted_sum(device_of(y).special.xlog1py(self.data, -y), counts)

    def gauge(self, y: Array) -> float:
        return float(y.max()) * (1 + 1e-9)  # At y = 1 the conjugate is infinite.


@dataclass(frozen=True)
class Norm:
    """The sum of the pixels' `lengths`, times `weight`."""

    weight: float

    @property
    def conjugate_prox(self) -> Prox:
        return Prox(BALL, None, self.weight)

    def value(self, x: Array, counts: Array | bool = True) -> float:
        return self.weight * float(lengths(x * counts).sum())

    def conjugate(self, y: Array, counts: Array | bool = True) -> float:
        return 0.0

    def gauge(self, y: Array) -> float:
        return float(lengths(y).max()) / self.weight
