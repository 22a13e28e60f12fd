"""An image and the result that a PD-CNN builds from it tile by tile, on the host or on a GPU."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pdvision.arrays import drop_leaving_edges, moments
from pdvision.devices import DeviceArray, Gpu
from pdvision.runtime.padding import padded_side
from pdvision.runtime.tiles import Tile, sides

KERNELS = Path(__file__).with_name("tiles.cu")
_LARGEST_WEIGHT = 1e6  # Far beyond any trained range, and still far from overflowing float32.


class HostCanvas:
    """Images are (*space, channels), and a network's tensors (1, channels, *space)."""

    def __init__(self, image: NDArray[Any], edges: NDArray[Any] | None) -> None:
        self.image, self.edges = image, edges
        self._result = image.astype(np.result_type(image.dtype, np.float32))

    def moments(self, colours: slice) -> tuple[float, float]:
        return moments(self.image[..., colours])

    def normalised(self, tile: Tile, colours: slice, mean: float, std: float) -> Any:
        window = np.moveaxis(self.image[(*tile.window, colours)], -1, 0)
        return np.ascontiguousarray((window - np.float64(mean)) / std, np.float32)[None]

    def noise_level(self, level: float) -> Any:
        return np.full((1, 1, 1, 1), min(level, _LARGEST_WEIGHT), np.float32)

    def edge_weights(self, tile: Tile, factors: list[float]) -> Any:
        edges = np.ones(sides(tile.window), np.float32) if self.edges is None else self.edges[:, *tile.window]
        weights = np.reshape(factors, [-1] + [1] * len(factors)) * edges
        drop_leaving_edges(weights)
        return np.minimum(weights, _LARGEST_WEIGHT).astype(np.float32)[None]

    def add(self, tile: Tile, colours: slice, change: Any, std: float) -> None:
        self._result[(*tile.core, colours)] += self._result.dtype.type(std) * np.moveaxis(change[0], 0, -1)[tile.kept]

    def result(self) -> NDArray[np.floating]:
        return self._result


class GpuCanvas:
    """The same for 2D images, with padded tensors. The image goes up once, in its own type, and the result down."""

    def __init__(self, image: NDArray[Any], edges: NDArray[Any] | None, gpu: Gpu) -> None:
        self._gpu, (self._height, self._width, self._channels) = gpu, image.shape
        self._image, self._edges = gpu.upload_source(image), (None, 0) if edges is None else gpu.upload_source(edges)
        precision = np.result_type(image.dtype, np.float32)
        self._kernels = gpu.kernels(KERNELS, REAL="float" if precision == np.float32 else "double")
        self._result = gpu.empty(image.shape, precision)
        self._kernels.for_each("convert", image.size, *self._image, self._result)

    def _start(self, window: tuple[slice, ...], channels: int = 1, channel: int = 0) -> np.int64:
        return np.int64((window[0].start * self._width + window[1].start) * channels + channel)

    def moments(self, colours: slice) -> tuple[float, float]:
        group = colours.stop - colours.start
        count = self._height * self._width * group
        first, total, squares = self._kernels.sums(
            "moments", count, 3, *self._image, self._channels, colours.start, group
        )
        return first + total / count, math.sqrt(max(squares / count - (total / count) ** 2, 0))

    def _planes(self, kernel: str, count: int, tile: Tile, source: tuple[Any, ...], *numbers: float) -> DeviceArray:
        planes = self._gpu.empty((1, count, *map(padded_side, sides(tile.window))))
        arguments = (*source, *sides(tile.window), *map(np.float64, numbers), *planes.shape[2:], planes)
        self._kernels.for_each(kernel, planes.size, *arguments)
        return planes

    def normalised(self, tile: Tile, colours: slice, mean: float, std: float) -> DeviceArray:
        source = (*self._image, self._start(tile.window, self._channels, colours.start), self._width, self._channels)
        return self._planes("load_image", colours.stop - colours.start, tile, source, mean, std)

    def noise_level(self, level: float) -> DeviceArray:
        return self._gpu.upload(np.full((1, 1, 1, 1), min(level, _LARGEST_WEIGHT), np.float32))

    def edge_weights(self, tile: Tile, factors: list[float]) -> DeviceArray:
        source = (*self._edges, self._start(tile.window), self._height, self._width)
        return self._planes("load_weights", 2, tile, source, *factors, _LARGEST_WEIGHT)

    def add(self, tile: Tile, colours: slice, change: DeviceArray, std: float) -> None:
        _, planes, rows, columns = change.shape
        source = (change, np.int64(tile.kept[0].start * columns + tile.kept[1].start), rows, columns)
        target = (self._start(tile.core, self._channels, colours.start), self._width, self._channels, self._result)
        count = planes * math.prod(sides(tile.core))
        self._kernels.for_each("add_change", count, *source, *sides(tile.core), np.float64(std), *target)

    def result(self) -> NDArray[np.floating]:
        return self._gpu.download(self._result)
