"""A TV problem as callers state it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import used_edges


@dataclass(frozen=True)
class Problem:
    """Minimise ½ Σ (x - image)², or Σ |x - image| if `l1`, plus the weighted TV of x.

    `image` is (*space, channels), with two or three axes of space. The edge from a pixel to the
    next along axis k weighs `weights[k]`, times `edge_weights[k]` at that pixel if given.
    """

    image: NDArray[Any]
    weights: tuple[float, ...]
    edge_weights: NDArray[Any] | None = None
    l1: bool = False
    isotropic: bool = False
    known_extremes: tuple[float, float] | None = None

    @cached_property
    def extremes(self) -> tuple[float, float]:
        return self.known_extremes or (float(self.image.min()), float(self.image.max()))

    @property
    def radius(self) -> float:
        """Half the image's range. A grid holds the image scaled to [-1, 1]."""
        return (self.extremes[1] - self.extremes[0]) / 2

    @property
    def energy_scale(self) -> float:
        return self.radius if self.l1 else self.radius**2

    @property
    def scaled_weights(self) -> list[float]:
        return [weight / (1 if self.l1 else self.radius) for weight in self.weights]

    @cached_property
    def largest_flow(self) -> float:
        """The most that the edges of one pixel weigh together. ROF moves no value further."""
        if self.edge_weights is None:
            return 2 * sum(self.weights)
        largest = (float(along.max(initial=0)) for along in used_edges(self.edge_weights))
        return 2 * sum(weight * edge for weight, edge in zip(self.weights, largest, strict=True))

    def resolution(self, dtype: np.dtype[Any]) -> float:
        """How far scaling to a grid of that type and back may move a value, in the grid's units."""
        beyond_float64 = self.image.dtype.kind in "iu" and max(map(abs, self.extremes)) > 2**53
        return 6 * float(np.finfo(dtype).eps) + beyond_float64 * 2**-52 * max(map(abs, self.extremes)) / self.radius

    def energy(self, x: NDArray[Any]) -> float:
        """From the data as given, in float64. It is slow, and for where a grid has too few digits."""
        x, edges = x.astype(np.float64), self.edge_weights
        costs = np.zeros((len(self.weights), *x.shape))
        for axis, weight in enumerate(self.weights):
            factor = weight if edges is None else np.float64(weight) * used_edges(edges)[axis][..., None]
            used_edges(costs)[axis][:] = factor * np.abs(np.diff(x, axis=axis))
        variation = np.hypot.reduce(np.hypot.reduce(costs), -1).sum() if self.isotropic else costs.sum()
        misfit = np.abs(x - self.image)
        return float(variation + (misfit.sum() if self.l1 else np.square(misfit).sum() / 2))
