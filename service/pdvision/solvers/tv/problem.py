"""A TV problem as callers state it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pdvision.arrays import used_edges
from pdvision.devices import CPU, DeviceArray, device_of

RESOLUTION_IN_ROUNDINGS = 6  # Scaling a value to a grid and back rounds it at most this often.
_LARGEST_EXACT_INTEGER = 2**53  # in float64


@dataclass(frozen=True)
class Problem:
    """Minimise ½ Σ (x - image)², or Σ |x - image| if `l1`, plus the weighted TV of x.

    `image` is (*space, channels), with two or three axes of space. The edge from a pixel to the next along axis k
    weighs `weights[k]`, times `edge_weights[k]` at that pixel if given. The arrays may lie on any device.
    """

    image: DeviceArray
    weights: tuple[float, ...]
    edge_weights: DeviceArray | None = None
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
        """What a grid's energy must be multiplied by."""
        return self.radius if self.l1 else self.radius**2

    @property
    def _weight_scale(self) -> float:
        return 1 if self.l1 else self.radius

    @property
    def scaled_weights(self) -> list[float]:
        """`weights` in a grid's units."""
        return [weight / self._weight_scale for weight in self.weights]

    @cached_property
    def largest_flow(self) -> float:
        """The most that the edges of one pixel weigh together. ROF moves no value further."""
        if self.edge_weights is None:
            return 2 * sum(self.weights)
        largest = (float(along.max()) if along.size else 0 for along in used_edges(self.edge_weights))
        return 2 * sum(weight * edge for weight, edge in zip(self.weights, largest, strict=True))

    @property
    def scaled_flow(self) -> float:
        """`largest_flow` in a grid's units, or 0 for a constant image."""
        return self.largest_flow / self._weight_scale if self.radius else 0

    def on_host(self) -> "Problem":
        """Return the same problem with NumPy's arrays."""
        image_device, edges_device = device_of(self.image), device_of(self.edge_weights)
        if image_device is CPU and edges_device is CPU:
            return self
        image = image_device.download(self.image)
        edge_weights = edges_device.download(self.edge_weights)
        return replace(self, image=image, edge_weights=edge_weights, known_extremes=self.extremes)

    def resolution(self, dtype: np.dtype[Any]) -> float:
        """Return how far scaling to a grid of that type and back may move a value, in the grid's units."""
        resolution = RESOLUTION_IN_ROUNDINGS * float(np.finfo(dtype).eps)
        largest = max(abs(extreme) for extreme in self.extremes)
        if self.image.dtype.kind in "iu" and largest > _LARGEST_EXACT_INTEGER:
            resolution += float(np.finfo(np.float64).eps) * largest / self.radius
        return resolution

    def energy(self, x: DeviceArray) -> float:
        """Return the energy of x from the data as given, in float64 on the host.

        It is slow, and for where a grid has too few digits.
        """
        host = self.on_host()
        x = device_of(x).download(x).astype(np.float64)
        costs = np.zeros((len(self.weights), *x.shape))
        for axis, weight in enumerate(self.weights):
            factor: Any = np.float64(weight)
            if host.edge_weights is not None:
                factor = factor * used_edges(host.edge_weights)[axis][..., None]
            used_edges(costs)[axis][:] = factor * np.abs(np.diff(x, axis=axis))
        if self.isotropic:
            costs = np.hypot.reduce(np.hypot.reduce(costs, axis=0), axis=-1)
        misfit = np.abs(x - host.image)
        data_term = misfit.sum() if self.l1 else np.square(misfit).sum() / 2
        return float(costs.sum() + data_term)
